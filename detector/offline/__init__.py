"""The pipelines of a config over a file, with no Kafka."""
