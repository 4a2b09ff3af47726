"""Finds the decorated functions, and reads each one's schema from its hints and docstring."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any, get_type_hints

import docstring_parser
import msgspec
from django.conf import settings

from toolcatalog.calls import Json
from toolcatalog.functions import MARK

Function = Callable[..., Any]


def functions() -> dict[str, Function]:
    """Every `@tool` function in `TOOLCATALOG_TOOL_MODULES`, by its dotted name."""
    return {
        f"{module}.{name}": member
        for module in settings.TOOLCATALOG_TOOL_MODULES
        for name, member in vars(import_module(module)).items()
        if getattr(member, MARK, None) is True
    }


def dotted_name(name: str) -> str:
    """The full name of the one function that is called this, with or without its module."""
    matches = [full for full in functions() if name.strip() in (full, full.rpartition(".")[2])]
    return matches[0] if len(matches) == 1 else ""


class Signature:
    def __init__(self, function: Function) -> None:
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = (doc.description or "").strip()
        notes = {parameter.arg_name: parameter.description for parameter in doc.params}
        try:
            hints = get_type_hints(function, include_extras=True)
            parameters = inspect.signature(function).parameters.values()
            fields = [_field(p, hints, notes.get(p.name)) for p in parameters]
            self._arguments = msgspec.defstruct("_Arguments", fields, kw_only=True)
            self.schema = _schema(self._arguments)
        except (NameError, TypeError) as error:
            raise ValueError(f"its type hints cannot be turned into a schema: {error}") from None

    def convert(self, arguments: Json) -> Json:
        """JSON values as the types that the hints name. Raises msgspec.ValidationError."""
        return msgspec.structs.asdict(msgspec.convert(arguments, self._arguments))


def _field(parameter: inspect.Parameter, hints: Json, note: str | None) -> tuple[str, Any, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"{parameter} cannot be passed by name")
    if parameter.name not in hints:
        raise TypeError(f"{parameter.name} has no type hint")
    annotated: Any = Annotated
    hint = annotated[hints[parameter.name], msgspec.Meta(description=note)]
    default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
    return parameter.name, hint, default


def _schema(arguments: type) -> Json:
    _, definitions = msgspec.json.schema_components([arguments])
    schema: Json = definitions.pop(arguments.__name__)
    del schema["title"]
    return schema | ({"$defs": definitions} if definitions else {})
