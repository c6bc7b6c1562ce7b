import random

import pytest

from detector.streams.labels import LATE, NO_LABELS, Labels


@pytest.mark.parametrize("seed", range(20))
def test_a_window_has_the_labels_of_the_last_event_up_to_it(seed):
    rng, labels, heard = random.Random(seed), Labels(), []
    for oldest in range(60):
        numbers = [rng.choice([LATE, *range(oldest, oldest + 4)]) for _ in range(rng.randrange(4))]
        events = [(b"k", rng.choice([b"a", b"bb", NO_LABELS]), number) for number in numbers]
        labels.note(events)
        heard += events
        assert labels.close(b"k", oldest) == [NO_LABELS, *(each for _, each, number in heard if number <= oldest)][-1]
        assert labels.latest.get(b"k", NO_LABELS) == [NO_LABELS, *(each for _, each, _ in heard)][-1]
        spans = labels.earlier(b"k")
        assert len(spans) <= 5 and labels.earlier_bytes == sum(len(each) for _, each in spans)


def test_labels_that_stay_the_same_are_kept_once():
    labels = Labels()
    labels.note((b"k", b"a", number) for number in range(100))
    assert labels.close(b"k", 0) == b"a" and labels.earlier_bytes == 0
