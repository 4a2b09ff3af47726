"""Runs an import as one transaction, which is checked, recorded, and kept or only previewed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from msgspec import Struct

from project.catalog_file.entries import Entries, entries_of, refuse
from project.catalog_file.importing import Import
from project.catalog_file.sections import SECTIONS
from toolcatalog.audit.changes import Author, tracking
from toolcatalog.models import Change
from toolcatalog.runtime import snapshot

#: Says whether to keep these changes.
Agreed = Callable[[Sequence[Change]], bool]

BY_CODE = Author("", Change.Via.COMMAND)


class Imported(Struct, frozen=True):
    counts: dict[str, int]
    changes: list[Change]
    advice: list[str]
    applied: bool


def import_catalog(
    document: object,
    variables: Mapping[str, str] | None,
    author: Author = BY_CODE,
    *,
    prune: bool = False,
    agreed: Agreed = lambda changes: True,
) -> Imported:
    """Raises CatalogError, and then changes nothing. An upload has None for its variables."""
    entries = entries_of(document)

    def work() -> Import:
        (job := Import(variables)).save(entries)
        if prune:
            job.retire_the_rest(entries)
        return job

    listed = [s.model.objects.filter(**{f"{s.key}__in": list(entries[s])}) for s in SECTIONS]
    return apply(entries, work, author, agreed, [] if prune else listed)


def apply(
    entries: Entries,
    work: Callable[[], Import],
    author: Author,
    agreed: Agreed,
    rows: Sequence[QuerySet[Any]],
) -> Imported:
    """`rows` are those that the work can change; none stands for all."""
    listed = {(section.noun, name) for section in entries for name in entries[section]}
    excused = snapshot.load().faults_beside(listed)
    with transaction.atomic():
        with tracking(author, *rows) as changes:
            job = work()
        result = snapshot.load()
        refuse([fault for fault in result.all_faults() if fault not in excused])
        advice = [*job.advice(), *result.advice()]
        transaction.set_rollback(not (applied := agreed(changes)))
    return Imported({s.noun: len(entries.get(s, ())) for s in SECTIONS}, changes, advice, applied)
