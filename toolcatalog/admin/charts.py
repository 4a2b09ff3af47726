"""The shapes of the small charts, for templates to put in SVG. Places are text, ready to print."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from toolcatalog.monitoring.figures import Distribution, Series
from toolcatalog.monitoring.rollups import LADDER, bucket_of

HEIGHT = 20
FEWEST_BARS = 24


class Sparkline(NamedTuple):
    width: int
    calls: str
    failed: str


class Bar(NamedTuple):
    ms: int
    calls: int
    height: str
    is_late: bool


class Histogram(NamedTuple):
    bars: list[Bar]
    #: How far along the timeout stands, and each labelled time.
    timeout_at: str
    ticks: list[tuple[str, int]]


def percent(part: float, whole: float) -> str:
    return f"{min(max(part / whole, 0), 1):.2%}"


def sparkline(series: Series) -> Sparkline:
    most = max(series.calls)
    return Sparkline(len(series.calls), _bars(series.calls, most), _bars(series.failed, most))


def _bars(counts: Sequence[int], most: int) -> str:
    heights = ((x, max(count * HEIGHT // most, 2)) for x, count in enumerate(counts) if count)
    return "".join(f"M{x}.5 {HEIGHT}v-{height}" for x, height in heights)


def gauge(percentiles: Mapping[int, int], timeout_ms: int) -> list[str]:
    """Each percentile as a share of the timeout, the longest first."""
    return [percent(ms, timeout_ms) for ms in sorted(percentiles.values(), reverse=True)]


def histogram(latencies: Distribution, timeout_ms: int) -> Histogram | None:
    """One bar for each step of the ladder, which makes the scale close to logarithmic."""
    if not latencies:
        return None
    limit = bucket_of(timeout_ms)
    first, last = (bisect_left(LADDER, end([limit, *latencies])) for end in (min, max))
    steps = LADDER[max(min(first - 1, last - FEWEST_BARS), 0) : last + 4]
    most = max(latencies.values())

    def place(ms: int) -> str:
        return percent(steps.index(ms) + 0.5, len(steps))

    bars = [Bar(ms, n := latencies.get(ms, 0), percent(n, most), ms >= limit) for ms in steps]
    digits = ("1", "2", "5") if len(steps) <= 2 * FEWEST_BARS else ("1",)
    ticks = [(place(ms), ms) for ms in steps if str(ms).rstrip("0") in digits and not 1 < ms < 10]
    return Histogram(bars, place(limit), ticks)
