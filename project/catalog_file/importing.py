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
from project.catalog_file.variables import fill, variable_in
from toolcatalog.calls import Json
from toolcatalog.faults import Fault, blaming
from toolcatalog.models import Credential, Dependency, Tool
from toolcatalog.runtime import snapshot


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
        job.each(CREDENTIALS, entries, job.credential)
        job.each(ENDPOINTS, entries, job.endpoint)
        job.each(TOOLS, entries, job.tool)
        job.replace_dependencies(entries)
        job.each(ASSISTANTS, entries, job.assistant)
        result = snapshot.load()
        _refuse([fault for fault in result.all_faults() if fault not in known])
    return Imported({s.noun: len(entries[s]) for s in SECTIONS}, result.advice())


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
        self._variables = variables
        self._links: list[Dependency] = []
        self._rows = {s: {getattr(r, s.key): r for r in s.model.objects.all()} for s in SECTIONS}

    def each(
        self,
        section: Section,
        entries: Mapping[Section, dict[str, Json]],
        save: Callable[[Any, Json], None],
    ) -> None:
        """Saves a section's entries, and reports all their faults together."""
        faults: list[Fault] = []
        for name, entry in entries[section].items():
            with _collecting(faults, section.noun, name):
                row = self._rows[section].setdefault(name, section.model())
                save(row, self._filled(section, entry))
        _refuse(faults)

    def credential(self, row: Credential, entry: Json) -> None:
        _assign(CREDENTIALS, row, entry)
        with blaming("secret"):
            written = values.text(entry.get("secret"))
            variable = variable_in(written)
            if written.startswith("${") and not variable:
                raise ValueError("only a variable whose name starts with CATALOG_ is filled in.")
            keeps_its_own = row.sealed and variable and variable not in self._variables
            secret = "" if keeps_its_own else fill(written, self._variables).strip()
        if secret:
            row.enter(secret)
        row.variable = variable if written else row.variable
        _save(row)

    def endpoint(self, row: ModelEndpoint, entry: Json) -> None:
        _assign(ENDPOINTS, row, entry)
        row.credential = self._named(CREDENTIALS, entry.get("credential"), "credential")
        _save(row)

    def tool(self, row: Tool, entry: Json) -> None:
        for key in ("kind", "config", "breaker"):
            with blaming(key):
                if key != "breaker" and not entry.get(key):
                    raise ValueError("is required.")
                if key != "kind" and not isinstance(entry.get(key) or {}, dict):
                    raise ValueError("must be a mapping.")
        breaker, config = entry.get("breaker") or {}, dict(entry["config"])
        refuse_unknown(breaker, BREAKER_KEYS, "breaker.")
        row.credential = self._named(CREDENTIALS, config.pop("credential", None), "config")
        # A file that says nothing about the operator's switch leaves it as it is.
        _assign(TOOLS, row, {"enabled": row.enabled} | entry | breaker | {"config": config})
        _save(row)

    def replace_dependencies(self, entries: Mapping[Section, dict[str, Json]]) -> None:
        self.each(TOOLS, entries, self._dependencies)
        Dependency.objects.filter(tool__name__in=entries[TOOLS]).delete()
        Dependency.objects.bulk_create(self._links)

    def _dependencies(self, row: Tool, entry: Json) -> None:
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
        self._links += links.values()

    def assistant(self, row: Assistant, entry: Json) -> None:
        _assign(ASSISTANTS, row, {"name": entry["slug"]} | entry)
        row.endpoint = self._named(ENDPOINTS, entry.get("endpoint"), "endpoint")
        tools = [self._named(TOOLS, name, "tools") for name in values.items(entry.get("tools"))]
        _save(row)
        row.tools.set(filter(None, tools))

    def _filled(self, section: Section, entry: Json) -> Json:
        plain = (key for key in section.fields if section is not TOOLS or key not in BREAKER_KEYS)
        refuse_unknown(entry, [*plain, *section.special])
        filled = {}
        for key, value in entry.items():
            with blaming(key):
                as_written = key in ("secret", section.key)
                filled[key] = value if as_written else fill(value, self._variables)
        return filled

    def _named(self, section: Section, name: object, field: str) -> Any:
        with blaming(field):
            if (name := values.text(name)) and name not in self._rows[section]:
                raise ValueError(f"there is no {section.noun} named {name}.")
        return self._rows[section].get(name)


def _assign(section: Section, row: object, entry: Json) -> None:
    for name, field in section.fields.items():
        with blaming(name):
            setattr(row, name, values.field_value(field, entry.get(name)))


def _save(row: Any) -> None:
    # Names and relations were settled from the rows in hand, so no query need check them.
    row.full_clean(["credential", "endpoint"], validate_unique=False, validate_constraints=False)
    row.save()
    for name in getattr(row, "groups", ()):
        Group.objects.get_or_create(name=name)


@contextmanager
def _collecting(faults: list[Fault], noun: str, name: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults += Fault.each(noun, name, error)


def _refuse(faults: list[Fault]) -> None:
    if faults:
        raise CatalogError("\n".join(map(str, faults)))
