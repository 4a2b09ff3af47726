"""Fills a data folder with the demo's catalog and accounts, and never one that is in real use."""

import json
import secrets
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.management.base import CommandError

from chat.models import Assistant, ModelEndpoint
from project.catalog_file import export_catalog, import_catalog, read_file
from toolcatalog.models import Credential, Tool

ACCOUNTS = {"customer": None, "operator": "Operators", "auditor": "Auditors"}
DEMO_MODEL = "demo-rules"


def seed_catalog(shop_url: str, token: str) -> None:
    """On a later start this keeps the operator's edits, and only points them at the shop anew."""
    marker: Path = settings.DATA_DIR / "demo-shop-url"
    variables = {"CATALOG_SHOP_URL": shop_url, "CATALOG_SHOP_TOKEN": token}
    if marker.exists():
        kept = json.loads(json.dumps(export_catalog()).replace(marker.read_text(), shop_url))
        for credential in kept.get("credentials", ()):
            if credential["origin"] == shop_url:
                credential["secret"] = "${CATALOG_SHOP_TOKEN}"
        import_catalog(kept, variables)
    elif any(model.objects.exists() for model in (User, Tool, Credential, Assistant)):
        raise CommandError(
            f"{settings.DATA_DIR} is in use, and the demo would add to it. "
            "Set TOOLCATALOG_DATA_DIR to a new folder."
        )
    else:
        import_catalog(read_file(Path(__file__).with_name("catalog.yaml")), variables)
    marker.write_text(shop_url)
    _choose_model()


def _choose_model() -> None:
    if not settings.OPENAI_MODEL and settings.OPENAI_API_KEY:
        print("OPENAI_API_KEY is set but OPENAI_MODEL is not, so the demo model is used.")
    stand_in = ModelEndpoint.objects.filter(name=DEMO_MODEL).first()
    for assistant in Assistant.objects.filter(slug="shop"):
        if assistant.endpoint in (None, stand_in):
            assistant.endpoint = None if settings.OPENAI_MODEL else stand_in
            assistant.save()


def seed_accounts() -> dict[str, str]:
    """Gives each account a new password, and returns them."""
    passwords = {name: secrets.token_hex(8) for name in ACCOUNTS}
    for name, role in ACCOUNTS.items():
        user, _ = User.objects.get_or_create(username=name, defaults={"is_staff": bool(role)})
        user.set_password(passwords[name])
        user.save()
        user.groups.add(*Group.objects.filter(name=role))
    return passwords
