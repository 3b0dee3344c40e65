"""Running user code so that its hangs, exits and threads affect its own case alone."""
