"""The online isolation forest of Leveni et al. (ICML 2024).

Every tree is a complete b-ary heap, and the trees are interleaved: node `n` of tree `t` is entry
`n * num_trees + t`. The trees are walked together, a level at a time, so their loads overlap.

A leaf above the bottom level has infinite cuts, so a walk passes through it to its leftmost descendant. The
nodes on that chain repeat its count, and the bottom one, its *slot*, holds its depth and its box. Every walk
therefore has the same length and no branch to mispredict.

Only leaves keep a box. A branch's box is that of its leaves, and is needed only when it becomes a leaf again.
"""

import math
from typing import Literal

import numpy as np

from detector.component import (
    Bytes,
    IntMatrix32,
    IntVector,
    IntVector16,
    IntVector32,
    Matrix32,
    Model,
    Vector,
    Vector32,
    derived,
    learned,
    scratch,
)
from detector.maths.elementary import exp, log
from detector.maths.memory import prefetch
from detector.maths.random import below, seed_state, uniform
from detector.maths.sampling import binomial, extremes_of_uniforms
from detector.parameters import require_range

LARGEST_OFFSET = 1e38  # finite in float32, so that every point lies left of a leaf's infinite cut
MAX_FEATURES = 32_767
MAX_NODES = 1 << 24
NEVER = 1 << 62
LOG_2 = 0.6931471805599453


def at(index: int) -> np.uint64:
    """Mark an index as not negative, which saves the wrap-around test on each access."""
    return np.uint64(index)


class OnlineIsolationForest(Model):
    """Score an event by how few random cuts set it apart from the last `window_size` events.

    Scores lie in [0, 1]. The forest is ready once each tree holds more than `max_leaf_samples` events.

    >>> forest = OnlineIsolationForest(window_size=512, seed=1)
    >>> forest.learn_many(np.random.RandomState(0).normal(size=(1000, 2)))
    >>> forest.score_many(np.array([[0.0, 0.0], [5.0, -5.0]])).round(2)
    array([0.23, 0.43])
    """

    num_trees: int = 32
    """More trees give steadier scores, and cost time and memory in proportion."""
    max_leaf_samples: int = 32
    """Events that the root holds before it splits."""
    tree_type: Literal["adaptive", "fixed"] = "adaptive"
    """`adaptive` doubles the count needed for a split at each level; `fixed` keeps it."""
    subsample: float = 1.0
    """The chance that a tree learns a given event."""
    window_size: int = 2048
    """Events remembered."""
    branching_factor: int = 2
    """Children of each split."""
    seed: int | None = None
    """Makes the cuts reproducible."""

    height: int = derived()
    n_levels: int = derived()
    n_nodes: int = derived()
    n_branches: int = derived()  # nodes above the bottom level
    n_slots: int = derived()
    n_cuts: int = derived()
    box_size: int = derived()
    log_fan_out: float = derived()
    split_count: IntVector = derived()  # by depth: the events a leaf needs to split
    tree_count: IntVector = derived()  # by depth: the events its tree must exceed, which is d < c(events)

    seen: int = learned()
    random: IntVector = learned(1)
    # The second sequence repeats the first one window later, so a tree forgets just what it learned.
    admission: IntVector = learned(1)
    eviction: IntVector = learned(1)
    origin: Vector = learned("n_features")  # points, cuts and boxes are float32 offsets from it
    feature: IntVector16 = learned("n_branches")
    cuts: Vector32 = learned("n_cuts")
    count: IntVector32 = learned("n_nodes")
    depth: Bytes = learned("n_slots")
    boxes: Matrix32 = learned("n_slots", "box_size")  # lower bounds, then negated upper bounds: widening is one min
    window: Matrix32 = learned("window_size", "n_features")

    point: Vector32 = scratch("box_size")  # the event, as a box
    box: Vector32 = scratch("box_size")
    path: IntMatrix32 = scratch("n_levels", "num_trees")
    lanes: IntVector32 = scratch("num_trees")
    taken: IntVector32 = scratch("num_trees")

    def validate(self) -> None:
        require_range("num_trees", self.num_trees, 1, MAX_NODES)
        require_range("max_leaf_samples", self.max_leaf_samples, 1, 1 << 24)
        require_range("window_size", self.window_size, 1, 1 << 24)
        require_range("branching_factor", self.branching_factor, 2, 1024)
        if self.tree_type not in ("adaptive", "fixed"):
            raise ValueError(f'tree_type must be "adaptive" or "fixed", not {self.tree_type!r}')
        if not 0 < self.subsample <= 1:
            raise ValueError(f"subsample must be above 0 and at most 1, not {self.subsample!r}")
        if self.num_trees * self.branching_factor ** self._height() > MAX_NODES:
            raise ValueError(
                f"the forest could grow more than {MAX_NODES:,} leaves: "
                "lower num_trees, window_size or branching_factor, or raise max_leaf_samples"
            )

    def validate_for_service(self) -> None:
        if self.window_size * self.subsample <= self.max_leaf_samples:
            raise ValueError(
                f"window_size × subsample ({self.window_size * self.subsample:g}) must exceed max_leaf_samples "
                f"({self.max_leaf_samples}), or the forest is never ready: raise window_size"
            )

    def _height(self) -> int:
        height = 0
        # A tree learns an event before it forgets the oldest, so it briefly holds one more than the window.
        while self.max_leaf_samples * (2 * self.branching_factor) ** height < self.window_size + 1:
            height += 1
        return height

    def prepare(self) -> None:
        if self.n_features > MAX_FEATURES:
            raise ValueError(f"at most {MAX_FEATURES:,} features are supported, not {self.n_features:,}")
        ways, growth = self.branching_factor, 2 if self.tree_type == "adaptive" else 1
        self.height = self._height()
        self.n_levels = self.height + 1
        self.n_slots = self.num_trees * ways**self.height
        self.n_branches = (self.n_slots - self.num_trees) // (ways - 1)
        self.n_nodes = self.n_branches + self.n_slots
        self.n_cuts = self.n_branches * (ways - 1)
        self.box_size = 2 * self.n_features
        self.log_fan_out = log(2.0 * ways)
        self.split_count = np.array([self.max_leaf_samples * growth**d for d in range(self.height)] + [NEVER])
        self.tree_count = np.array([self.max_leaf_samples * (2 * ways) ** d for d in range(self.height)] + [NEVER])

    def start(self) -> None:
        self.random[0] = seed_state(self.seed)
        self.admission[0] = self.eviction[0] = seed_state(self.seed, 1)
        self.cuts[:] = np.inf

    def ready(self) -> bool:
        return self._events_per_tree() > self.max_leaf_samples

    def score(self, x: Vector) -> float:
        self._locate(x)
        if not self.ready():
            return 0.0
        # Σ c(count) is the logarithm of a product, so the whole forest needs one logarithm.
        depths, product, logs = 0, 1.0, 0.0
        unit = 1.0 / self.max_leaf_samples
        for tree in range(self.num_trees):
            node = self.path[at(self.height), tree]
            depths += np.int64(self.depth[at(node - self.n_branches)])
            product *= max(np.int64(self.count[at(node)]), self.max_leaf_samples) * unit
            if product > 1e250:
                logs += log(product)
                product = 1.0
        mean_path = (depths * self.log_fan_out + max(logs + log(product), 0.0)) / self.num_trees
        return exp(-LOG_2 * mean_path / log(self._events_per_tree() / self.max_leaf_samples))

    def learn(self, x: Vector) -> None:
        if self.seen == 0:
            for j in range(self.n_features):
                self.origin[j] = x[j]
        if self.seen == 0 or not self.just_scored:
            self._locate(x)
        self._choose_trees(self.admission)
        self._add_point()
        row = self.seen % self.window_size
        if self.seen >= self.window_size:
            self._choose_trees(self.eviction)
            if self.branching_factor == 2:  # as a constant, the loop over cuts compiles away
                self._forget(self.window[row], 2)
            else:
                self._forget(self.window[row], self.branching_factor)
        for j in range(self.n_features):
            self.window[row, j] = self.point[j]
        self.seen += 1
        if row == self.window_size - 1:
            for j in range(self.n_features):
                self._follow_level(j)

    def _events_per_tree(self) -> float:
        return min(self.seen, self.window_size) * self.subsample

    def _child(self, node: int, tree: int, ways: int) -> int:
        """Return a node's leftmost child. Its siblings follow at steps of `num_trees`."""
        return (node - tree) * ways + self.num_trees + tree

    def _step(self, node: int, tree: int, point: Vector32, ways: int) -> int:
        value = point[at(self.feature[at(node)])]
        child = self._child(node, tree, ways)
        for k in range(ways - 1):
            child += self.num_trees * np.int64(value >= self.cuts[at(node * (ways - 1) + k)])
        return child

    def _locate(self, x: Vector) -> None:
        """Fill `point` and `path`, and start loading everything that learning this event will touch."""
        for i in range(0, self.n_branches, 32):
            prefetch(self.feature, i)
        for i in range(0, self.n_cuts, 16):
            prefetch(self.cuts, i)
        prefetch(self.window, self.seen % self.window_size * self.n_features)
        for j in range(self.n_features):
            offset = shifted(x[j], self.origin[j])
            self.point[j] = offset
            self.point[at(self.n_features + j)] = -offset
        if self.branching_factor == 2:
            self._descend(2)
        else:
            self._descend(self.branching_factor)
        for tree in range(self.num_trees):
            prefetch(self.boxes, (np.int64(self.path[at(self.height), tree]) - self.n_branches) * self.box_size)

    def _descend(self, ways: int) -> None:
        for tree in range(self.num_trees):
            self.path[0, tree] = tree
        for level in range(self.height):
            for tree in range(self.num_trees):
                node = self._step(np.int64(self.path[level, tree]), tree, self.point, ways)
                self.path[at(level + 1), tree] = node
                prefetch(self.count, node)

    def _choose_trees(self, random: IntVector) -> None:
        if self.subsample == 1.0:
            for tree in range(self.num_trees):
                self.taken[tree] = 1
        else:
            for tree in range(self.num_trees):
                self.taken[tree] = uniform(random) < self.subsample

    def _add_point(self) -> None:
        for level in range(self.n_levels):
            for tree in range(self.num_trees):
                self.count[at(self.path[level, tree])] += self.taken[tree]
        for tree in range(self.num_trees):
            if not self.taken[tree]:
                continue
            node = self.path[at(self.height), tree]
            slot = at(node - self.n_branches)
            count, depth = self.count[at(node)], self.depth[slot]
            if count == 1:  # the leaf was empty, so its old box is void
                for j in range(self.box_size):
                    self.boxes[slot, j] = self.point[j]
            for j in range(self.box_size):
                self.boxes[slot, j] = min(self.boxes[slot, j], self.point[j])
            if (count >= self.split_count[depth]) & (self.count[tree] > self.tree_count[depth]):
                self._split(tree, np.int64(depth))

    def _forget(self, point: Vector32, ways: int) -> None:
        for tree in range(self.num_trees):
            self.lanes[tree] = tree
        for level in range(self.height):
            needed = self.split_count[level]
            for tree in range(self.num_trees):
                node = np.int64(self.lanes[tree])
                before = self.count[at(node)]
                after = max(before - self.taken[tree], 0)
                if (after < needed) & (before >= needed):
                    self._merge(node, tree, level)
                self.count[at(node)] = after
                self.lanes[tree] = self._step(node, tree, point, ways)
        for tree in range(self.num_trees):
            bottom = at(self.lanes[tree])
            # A split invents its children's counts, so a leaf can be asked to forget more than it holds.
            self.count[bottom] = max(self.count[bottom] - self.taken[tree], 0)

    def _make_leaf(self, node: int, tree: int, depth: int, count: int) -> int:
        """Write a leaf's count down its chain, and return its slot."""
        self.count[node] = count
        for _ in range(depth, self.height):
            node = self._child(node, tree, self.branching_factor)
            self.count[node] = count
        self.depth[node - self.n_branches] = depth
        return node - self.n_branches

    def _split(self, tree: int, depth: int) -> None:
        """Cut the leaf on `path`. Its children get the counts and boxes of points spread evenly over its box."""
        n, ways = self.n_features, self.branching_factor
        node = np.int64(self.path[depth, tree])
        for j in range(self.box_size):
            self.box[j] = self.boxes[self.path[self.height, tree] - self.n_branches, j]
        feature = below(self.random, n)
        self.feature[node] = feature
        low, high = np.float64(self.box[feature]), -np.float64(self.box[n + feature])
        cuts = self.cuts[node * (ways - 1) : (node + 1) * (ways - 1)]
        for k in range(ways - 1):
            cut = np.float32(low + uniform(self.random) * (high - low))
            place = k
            while place > 0 and cuts[place - 1] > cut:
                cuts[place] = cuts[place - 1]
                place -= 1
            cuts[place] = cut

        remaining = np.int64(self.count[node])
        for k in range(ways):
            start = low if k == 0 else np.float64(cuts[k - 1])
            end = high if k == ways - 1 else np.float64(cuts[k])
            count = remaining
            if k < ways - 1:
                count = binomial(self.random, remaining, (end - start) / (high - start) if high > start else 0.0)
            remaining -= count
            slot = self._make_leaf(self._child(node, tree, ways) + k * self.num_trees, tree, depth + 1, count)
            for j in range(n if count else 0):
                lower = start if j == feature else np.float64(self.box[j])
                upper = end if j == feature else -np.float64(self.box[n + j])
                least, greatest = extremes_of_uniforms(self.random, count)
                self.boxes[slot, j] = np.float32(lower + least * (upper - lower))
                self.boxes[slot, n + j] = -np.float32(lower + greatest * (upper - lower))

    def _merge(self, node: int, tree: int, depth: int) -> None:
        """Turn a branch back into a leaf, whose box spans those of the leaves below it."""
        ways = self.branching_factor
        if self.cuts[node * (ways - 1)] == math.inf:
            return
        first, width = node, 1
        for _ in range(depth, self.height):
            for i in range(width):
                for k in range(ways - 1):
                    self.cuts[(first + i * self.num_trees) * (ways - 1) + k] = math.inf
            first, width = self._child(first, tree, ways), width * ways
        for j in range(self.box_size):
            self.box[j] = math.inf
        for i in range(width):
            bottom = first + i * self.num_trees
            if self.count[bottom] > 0:
                for j in range(self.box_size):
                    self.box[j] = min(self.box[j], self.boxes[bottom - self.n_branches, j])
                self.count[bottom] = 0
        slot = self._make_leaf(node, tree, depth, np.int64(self.count[node]))
        for j in range(self.box_size):
            self.boxes[slot, j] = self.box[j]

    def _follow_level(self, j: int) -> None:
        """Move the origin to a feature that has settled far from it, where float32 would blur its values.

        The window's points are then so close together that the subtraction is exact, and none changes sides.
        """
        shift = np.float64(self.window[0, j])
        for row in range(self.window_size):
            if 256.0 * abs(np.float64(self.window[row, j]) - shift) >= abs(shift):
                return
        self.origin[j] += shift
        for row in range(self.window_size):
            self.window[row, j] = shifted(self.window[row, j], shift)
        for i in range(self.n_cuts):
            if self.feature[i // (self.branching_factor - 1)] == j and self.cuts[i] != math.inf:
                self.cuts[i] = shifted(self.cuts[i], shift)
        for slot in range(self.n_slots):
            self.boxes[slot, j] = shifted(self.boxes[slot, j], shift)
            self.boxes[slot, self.n_features + j] = shifted(self.boxes[slot, self.n_features + j], -shift)


def shifted(value: float, origin: float) -> np.float32:
    """Return `value - origin` as a finite float32."""
    return np.float32(min(max(np.float64(value) - origin, -LARGEST_OFFSET), LARGEST_OFFSET))
