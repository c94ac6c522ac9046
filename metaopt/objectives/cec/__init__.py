"""The CEC2021 and CEC2022 suites, and users' own suites built from the same parts."""
