"""Pages and the REST API: parse, call one operation, render."""
