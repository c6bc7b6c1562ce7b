"""Files as runs of messages: JSON Lines, line protocol, and CSV, whose rows become JSON."""
