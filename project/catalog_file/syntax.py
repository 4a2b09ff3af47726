"""Reads and writes the file as plain JSON values, whichever of the two syntaxes it has."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import msgspec
import yaml

from toolcatalog.calls import Json, refuse_constant

MOST_BYTES = 10_000_000
#: Counted with every alias expanded.
MOST_VALUES = 1_000_000
MOST_DEPTH = 64

#: YAML 1.2's plain values. PyYAML's own rules read `no` as false and 2027-01-02 as a date.
PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class CatalogError(Exception):
    """One line for each fault."""


class Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        place = f" near line {node.start_mark.line + 1}"
        _refuse_repeats((str(key.value) for key, _ in node.value), place)
        return super().construct_mapping(node, deep)


class Dumper(yaml.CSafeDumper):
    """Quotes whatever either version of YAML would read as something other than text."""


for tag, pattern in PLAIN_VALUES.items():
    for resolver in (Loader, Dumper):
        resolver.add_implicit_resolver(
            f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$"), None
        )


def read_file(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return read(file, path.name)
    except OSError as error:
        raise CatalogError(f"The file cannot be read: {error}") from None


def read(file: IO[bytes], name: str) -> Any:
    if len(data := file.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise CatalogError(f"The file is over {MOST_BYTES // 1_000_000} MB.")
    try:
        document = _read_json(data) if name.lower().endswith(".json") else _read_yaml(data)
        return msgspec.json.decode(msgspec.json.encode(document))
    except (yaml.reader.ReaderError, UnicodeDecodeError) as error:
        place = error.start if isinstance(error, UnicodeDecodeError) else error.position
        line = data.count(b"\n", 0, place) + 1
        raise CatalogError(f"Save the file as UTF-8 text. Line {line} is not.") from None
    except (TypeError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise CatalogError(
            f"The file cannot be read: {error}".replace('in "<byte string>",', "at")
        ) from None


def to_yaml(document: Json) -> str:
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=100)


def _read_json(data: bytes) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> Json:
        _refuse_repeats(key for key, _ in pairs)
        return dict(pairs)

    return json.loads(data, object_pairs_hook=mapping, parse_constant=refuse_constant)


def _read_yaml(data: bytes) -> Any:
    _check_expansion(yaml.parse(data, Loader))
    return yaml.load(data, Loader)


def _check_expansion(events: Iterable[yaml.Event]) -> None:
    """Measures the document before anything is built from it."""
    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MOST_VALUES  # what an alias inside itself would come to
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) // (MOST_BYTES // MOST_VALUES)
        values += 1 + (sizes.get(event.anchor, 0) if isinstance(event, yaml.AliasEvent) else 0)
        if values > MOST_VALUES or len(opened) > MOST_DEPTH:
            raise CatalogError(
                f"With its aliases expanded, the file holds over {MOST_VALUES:,} values "
                f"or nests over {MOST_DEPTH} deep."
            )


def _refuse_repeats(keys: Iterable[str], place: str = "") -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise CatalogError(f"The key {key} is given twice{place}.")
