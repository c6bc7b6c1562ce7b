"""What becomes of a score: threshold, explanation and incident. Each is a kernel with per-stream state."""
