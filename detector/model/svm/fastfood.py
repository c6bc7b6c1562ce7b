"""Fastfood features (Le, Sarlós and Smola, 2013), whose dot products approximate a Gaussian kernel."""

import math
from functools import lru_cache

import numpy as np

from detector.component import Component, IntMatrix32, Matrix, Vector, derived, scratch
from detector.maths.random import below, normal, seed_state
from detector.maths.sampling import chi_squared, shuffle
from detector.maths.trigonometry import sine_and_cosine

BASIS_STREAM, SAMPLING_STREAM, SHUFFLING_STREAM = 0, 1, 2

# Up to this block width, the multiplied-out matrix is quicker than the transform.
WIDEST_DENSE_BLOCK = 64


class Fastfood(Component):
    """φ(u) = √(2/m)·[cos(Vu), sin(Vu)], where V stacks blocks S·H·G·Π·H·B. It has no state: streams share it."""

    dimensions: int
    seed: int

    frequencies: int = derived()
    block_width: int = derived()
    amplitude: float = derived()
    signs: Matrix = derived()
    permutations: IntMatrix32 = derived()
    gaussians: Matrix = derived()
    lengths: Matrix = derived()
    dense: Matrix = derived()  # V transposed; empty when the transform is used

    angles: Vector = scratch("frequencies")
    block: Vector = scratch("block_width")
    spare: Vector = scratch("block_width")

    def prepare(self) -> None:
        self.frequencies = self.dimensions // 2
        self.amplitude = math.sqrt(2 / self.dimensions)
        self.block_width = width = block_width(self.n_features)

        blocks = -(-self.frequencies // width)
        self.signs, self.permutations, self.gaussians, self.lengths = draw_blocks(self.seed, blocks, width)
        self.dense = self._multiply_out() if width <= WIDEST_DENSE_BLOCK else np.empty((0, self.frequencies))

    def _multiply_out(self) -> Matrix:
        # Axes: position in the block, block, input feature. The transform runs along the first.
        columns = np.eye(self.block_width, self.n_features)[:, None, :] * self.signs.T[:, :, None]
        columns, _ = hadamard(columns, np.empty_like(columns))
        columns = np.take_along_axis(columns, self.permutations.T[:, :, None], 0) * self.gaussians.T[:, :, None]
        columns, _ = hadamard(columns, np.empty_like(columns))
        columns *= self.lengths.T[:, :, None]
        return np.ascontiguousarray(columns.T.reshape(self.n_features, -1)[:, : self.frequencies])

    def expand(self, u: Vector, features: Vector) -> None:
        angles, amplitude = self.angles, self.amplitude
        if len(self.dense):
            project_densely(self.dense, u, angles)
        else:
            self.project_by_transform(u, angles)
        cosines, sines = features[: len(angles)], features[len(angles) :]
        for i in range(len(angles)):
            sine, cosine = sine_and_cosine(angles[i])
            cosines[i] = amplitude * cosine
            sines[i] = amplitude * sine

    def project_by_transform(self, u: Vector, angles: Vector) -> None:
        width = self.block_width
        for b in range(len(self.signs)):
            signs, order, gaussians, lengths = self.signs[b], self.permutations[b], self.gaussians[b], self.lengths[b]
            block = self.block
            for i in range(len(u)):
                block[i] = u[i] * signs[i]
            block[len(u) :] = 0.0
            mixed, block = hadamard(block, self.spare)
            for i in range(width):
                block[i] = mixed[np.uint32(order[i])] * gaussians[i]
            mixed, _ = hadamard(block, mixed)
            kept = angles[b * width : (b + 1) * width]
            for i in range(len(kept)):
                kept[i] = mixed[i] * lengths[i]


def block_width(n_features: int) -> int:
    """Round up to a power of two."""
    return 1 << (n_features - 1).bit_length()


@lru_cache(maxsize=8)
@np.errstate(over="ignore")  # the generator wraps around
def draw_blocks(seed: int, blocks: int, width: int) -> tuple[Matrix, IntMatrix32, Matrix, Matrix]:
    """Return B, Π, G and S/(‖g‖·√d), with a row for each block."""
    random = np.array([seed_state(seed, BASIS_STREAM)])
    signs, gaussians, lengths = np.empty((3, blocks, width))
    permutations = np.tile(np.arange(width), (blocks, 1))
    for b in range(blocks):
        signs[b] = [2 * below(random, 2) - 1 for _ in range(width)]
        shuffle(permutations[b], random)
        gaussians[b] = [normal(random) for _ in range(width)]
        lengths[b] = [math.sqrt(chi_squared(random, width)) for _ in range(width)]
        lengths[b] /= math.sqrt(math.fsum(gaussians[b] * gaussians[b]) * width)
    return signs, permutations.astype(np.int32), gaussians, lengths


def project_densely(transposed: Matrix, u: Vector, angles: Vector) -> None:
    angles[:] = 0.0
    # Four features a pass spare three in four loads and stores of the angles.
    grouped = len(u) - len(u) % 4
    for j in range(0, grouped, 4):
        a, b, c, d = transposed[j], transposed[j + 1], transposed[j + 2], transposed[j + 3]
        ua, ub, uc, ud = u[j], u[j + 1], u[j + 2], u[j + 3]
        for i in range(len(angles)):
            angles[i] += (a[i] * ua + b[i] * ub) + (c[i] * uc + d[i] * ud)
    for j in range(grouped, len(u)):
        a, ua = transposed[j], u[j]
        for i in range(len(angles)):
            angles[i] += a[i] * ua


def hadamard(values: Vector, spare: Vector) -> tuple[Vector, Vector]:
    """Apply the unnormalised Walsh–Hadamard transform, overwriting both arrays. Return (result, the other).

    Every pass pairs the same positions, unlike the in-place butterfly, so that every pass vectorises.
    """
    half = len(values) // 2
    span = 1
    while span <= half:
        sums, differences = spare[:half], spare[half:]
        for i in range(half):
            even, odd = values[np.uint64(2 * i)], values[np.uint64(2 * i + 1)]
            sums[i] = even + odd
            differences[i] = even - odd
        values, spare = spare, values
        span *= 2
    return values, spare
