"""The directory that an executor puts on the PYTHONPATH of its subprocesses."""
