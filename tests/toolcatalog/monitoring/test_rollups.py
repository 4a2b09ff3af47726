"""The rollups, and the figures that are read from them."""

import math
import time

import pytest
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from toolcatalog.calls import Result, Status
from toolcatalog.models import Tally
from toolcatalog.monitoring.figures import Figures, percentiles
from toolcatalog.monitoring.listener import BatchReport
from toolcatalog.monitoring.rollups import WINDOWS, Counts, Measure, bucket_of, prune

#: No real tool's id, since a server may still be storing the counts of the last test.
TOOL = 10**9


@given(st.lists(st.floats(0, 3_600_000), min_size=1, max_size=200))
def test_a_percentile_is_within_six_percent_or_half_a_millisecond(durations):
    seen = {}
    for ms in durations:
        seen[bucket_of(ms)] = seen.get(bucket_of(ms), 0) + 1
    for percent, found in percentiles(seen).items():
        exact = sorted(durations)[math.ceil(len(durations) * percent / 100) - 1]
        assert found == pytest.approx(exact, rel=0.06, abs=0.5)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20)), min_size=1, max_size=8))
def test_busy_time_is_the_time_in_which_any_call_ran(spans):
    report = BatchReport.of(
        [Result(Status.OK, started_at=s, duration_ms=n * 1000) for s, n in spans]
    )
    seconds = {second for start, length in spans for second in range(start, start + length)}
    assert (report.busy_ms, report.call_ms) == (
        len(seconds) * 1000,
        sum(n for _, n in spans) * 1000,
    )


def test_each_window_counts_its_own_time_and_older_rows_are_pruned(db):
    now = time.time()
    for hours_ago in (0, 0, 0.5, 2, 22, 25, 160, 170):
        (counts := Counts()).add(Measure.CALLS, TOOL)
        with connection.cursor() as cursor:
            counts.store(now - hours_ago * 3600, cursor)
    for _ in range(2):
        figures = [Figures(window) for window in WINDOWS.values()]
        assert [each.calls()[TOOL].calls for each in figures] == [3, 5, 7]
        assert [sum(each.series([TOOL])[TOOL].calls) for each in figures] == [3, 5, 7]
        assert not prune(now)
    assert sum(Tally.objects.filter(subject=TOOL).values_list("amount", flat=True)) == 3 + 5 + 7
