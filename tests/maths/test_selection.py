import numpy as np
import pytest

from detector.maths.selection import lower_median, select


@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_finds_every_rank_and_leaves_nothing_larger_before_it(levels):
    random = np.random.default_rng(levels)
    for size in (1, 2, 3, 8, 41):
        values = random.integers(levels, size=size).astype(float)
        assert lower_median(values) == np.sort(values)[(size - 1) // 2]
        for rank, wanted in enumerate(np.sort(values)):
            moved = values.copy()
            assert select(moved, rank) == wanted
            assert (moved[:rank] <= wanted).all()
            assert sorted(moved) == sorted(values)
