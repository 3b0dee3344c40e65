"""Reading OpenTelemetry spans as traces."""
