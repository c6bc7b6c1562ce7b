"""Quix Streams with River's `MinMaxScaler | HalfSpaceTrees`: exactly-once, one model per key.

python quix_river.py SERVERS GROUP INPUT OUTPUT STATE_FOLDER COMMIT_SECONDS

It is set up for speed:

- Models have River's default size: 10 trees of height 8, and a window of 250.
- Models stay live. Each one that changed is saved once per checkpoint, to RocksDB and its changelog.
- A snapshot holds only the scaler's ranges and a byte per mass, since the seed gives the trees again.
- The garbage collector is kept away from the trees' five million nodes.
- The clients fetch and batch as the worker's do.
- A record has six fields, and there is no validation, calibration or explanation.
"""

import gc
import sys

from quixstreams import Application
from quixstreams.sinks import BaseSink
from river.anomaly import HalfSpaceTrees
from river.preprocessing import MinMaxScaler

THRESHOLD = 0.95


class Model:
    def __init__(self):
        self.scaler, self.forest = MinMaxScaler(), HalfSpaceTrees(seed=0)
        self.pipeline = self.scaler | self.forest
        self.seen = 0

    def _nodes(self):
        return [node for nodes in self.forest._tree_nodes for node in nodes]

    def save(self, state):
        nodes, scaler = self._nodes(), self.scaler
        state.set("seen", self.seen)
        state.set("ranges", {name: [low.get(), scaler.max[name].get()] for name, low in scaler.min.items()})
        state.set_bytes("masses", bytes([node.l_mass for node in nodes] + [node.r_mass for node in nodes]))

    def load(self, state):
        ranges, masses, forest = state.get("ranges"), state.get_bytes("masses"), self.forest
        for end in (0, 1):  # This also builds the trees.
            self.pipeline.learn_one({name: ends[end] for name, ends in ranges.items()})
        nodes = self._nodes()
        for node, latest, reference in zip(nodes, masses[: len(nodes)], masses[len(nodes) :], strict=True):
            node.l_mass, node.r_mass = latest, reference
        self.seen = state.get("seen")
        forest.counter, forest._first_window = self.seen % forest.window_size, self.seen < forest.window_size


class LiveModels(BaseSink):
    """A sink, because a checkpoint flushes those just before it writes the changelog in the same transaction."""

    def __init__(self):
        super().__init__()
        self._models, self._changed = {}, {}

    def score(self, reading, key, timestamp, headers, state):
        if key not in self._changed:
            self._refresh(key, state)
            self._changed[key] = state
        model = self._models[key]
        score, seen = model.pipeline.score_one(reading), model.seen
        model.pipeline.learn_one(reading)
        model.seen += 1
        return {
            "key": key.decode(),
            "timestamp": timestamp,
            "seen": seen,
            "score": score,
            "threshold": THRESHOLD,
            "anomaly": score > THRESHOLD,
        }

    def _refresh(self, key, state):
        """A live model is out of date if its partition has been elsewhere."""
        seen = state.get("seen", 0)
        if key not in self._models or self._models[key].seen != seen:
            self._models[key] = Model()
            if seen:
                self._models[key].load(state)
            gc.freeze()

    def add(self, **record):
        pass

    def flush(self):
        for key, state in self._changed.items():
            self._models[key].save(state)
        self._changed.clear()
        gc.freeze()


def main(servers, group, source, target, state_folder, commit_seconds):
    app = Application(
        broker_address=servers,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=float(commit_seconds),
        state_dir=state_folder,
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"linger.ms": 20, "batch.size": 1_000_000, "transaction.timeout.ms": 300_000},
        loglevel="WARNING",
    )
    models = LiveModels()
    scored = app.dataframe(app.topic(source)).apply(models.score, stateful=True, metadata=True)
    scored.to_topic(app.topic(target)).sink(models)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
