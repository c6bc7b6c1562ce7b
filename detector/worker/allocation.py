"""Sets the garbage collector and the allocator up for a process that fills and frees a large batch at every turn."""

import ctypes
import gc
import platform
from typing import Final

# A batch is tens of thousands of short-lived objects, which the collector would otherwise scan again and again.
COLLECT_AFTER_OBJECTS: Final = 200_000
# glibc would give a batch's memory back at each commit, and fault it in again for the next.
KEPT_FREE_BYTES: Final = 128 << 20
LARGEST_ON_THE_HEAP: Final = 32 << 20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tune_for_batches() -> None:
    """Call it once the long-lived objects exist."""
    gc.freeze()
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
        mallopt(M_MMAP_THRESHOLD, LARGEST_ON_THE_HEAP)
