"""Bytes, offsets and transactions. Knows nothing of detection."""
