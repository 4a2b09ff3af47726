"""The catalog's rows as a document, without secrets and without values that are the default."""

from typing import Any

from chat.models import Assistant, ModelEndpoint
from project.catalog_file.sections import (
    ASSISTANTS,
    BREAKER_KEYS,
    CREDENTIALS,
    ENDPOINTS,
    TOOLS,
    VERSION,
    Section,
)
from project.catalog_file.variables import unfill
from toolcatalog.calls import Json
from toolcatalog.models import Credential, Tool
from toolcatalog.models.fields import CatalogRow


def export_catalog() -> Json:
    tools = Tool.objects.select_related("credential").prefetch_related("dependencies__prerequisite")
    assistants = Assistant.objects.select_related("endpoint").prefetch_related("tools")
    return _present(
        version=VERSION,
        credentials=_credentials(),
        endpoints=[_endpoint(row) for row in ModelEndpoint.objects.select_related("credential")],
        tools=[_tool(row) for row in tools],
        assistants=[_assistant(row) for row in assistants],
    )


def _credentials() -> list[Json]:
    rows = list(Credential.objects.all())
    taken = {row.variable for row in rows}
    entries = []
    for row in rows:
        variable = row.variable or f"CATALOG_{row.name.upper().replace('-', '_')}_SECRET"
        while not row.variable and variable in taken:  # shop-api and shop_api are two secrets
            variable += "_"
        taken.add(variable)
        entries.append(_plain(CREDENTIALS, row) | {"secret": f"${{{variable}}}"})
    return entries


def _endpoint(row: ModelEndpoint) -> Json:
    return _plain(ENDPOINTS, row) | _present(credential=row.credential and row.credential.name)


def _tool(row: Tool) -> Json:
    entry = _plain(TOOLS, row)
    entry["config"] |= _present(credential=row.credential and row.credential.name)
    breaker = {key: entry.pop(key) for key in BREAKER_KEYS if key in entry}
    needs = [
        {
            "tool": link.prerequisite.name,
            "with": unfill(link.given, row.templates.get("depends_on", {})),
        }
        if link.given
        else link.prerequisite.name
        for link in row.dependencies.all()
    ]
    return entry | _present(depends_on=needs, breaker=breaker)


def _assistant(row: Assistant) -> Json:
    tools = [tool.name for tool in row.tools.all()]
    return _plain(ASSISTANTS, row) | _present(
        endpoint=row.endpoint and row.endpoint.name, tools=tools
    )


def _plain(section: Section, row: CatalogRow) -> Json:
    return {
        name: unfill(value, row.templates.get(name, {}))
        for name, field in section.fields.items()
        if (value := getattr(row, name)) != field.get_default() or name in ("kind", *row.templates)
    }


def _present(**keys: Any) -> Json:
    return {key: value for key, value in keys.items() if value}
