"""Plain-Python steps that misbehave on cue."""

import struct


class Brittle:
    """Counts its events. It breaks on an x of 666 after counting it, and on 667 for as long as `flaky` lasts."""

    max_snapshot_bytes = 8
    flaky = 0

    def __init__(self):
        self.count = 0

    def learn_one(self, event):
        self.count += 1
        if event["x"] == 666:
            raise KeyError("unlucky")
        if event["x"] == 667 and Brittle.flaky:
            Brittle.flaky -= 1
            raise KeyError("passing")
        if event["x"] == 668:
            raise MemoryError

    def score_one(self, event):
        return float(self.count)

    def snapshot(self):
        return struct.pack("<q", self.count)

    def restore(self, data):
        (self.count,) = struct.unpack("<q", data)


class Fussy(Brittle):
    """Scores an event by its y and its stream's age. It rejects a negative y, even as a stream's first event."""

    def learn_one(self, event):
        if event["y"] < 0:
            raise ValueError("negative")
        self.count += 1

    def score_one(self, event):
        return event["y"] + self.count / 1000
