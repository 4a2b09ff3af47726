"""Creates or updates the rows that a file lists, all in one transaction."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction
from msgspec import Struct

from chat.models import Assistant, ModelEndpoint
from project.catalog_file import values
from project.catalog_file.sections import (
    ASSISTANTS,
    BREAKER_KEYS,
    CREDENTIALS,
    ENDPOINTS,
    SECTIONS,
    TOOLS,
    VERSION,
    Section,
    refuse_unknown,
)
from project.catalog_file.syntax import CatalogError
from project.catalog_file.variables import Variables, variable_in
from toolcatalog.calls import Json
from toolcatalog.faults import Fault, blaming
from toolcatalog.models import Credential, Dependency, Tool
from toolcatalog.models.fields import CatalogRow
from toolcatalog.runtime import snapshot

#: Stands in for a stored secret. No real one can hold this character.
KEPT = "\0"


class Imported(Struct, frozen=True):
    counts: dict[str, int]
    advice: list[str]


def import_catalog(document: object, variables: Mapping[str, str]) -> Imported:
    """Raises CatalogError, and then changes nothing."""
    entries = _entries(document)
    listed = {(section.noun, name) for section in SECTIONS for name in entries[section]}
    known = {f for f in snapshot.load().all_faults() if (f.noun, f.name) not in listed}
    with transaction.atomic():
        job = Import(variables)
        job.save(entries)
        result = snapshot.load()
        _refuse([fault for fault in result.all_faults() if fault not in known])
    return Imported({s.noun: len(entries[s]) for s in SECTIONS}, [*job.advice(), *result.advice()])


def _entries(document: object) -> dict[Section, dict[str, Json]]:
    titles = [section.title for section in SECTIONS]
    if not isinstance(document, dict):
        raise CatalogError(f"The file must be a mapping with version and {', '.join(titles)}.")
    faults: list[Fault] = []
    with _collecting(faults, "the", "file"):
        refuse_unknown(document, ["version", *titles])
        with blaming("version"):
            if values.text(document.get("version", VERSION)).removesuffix(".0") != str(VERSION):
                raise ValueError(f"must be {VERSION}.")
    entries = {s: _by_name(s, document.get(s.title), faults) for s in SECTIONS}
    _refuse(faults)
    return entries


def _by_name(section: Section, listed: object, faults: list[Fault]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    if isinstance(listed, dict) and section.key not in listed:
        raise CatalogError(f"{section.title} must be a list, with a - before each {section.noun}.")
    for number, entry in enumerate(values.items(listed), 1):
        name = entry.get(section.key) if isinstance(entry, dict) else None
        if not isinstance(name, str | int):
            faults.append(Fault(section.noun, f"number {number}", section.key, "is required."))
        elif (name := values.text(name)) in found:
            faults.append(Fault(section.noun, name, section.key, "is in the file twice."))
        else:
            found[name] = entry
    return found


class Import:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = Variables(variables)
        self._new_groups: list[str] = []
        self._rows = {s: {getattr(r, s.key): r for r in s.model.objects.all()} for s in SECTIONS}

    def advice(self) -> Iterator[str]:
        for name in sorted(self._variables.missed):
            yield f"{name} is not set, so the value from an earlier import was kept."
        for name in self._new_groups:
            yield f"the group {name!r} is new, and has no members yet."

    def save(self, entries: Mapping[Section, dict[str, Json]]) -> None:
        """In an order in which each row finds those that it names."""
        self._save_section(CREDENTIALS, entries[CREDENTIALS], self._credential)
        self._save_section(ENDPOINTS, entries[ENDPOINTS], self._endpoint)
        self._replace_dependencies(self._save_section(TOOLS, entries[TOOLS], self._tool))
        self._save_section(ASSISTANTS, entries[ASSISTANTS], self._assistant)

    def _save_section(
        self, section: Section, entries: dict[str, Json], save: Callable[[Any, Json], None]
    ) -> dict[str, Json]:
        """Gives the entries with their variables filled, or reports all their faults together."""
        faults: list[Fault] = []
        filled = {}
        for name, entry in entries.items():
            with _collecting(faults, section.noun, name):
                row = self._rows[section].setdefault(name, section.model())
                filled[name] = self._filled(section, row, entry)
                save(row, filled[name])
        _refuse(faults)
        return filled

    def _credential(self, row: Credential, entry: Json) -> None:
        _assign(CREDENTIALS, row, entry)
        with blaming("secret"):
            written = values.text(entry.get("secret"))
            variable = variable_in(written)
            if not variable and ("${" in written or "$CATALOG_" in written):
                raise ValueError("a variable must stand alone, and be written as ${CATALOG_NAME}.")
            own = {written: KEPT} if row.sealed else {}
            if not (secret := self._variables.fill(written, own)[0].strip()) and variable:
                raise ValueError(f"the variable {variable} is empty.")
        if secret not in ("", KEPT):
            row.enter(secret)
        row.variable = variable if written else row.variable
        self._save(row)

    def _endpoint(self, row: ModelEndpoint, entry: Json) -> None:
        _assign(ENDPOINTS, row, entry)
        row.credential = self._named(CREDENTIALS, entry.get("credential"), "credential")
        self._save(row)

    def _tool(self, row: Tool, entry: Json) -> None:
        for key in ("kind", "config"):
            with blaming(key):
                if not entry.get(key):
                    raise ValueError("is required.")
        for key in ("config", "breaker"):
            with blaming(key):
                if not isinstance(entry.get(key) or {}, dict):
                    raise ValueError("must be a mapping.")
        breaker, config = entry.get("breaker") or {}, dict(entry["config"])
        refuse_unknown(breaker, BREAKER_KEYS, "breaker.")
        row.credential = self._named(CREDENTIALS, config.pop("credential", None), "config")
        # A file that says nothing about the operator's switch leaves it as it is.
        switch = {"enabled": row.enabled} if entry.get("enabled") is None else {}
        _assign(TOOLS, row, entry | switch | breaker | {"config": config})
        self._save(row)

    def _replace_dependencies(self, tools: dict[str, Json]) -> None:
        faults: list[Fault] = []
        links: list[Dependency] = []
        for name, entry in tools.items():
            with _collecting(faults, TOOLS.noun, name):
                links += self._dependencies(self._rows[TOOLS][name], entry)
        _refuse(faults)
        Dependency.objects.filter(tool__name__in=tools).delete()
        Dependency.objects.bulk_create(links)

    def _dependencies(self, row: Tool, entry: Json) -> list[Dependency]:
        links: dict[str, Dependency] = {}
        for item in values.items(entry.get("depends_on")):
            link = item if isinstance(item, dict) else {"tool": item}
            refuse_unknown(link, ("tool", "with"), "depends_on.")
            needed = self._named(TOOLS, link.get("tool"), "depends_on")
            with blaming("depends_on"):
                if not needed or needed.name in links:
                    raise ValueError("each entry must name a tool, and each tool only once.")
            given = link.get("with") or {}
            links[needed.name] = Dependency(tool=row, prerequisite=needed, given=given)
        return list(links.values())

    def _assistant(self, row: Assistant, entry: Json) -> None:
        _assign(ASSISTANTS, row, {"name": entry["slug"]} | entry)
        row.endpoint = self._named(ENDPOINTS, entry.get("endpoint"), "endpoint")
        tools = [self._named(TOOLS, name, "tools") for name in values.items(entry.get("tools"))]
        self._save(row)
        row.tools.set(filter(None, tools))

    def _filled(self, section: Section, row: CatalogRow, entry: Json) -> Json:
        plain = (key for key in section.fields if section is not TOOLS or key not in BREAKER_KEYS)
        refuse_unknown(entry, [*plain, *section.special])
        filled, earlier, row.templates = dict(entry), row.templates, {}
        for key in entry.keys() - {"secret", section.key}:
            with blaming(key):
                filled[key], used = self._variables.fill(entry[key], earlier.get(key, {}))
            row.templates |= {key: used} if used else {}
        return filled

    def _save(self, row: Any) -> None:
        # Names and relations were settled from the rows in hand, so no query need check them.
        row.full_clean(
            ["credential", "endpoint"], validate_unique=False, validate_constraints=False
        )
        if getattr(row, "groups", None):
            row.groups = [self._group(name) for name in row.groups]
        row.save()

    def _group(self, name: str) -> str:
        """The group's own spelling, after creating it if need be."""
        spellings = Group.objects.filter(name__iexact=name).values_list("name", flat=True)
        if not spellings:
            self._new_groups.append(Group.objects.create(name=name).name)
        return spellings[0] if spellings and name not in spellings else name

    def _named(self, section: Section, name: object, field: str) -> Any:
        with blaming(field):
            if (name := values.text(name)) and name not in self._rows[section]:
                raise ValueError(f"there is no {section.noun} named {name}.")
        return self._rows[section].get(name)


def _assign(section: Section, row: object, entry: Json) -> None:
    for name, field in section.fields.items():
        with blaming(name):
            setattr(row, name, values.field_value(field, entry.get(name)))


@contextmanager
def _collecting(faults: list[Fault], noun: str, name: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults += Fault.each(noun, name, error)


def _refuse(faults: list[Fault]) -> None:
    if faults:
        raise CatalogError("\n".join(map(str, faults)))
