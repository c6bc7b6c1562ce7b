"""A generated fleet, and the demonstration that runs it through the worker."""
