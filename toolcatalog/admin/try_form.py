"""A form made from a tool's parameters, and those of its gates."""

from typing import Any, NamedTuple

from django import forms

from toolcatalog.admin.forms import Form, apply_theme
from toolcatalog.calls import Json, as_text, as_value
from toolcatalog.spec import Spec
from toolcatalog.typed import CODE, LinesField, parsed_json


class ValueField(LinesField):
    """Text that stands for a value of any type. Left empty, the parameter is left out."""

    def __init__(self, about: Json, **options: Any) -> None:
        super().__init__(**options)
        self._about = about

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        return _value(self._about, text) if text else None


def _value(about: Json, text: str) -> Any:
    kind = about.get("type")
    if choices := _choices(about):
        return next((choice for choice in choices if as_text(choice) == text), text)
    if kind == "array" and not text.startswith("["):
        item = about["items"] if isinstance(about.get("items"), dict) else {}
        return [_value(item, line.strip()) for line in text.split("\n") if line.strip()]
    if kind in ("integer", "number"):
        number = (forms.IntegerField() if kind == "integer" else forms.FloatField()).clean(text)
        return int(number) if number == int(number) else number
    if kind in ("array", "object"):
        return parsed_json(text)
    return text if kind == "string" else as_value(text)


def _choices(about: Json) -> list[Any]:
    return list(about.get("enum") or ([True, False] if about.get("type") == "boolean" else []))


def _plain(about: Any, schema: Json) -> Json:
    """A parameter's schema without the wrapping that a reference or "or null" puts around it."""
    if not isinstance(about, dict):
        return {}
    kinds, ways = about.get("type"), about.get("anyOf", ())
    if isinstance(kinds, list) and len(real := [k for k in kinds if k != "null"]) == 1:
        return about | {"type": real[0]}
    if len(real := [way for way in ways if way != {"type": "null"}]) == 1:
        return _plain(real[0], schema) | about
    target = schema.get("$defs", {}).get(about.get("$ref", "").removeprefix("#/$defs/"))
    return target | about if isinstance(target, dict) else about


def _field(name: str, about: Json, required: bool, hint: str) -> forms.Field:
    widget: forms.Widget = forms.TextInput()
    if choices := _choices(about):
        widget = forms.Select(choices=[("", ""), *((as_text(c),) * 2 for c in choices)])
    elif about.get("type") in ("array", "object"):
        keys = as_text(dict.fromkeys(about.get("properties") or ["name"], "…"))
        shape = "One item a line" if about["type"] == "array" else keys
        widget = forms.Textarea(CODE | {"rows": 3, "placeholder": shape})
    return ValueField(about, label=name, required=required, widget=widget, help_text=hint)


class Section(NamedTuple):
    tool: Spec
    #: By parameter.
    fields: dict[str, forms.BoundField]
    #: The expression of each bound parameter that cannot be typed in.
    bound: dict[str, str]


class TryForm(Form):
    def __init__(self, data: Any, asked: list[Spec], others: list[Spec], may_bind: bool) -> None:
        """`asked` are the tools that a model would call, and `others` those the server runs."""
        super().__init__(data)
        self._asked = asked
        sections = (self._section(tool, may_bind) for tool in [*reversed(asked), *others])
        self.sections = [section for section in sections if section.fields or section.bound]
        apply_theme(self)

    def clean(self) -> None:
        if self.errors:
            return
        typed = self.typed()
        for tool in self._asked:
            free = {k: v for k, v in typed.get(tool.name, {}).items() if k in tool.parameters.free}
            for name, complaint in tool.parameters.complaints(free):
                field = f"{tool.name}.{name}" if name else None
                self.add_error(field, complaint.removeprefix(f"{name}: "))

    def typed(self) -> dict[str, Json]:
        """The values that were filled in, by tool and parameter."""
        return {
            section.tool.name: {
                name: value
                for name, field in section.fields.items()
                if (value := self.cleaned_data[field.name]) is not None
            }
            for section in self.sections
        }

    def _section(self, tool: Spec, may_bind: bool) -> Section:
        section, schema = Section(tool, {}, {}), tool.kind.schema
        for name, written in schema["properties"].items():
            about, binding = _plain(written, schema), tool.bindings.get(name)
            if binding and not may_bind:
                section.bound[name] = binding.source
            elif binding or tool in self._asked:
                required = not binding and name in schema.get("required", ())
                hint = (
                    f"Left empty, it is {binding.source}." if binding else about.get("description")
                )
                self.fields[key := f"{tool.name}.{name}"] = _field(
                    name, about, required, hint or ""
                )
                section.fields[name] = self[key]
        return section
