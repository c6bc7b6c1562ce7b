"""Today's worker, the release's and the bare copy loop in one race, for any row of the matrix.

python -m benchmarks.released [WORD ...]    only the rows whose names hold one of the words

Exits 1 if today's share of the copy loop is more than two points below the release's in any row.
"""

import sys

from benchmarks.matrix import input_rows, matrix_rows
from benchmarks.race import race, started
from benchmarks.track import Track, broker
from tests.decoding.registry_server import RegistryServer
from tests.support.kafka import exit_on_sigterm
from tests.support.released import RELEASE, RELEASED_DETECTOR, unpack

MOST_POINTS_LOST = 2


def compare(title, track, enter):
    """Prints the row, and gives the points that today's code has gained."""
    # Today's compiles now, since the release could not stand still for that long.
    with started(enter(track)):
        pass
    entries = enter(track.running(RELEASED_DETECTOR)), enter(track), track.copy_loop()
    then, now, copy_loop = race(track.workload.timed, *entries, slow=2)
    before, after = (100 * lap.per_cpu_second / copy_loop.per_cpu_second for lap in (then, now))
    cells = [f"{before:.1f}%", f"{after:.1f}%", f"{after - before:+.1f}"]
    cells += [f"{lap.peak_bytes / 1e6:,.0f}" for lap in (then, now)]
    cells += [f"{lap.log_bytes_per_event:,.0f}" if lap.log_bytes_per_event else "" for lap in (then, now)]
    print("|", " | ".join([title, *cells]), "|", flush=True)
    return after - before


def main(words):
    unpack()
    exit_on_sigterm()
    gains = []
    with RegistryServer() as server:
        server.refuses_format = False  # The release sends it for every schema.
        if not (workloads := [*matrix_rows(words), *input_rows(words, server)]):
            sys.exit("No row of `python -m benchmarks.matrix` has one of these words in its name.")
        with broker() as kafka:
            print(
                f"| Workload and pipeline | Of the copy loop, {RELEASE} | Today | Points | Peak MB, {RELEASE} | Today "
                f"| Log bytes per event, {RELEASE} | Today |\n|---{'|--:' * 7}|"
            )
            for workload, rows in workloads:
                with Track(kafka, workload) as track:
                    gains += [compare(title, track, enter) for title, enter in rows.items()]
    sys.exit(1 if min(gains) < -MOST_POINTS_LOST else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
