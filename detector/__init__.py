"""Per-key anomaly detection on event streams."""
