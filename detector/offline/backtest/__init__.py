"""A scored file, summarised for a person."""
