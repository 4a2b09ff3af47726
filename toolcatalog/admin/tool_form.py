"""The tool's form and its dependencies' rows, checked by the same code as the catalog file."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from django import forms
from django.core.exceptions import ValidationError
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget

from toolcatalog.admin.forms import GroupsForm, MappingField, ModelForm
from toolcatalog.faults import Fault
from toolcatalog.kinds import KINDS
from toolcatalog.kinds.http import METHODS
from toolcatalog.kinds.signatures import dotted_name, functions
from toolcatalog.models import Dependency, Tool
from toolcatalog.runtime import snapshot

if TYPE_CHECKING:
    InlineFormSet = forms.BaseInlineFormSet[Any, Any, Any]
else:
    from unfold.forms import PaginationInlineFormSet as InlineFormSet

#: Stands for a tool that has no id yet.
UNSAVED = 0


def _function_choices() -> list[tuple[str, str]]:
    return [("", "Choose a function"), *((name, name) for name in functions())]


class ToolForm(GroupsForm):
    """Each key of a kind's `config` is a field of its own, named config_<key>."""

    config_method = forms.ChoiceField(
        label="Method",
        choices=[(method, method) for method in METHODS],
        required=False,
        widget=UnfoldAdminSelectWidget,
    )
    config_url = forms.CharField(
        label="URL",
        required=False,
        widget=UnfoldAdminTextInputWidget,
        help_text="Such as https://shop.example/orders/{order_id}. Other arguments go in the query "
        "of a GET or DELETE, and otherwise in a JSON body.",
    )
    config_headers = MappingField(
        2, label="Headers", required=False, help_text='Such as {"Accept-Language": "en"}.'
    )
    config_function = forms.ChoiceField(
        label="Function",
        choices=_function_choices,
        required=False,
        widget=UnfoldAdminSelectWidget,
        help_text="One of the @tool functions in TOOLCATALOG_TOOL_MODULES.",
    )

    class Meta:
        field_classes = {"parameters": MappingField, "bindings": MappingField}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        stored = {f"config_{key}": value for key, value in self.instance.config.items()}
        stored["config_method"] = str(stored.get("config_method", "GET")).strip().upper()
        stored["config_function"] = dotted_name(str(stored.get("config_function", "")))
        self.initial = {**stored, **self.initial}
        if "parallelizable" in self.fields:
            choices = [("unknown", "If it is read-only"), ("true", "Yes"), ("false", "No")]
            self.fields["parallelizable"].widget.choices = choices

    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        fields = self.cleaned_data
        config = {key: fields[f"config_{key}"] for key in KINDS[fields["kind"]].keys}
        self.instance.config = {key: value for key, value in config.items() if value}
        try:
            forms.models.construct_instance(self, self.instance).compile()
        except ValidationError as error:
            for field, messages in error.message_dict.items():
                key, _, message = messages[0].partition(": ")
                self.add_error(
                    *((f"config_{key}", message) if field == "config" else (field, messages[0]))
                )


def _compiles(tool: Tool) -> bool:
    try:
        return bool(tool.compile())
    except ValidationError:
        return False


class DependencyForm(ModelForm):
    given = MappingField(2, label="With", required=False)


class DependencyFormSet(InlineFormSet):
    #: What the edit would break, for the page to show beside the fields at fault too.
    caused: Sequence[Fault] = ()

    def clean(self) -> None:
        """Refuses what the edit would break: in this tool, in its dependents or in an assistant."""
        super().clean()
        if any(self.errors) or not _compiles(self.instance):
            return  # the fields say why
        tool = copy.copy(self.instance)
        tool.pk = tool.pk or UNSAVED
        rows = [
            f.cleaned_data for f in self.forms if f.cleaned_data and not f.cleaned_data["DELETE"]
        ]
        links = [
            Dependency(tool_id=tool.pk, prerequisite=row["prerequisite"], given=row["given"])
            for row in rows
        ]
        if len({link.prerequisite_id for link in links}) < len(links):
            raise ValidationError("List each prerequisite only once.")
        if faults := snapshot.load_with(tool, links).all_faults():
            known = {fault for fault in snapshot.load().all_faults() if fault.name != tool.name}
            self.caused = [fault for fault in faults if fault not in known]
        if self.caused:
            raise ValidationError([str(fault) for fault in self.caused])
