"""Every operation, written once. The command line and the Python API only call these."""
