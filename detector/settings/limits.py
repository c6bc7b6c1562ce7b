"""The stated limits."""

# On a config. Past them it is refused.
MAX_CONFIG_BYTES = 2**20
MAX_CONFIG_VALUES = 200_000
MAX_CONFIG_NESTING = 32
MAX_PIPELINES = 256
MAX_TIMELINES = 50  # different `timestamp` settings among the pipelines with `key`
MAX_COLUMNS = 4096
MAX_SNAPSHOT_BYTES = 128 * 2**20
MAX_OPEN_WINDOWS = 300
MAX_COUNT = 2**31 - 1

# On one message or event. Past them it becomes a dead letter.
DEFAULT_MESSAGE_BYTES = 4 * 2**20
MAX_NESTING = 256
MAX_EVENTS = 100_000
MAX_VALUES = 10_000_000  # a message's events, times the values that the config reads from each
MAX_SHARED_BYTES = 128 * 2**20  # what its events share, counted once for each
MAX_KEY_BYTES = 4096
MAX_LABEL_CHARACTERS = 256  # a longer value is cut
MAX_INCLUDED_BYTES = 256 * 2**10
