"""From messages to keys and rows of numbers, and from results back to messages."""

from detector.errors import DetectorError


class RetryLater(DetectorError):
    """Something that decoding needs is away. Nothing was consumed: offer the same messages again."""
