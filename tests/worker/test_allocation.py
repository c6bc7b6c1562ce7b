import platform
import subprocess
import sys

import pytest

FAULTS_OF_A_SECOND_BATCH = """
import resource, sys
from detector.worker.allocation import tune_for_batches

if sys.argv[1:]:
    tune_for_batches()
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    batch = [b"x" * size for size in [4000] * 10_000]
    del batch
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_a_batch_uses_the_memory_of_the_one_before():
    command = [sys.executable, "-c", FAULTS_OF_A_SECOND_BATCH]
    plain, tuned = (int(subprocess.check_output([*command, *tune])) for tune in ([], ["tune"]))
    assert tuned < plain / 10
