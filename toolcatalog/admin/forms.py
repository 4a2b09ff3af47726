"""Form parts that more than one screen uses."""

import json
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib.auth.models import Group
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminTextareaWidget

from toolcatalog.calls import refuse_constant

if TYPE_CHECKING:
    ModelForm = forms.ModelForm[Any]
else:
    ModelForm = forms.ModelForm


class LinesField(forms.CharField):
    """Text whose line ends do not depend on whether it came from a browser or from a file."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class MappingField(forms.JSONField):
    """A JSON object, shown indented. Left empty it is `{}`, and a mistake says where it is."""

    def __init__(self, rows: int = 6, **options: Any) -> None:
        attrs = {"rows": rows, "spellcheck": "false", "style": "font-family: monospace"}
        super().__init__(**options | {"widget": UnfoldAdminTextareaWidget(attrs)})

    def to_python(self, value: Any) -> Any:
        try:
            parsed = (
                json.loads(value, parse_constant=refuse_constant) if (value or "").strip() else {}
            )
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(f"This is not JSON: {error}.") from None
        if not isinstance(parsed, dict):
            raise forms.ValidationError('Write one JSON object, such as {"name": "value"}.')
        return parsed

    def bound_data(self, data: Any, initial: Any) -> Any:
        return data  # as it was typed

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return value
        return json.dumps(value, indent=2, ensure_ascii=False) if value else ""

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return bool(self.to_python(data) != (initial or {}))
        except forms.ValidationError:
            return True


class GroupsForm(ModelForm):
    """For a model with `groups`: shows the names as boxes to tick."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "groups" in self.fields:
            names = sorted({*Group.objects.values_list("name", flat=True), *self.instance.groups})
            self.fields["groups"] = forms.MultipleChoiceField(
                choices=[(name, name) for name in names],
                required=False,
                widget=UnfoldAdminCheckboxSelectMultipleWidget,
                help_text=self.fields["groups"].help_text,
            )
