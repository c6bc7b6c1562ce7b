"""The stated limits on one event. Past them it becomes a dead letter."""

DEFAULT_MESSAGE_BYTES = 4 * 2**20
MAX_NESTING = 256
MAX_KEY_BYTES = 4096
MAX_INCLUDED_BYTES = 256 * 2**10
