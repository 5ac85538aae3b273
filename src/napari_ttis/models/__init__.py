"""MIL architectures, one a file. Each follows `core.protocol`, and can be trained."""
