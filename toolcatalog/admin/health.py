"""How the tools are doing, as the home page, a tool's page and the graph show it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from django.http import HttpRequest

from toolcatalog.admin import charts
from toolcatalog.admin.tool_state import COLOURS, ON, State, States
from toolcatalog.models import BreakerEvent, Failure, Tool
from toolcatalog.monitoring.figures import Calls, Distribution, Figures, percentiles
from toolcatalog.monitoring.rollups import WINDOWS, Window

#: A tool that is on, but fails or is slow this often, is shown as in trouble.
TROUBLE_RATE = 0.05
EVENTS_SHOWN = 10
TONES = list(COLOURS)


@dataclass(slots=True)
class Health:
    tool: Tool
    state: State
    counts: Calls
    #: These three are filled in only for the tools that a page shows.
    latencies: Distribution = field(default_factory=dict)
    percentiles: dict[int, int] = field(default_factory=dict)
    chart: charts.Sparkline | None = None

    @property
    def verdict(self) -> State:
        """Its state, unless that is only "on" and its calls say more."""
        if self.state == ON and self.counts.failure_rate >= TROUBLE_RATE:
            return State("trouble", "On, but failing")
        if self.state == ON and self.counts.share(self.counts.slow) >= TROUBLE_RATE:
            return State("trouble", "On, but slow")
        return self.state

    @property
    def gauge(self) -> list[str]:
        return charts.gauge(self.percentiles, self.tool.timeout_ms)

    def rank(self) -> tuple[object, ...]:
        counts, tone = self.counts, TONES.index(self.verdict.tone)
        rates = -counts.failure_rate, -counts.share(counts.slow)
        return tone, self.state == ON, *rates, -counts.calls, self.tool.name


def window_in(request: HttpRequest) -> Window:
    return WINDOWS.get(request.GET.get("window", ""), WINDOWS["1h"])


def worst_first(states: States, figures: Figures) -> list[Health]:
    counts, rows = figures.calls(), states.catalog.rows.values()
    return sorted((Health(row, states.of(row), counts[row.pk]) for row in rows), key=Health.rank)


def add_latencies(shown: Sequence[Health], figures: Figures) -> None:
    latencies = figures.latencies([health.tool.pk for health in shown])
    for health in shown:
        health.latencies = latencies[health.tool.pk]
        health.percentiles = percentiles(health.latencies)


def add_sparklines(shown: Sequence[Health], figures: Figures) -> None:
    series = figures.series([health.tool.pk for health in shown])
    for health in shown:
        health.chart = charts.sparkline(series[health.tool.pk])


class ToolPanel:
    """What a tool's page shows above its form."""

    def __init__(self, tool: Tool, window: Window) -> None:
        states, self.figures = States(), Figures(window)
        self.health = Health(tool, states.of(tool), self.figures.calls([tool.pk])[tool.pk])
        add_latencies([self.health], self.figures)
        self.histogram = charts.histogram(self.health.latencies, tool.timeout_ms)
        self.spec = states.catalog.tools.get(tool.name)
        self.faults = [fault for fault in states.catalog.faults if fault.name == tool.name]
        self.has_outage = tool.pk in states.pauses
        self.dependents = states.catalog.dependents_of([tool.pk])
        self.failures = Failure.objects.filter(tool_id=tool.pk)
        self.events = BreakerEvent.objects.filter(tool_id=tool.pk)[:EVENTS_SHOWN]
