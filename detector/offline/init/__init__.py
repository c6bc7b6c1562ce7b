"""A config proposed from a sample of events."""
