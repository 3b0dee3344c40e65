"""Intercom's Fin as a target, over its Agent API."""
