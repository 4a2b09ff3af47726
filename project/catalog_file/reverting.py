"""Undoes one recorded change, as an import of one entry, so that the same checks hold.

Only the values that it changed go back. Later changes of other values stay.
"""

from typing import Any

from django.db import transaction
from django.db.models import Q
from msgspec.structs import replace

from project.catalog_file.applying import Agreed, Imported, apply
from project.catalog_file.exporting import entry_of
from project.catalog_file.importing import Import
from project.catalog_file.sections import section_of
from project.catalog_file.syntax import CatalogError
from toolcatalog.audit.changes import Author
from toolcatalog.models import Change
from toolcatalog.models.rows import SecretRow

ABSENT = object()


@transaction.atomic
def revert(change: Change, author: Author, agreed: Agreed) -> Imported:
    """For a change or a deletion. Raises CatalogError."""
    section = section_of(change.noun)
    row = section.model.objects.filter(pk=change.row_id).first()
    if change.after and not row:
        raise CatalogError(f"The {change.noun} has been deleted since.")
    if not row and issubclass(section.model, SecretRow) and change.before[section.model.secret_key]:
        raise CatalogError(f"The history keeps no secret, so add the {change.noun} anew.")
    wanted = undone(row.definition(), change.before, change.after) if row else change.before
    name = wanted[section.key]
    if section.model.objects.filter(**{section.key: name}).exclude(pk=change.row_id).exists():
        raise CatalogError(f"Another {change.noun} is called {name} now.")
    entry = entry_of(section, wanted, row.templates if row else {})
    entries = {section: {name: entry}}

    def work() -> Import:
        own = row or section.model()
        if wanted.get("enabled") not in (None, getattr(own, "enabled", None)):
            own.switch(wanted["enabled"])  # the operator's own act, which no import could undo
        entry.pop("enabled", None)
        (job := Import({}, stand_in={(section, name): own})).save(entries)
        return job

    rows = section.model.objects.filter(Q(pk=change.row_id) | Q(**{section.key: name}))
    # What an import would note is about the file, and here there is none.
    return replace(apply(entries, work, author, agreed, [rows]), advice=[])


def undone(now: Any, before: Any, after: Any) -> Any:
    """`now`, without what turned `before` into `after`."""
    if before == after:
        return now
    if now == after:
        return before
    if all(isinstance(value, dict) for value in (now, before, after)):
        values = {
            key: undone(*(side.get(key, ABSENT) for side in (now, before, after)))
            for key in now | before
        }
        return {key: value for key, value in values.items() if value is not ABSENT}
    if all(isinstance(value, list) for value in (now, before, after)):
        kept = [item for item in now if item in before or item not in after]
        return kept + [item for item in before if item not in after and item not in kept]
    return before
