"""The CEC2021 and CEC2022 suites, and users' suites built from the same parts."""
