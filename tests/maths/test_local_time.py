from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from detector.maths.local_time import local_time, offset_changes


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Asia/Kathmandu", "Australia/Lord_Howe"])
def test_agrees_with_zoneinfo_also_at_each_change(zone):
    times, offsets = map(np.array, offset_changes(zone))
    seconds = np.concatenate([np.random.default_rng(0).integers(4e9, size=500), times[1:] / 1000, times[1:] / 1000 - 1])
    for second in seconds:
        ahead = datetime.fromtimestamp(second, ZoneInfo(zone)).utcoffset().total_seconds()
        assert local_time(second * 1000, times, offsets) == (second + ahead) * 1000


@pytest.mark.parametrize("zone", ["Mars/Olympus", "", "Europe", "../UTC", 2])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(ValueError, match="timezone must be an IANA name"):
        offset_changes(zone)
