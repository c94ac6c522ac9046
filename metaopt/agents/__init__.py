"""Networks, buffers and learning rules. They know only spaces and arrays."""
