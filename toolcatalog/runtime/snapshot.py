"""Compiles the catalog's rows into linked, immutable specs, and finds its faults on the way.

The admin and the catalog file refuse a change that has faults. A worker that meets one anyway,
say because a Python module went missing, loses that tool and its dependents, and no other.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from django.core.exceptions import ValidationError
from django.dispatch import Signal
from msgspec import Struct
from msgspec.structs import replace

from toolcatalog.faults import Fault, blaming
from toolcatalog.models import Dependency, Revision, Tool
from toolcatalog.models.tool import expressions
from toolcatalog.spec import Prerequisite, Spec

#: The most calls that the server may have to run before one call of the model's.
MOST_PREREQUISITES = 32

#: Sent with `snapshot`. Each receiver returns the faults that it would have with those tools.
checking = Signal()
#: The same for what is allowed, but worth pointing out. Each receiver returns sentences.
advising = Signal()


class Snapshot(Struct, frozen=True):
    tools: Mapping[str, Spec]
    #: The row of every tool, by id, including those that did not compile.
    rows: Mapping[int, Tool]
    dependencies: list[Dependency]
    #: The same by dependent and prerequisite, without those that form a cycle.
    links: Mapping[int, Mapping[int, Dependency]]
    faults: list[Fault]

    def with_edit(self, tool: Tool, dependencies: Iterable[Dependency]) -> "Snapshot":
        """The snapshot that saving this tool with these dependencies would give."""
        others = [link for link in self.dependencies if link.tool_id != tool.pk]
        return build([*self.rows.values(), tool], [*others, *dependencies])

    def dependents_of(self, tool_ids: Collection[int]) -> list[Tool]:
        """The other tools that cannot work without these."""
        dependents = defaultdict(list)
        for link in self.dependencies:
            dependents[link.prerequisite_id].append(link.tool_id)
        left, lost = list(tool_ids), set[int]()
        while left:
            left += (found := dependents.pop(left.pop(), []))
            lost.update(found)
        return sorted((self.rows[pk] for pk in lost.difference(tool_ids)), key=str)

    def faults_beside(self, edited: Collection[tuple[str, str]]) -> set[Fault]:
        """The faults that an edit of these nouns and names is not to blame for."""
        return {fault for fault in self.all_faults() if (fault.noun, fault.name) not in edited}

    def all_faults(self) -> list[Fault]:
        """Its own, and those that it causes in whatever uses the tools."""
        return [*self.faults, *self._ask(checking)]

    def advice(self) -> list[str]:
        return self._ask(advising)

    def _ask(self, signal: Signal) -> list[Any]:
        answers: Iterable[tuple[object, Any]] = signal.send(Snapshot, snapshot=self)
        return [item for _, items in answers for item in items]


def load() -> Snapshot:
    """The stored catalog. It is compiled again only after an edit."""
    return _load(Revision.current())


@lru_cache(1)
def _load(_stamp: str) -> Snapshot:
    return build(Tool.objects.prefetch_related("credential"), Dependency.objects.all())


def build(rows: Iterable[Tool], dependencies: Iterable[Dependency]) -> Snapshot:
    by_id = {row.pk: row for row in rows}
    # An edit can land between the reading of the one and of the other.
    dependencies = [d for d in dependencies if d.tool_id in by_id and d.prerequisite_id in by_id]
    links: dict[int, dict[int, Dependency]] = {pk: {} for pk in by_id}
    for link in dependencies:
        links[link.tool_id][link.prerequisite_id] = link
    faults: list[Fault] = []
    tangled: set[int] = set()
    for cycle in _cut_cycles(links):
        tangled.update(cycle)
        path = " → ".join(by_id[pk].name for pk in cycle)
        faults.append(Fault("tool", by_id[cycle[0]].name, "depends_on", f"forms a cycle: {path}."))

    specs: dict[int, Spec] = {}
    for pk in TopologicalSorter(links).static_order():
        try:
            spec = by_id[pk].compile()
            if pk in tangled:
                spec = replace(spec, parallelizable=False)
            if links[pk].keys() <= specs.keys():
                given = {specs[needed]: link for needed, link in links[pk].items()}
                specs[pk] = _linked(spec, given, check=pk not in tangled)
        except ValidationError as error:
            faults += Fault.each("tool", by_id[pk].name, error)
    return Snapshot(
        {spec.name: spec for spec in specs.values()}, by_id, dependencies, links, faults
    )


def _cut_cycles(links: dict[int, dict[int, Dependency]]) -> Iterator[list[int]]:
    """Removes the links of each cycle, and yields its path from dependent to prerequisite."""
    while True:
        try:
            TopologicalSorter(links).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
        for dependent, needed in pairwise(cycle):
            del links[dependent][needed]
        yield cycle


def _linked(spec: Spec, links: Mapping[Spec, Dependency], check: bool) -> Spec:
    needs = {}
    for tool, link in links.items():
        with blaming("depends_on", f"{tool.name}: with: "):
            needs[tool.name] = Prerequisite(tool, expressions(link.given))
    if check:
        _check_expressions(spec, needs)
    with blaming("depends_on"):
        ordered = _ordered(spec, needs)
        _check_size(ordered)
    sources = [*spec.bindings.values(), *(e for p in ordered for e in p.given.values())]
    sources += [spec.lock_key] if spec.lock_key else []
    gates = (name for p in ordered for name in ([p.tool.name] if p.is_gate else p.tool.gates))
    return replace(
        spec,
        prerequisites=ordered,
        uses=spec.results_read_by(sources, needs),
        gates=tuple(dict.fromkeys(gates)),
        lineage=frozenset({spec.name}).union(*(p.tool.lineage for p in ordered)),
    )


def _check_expressions(spec: Spec, needs: Mapping[str, Prerequisite]) -> None:
    for name, binding in spec.bindings.items():
        with blaming("bindings", f"{name}: "):
            binding.check(spec.parameters.free, needs)
    if spec.lock_key:
        with blaming("lock_key"):
            spec.lock_key.check(spec.parameters.names, needs)
    for needed, prerequisite in needs.items():
        for name, expression in prerequisite.given.items():
            with blaming("depends_on", f"{needed}: with: {name}: "):
                if name not in prerequisite.tool.parameters.free:
                    raise ValueError(f"is not an unbound parameter of {needed}.")
                expression.check(spec.parameters.names, needs)


def _ordered(spec: Spec, needs: Mapping[str, Prerequisite]) -> tuple[Prerequisite, ...]:
    after = {name: spec.results_read_by(p.given.values(), needs) for name, p in needs.items()}
    try:
        return tuple(needs[name] for name in TopologicalSorter(after).static_order())
    except CycleError as error:
        path = " → ".join(error.args[1])
        raise ValueError(f"a `with` needs its own result: {path}.") from None


def _check_size(prerequisites: Iterable[Prerequisite]) -> None:
    left, shared, count = list(prerequisites), set[str](), 0
    while left:
        prerequisite = left.pop()
        if prerequisite.is_gate or prerequisite.tool.name in shared:
            continue
        if not prerequisite.given:
            shared.add(prerequisite.tool.name)
        if (count := count + 1) > MOST_PREREQUISITES:
            raise ValueError(f"one call would need more than {MOST_PREREQUISITES} others first.")
        left += prerequisite.tool.prerequisites
