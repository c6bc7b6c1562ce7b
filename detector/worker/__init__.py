"""The service: its loop, a partition's life, and the tools that work on its logs."""
