"""The credential screen, where a secret can be entered but never read."""

from django import forms
from django.contrib import admin
from unfold.widgets import UnfoldAdminPasswordWidget

from toolcatalog.admin.base import CatalogAdmin
from toolcatalog.admin.forms import ModelForm
from toolcatalog.models import Credential


class CredentialForm(ModelForm):
    secret = forms.CharField(
        required=False,
        widget=UnfoldAdminPasswordWidget({"autocomplete": "new-password"}),
        help_text="Stored encrypted and never shown. Leave it empty to keep the one that is there; "
        "a new origin needs it again.",
    )

    def clean(self) -> None:
        super().clean()
        for name, kind in Credential.PARTICULARS.items():
            if self.cleaned_data.get("kind") != kind:  # the page hides the field
                self.cleaned_data[name] = ""
        if (secret := self.cleaned_data.get("secret")) and "origin" in self.cleaned_data:
            self.instance.origin = self.cleaned_data["origin"]
            self.instance.enter(secret)


@admin.register(Credential)
class CredentialAdmin(CatalogAdmin):
    form = CredentialForm
    fields = ["name", "kind", "origin", "header", "username", "parameter", "secret"]
    conditional_fields = {
        name: f"kind == '{kind}'" for name, kind in Credential.PARTICULARS.items()
    }
    list_display = ["name", "kind", "origin"]
