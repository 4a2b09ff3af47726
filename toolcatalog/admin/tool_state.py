"""Says in a few words whether a tool can be called right now, and if not, why."""

import time

from toolcatalog.models import Tool
from toolcatalog.runtime.breaker import EVERYONE, Pause
from toolcatalog.runtime.snapshot import Snapshot
from toolcatalog.spec import Recovery, Spec

COLOURS = {"on": "success", "trouble": "warning", "down": "danger", "off": ""}

#: A key of COLOURS, and the words.
State = tuple[str, str]
ON: State = "on", "On"
OFF: State = "off", "Switched off"


def state_of(row: Tool, catalog: Snapshot, pauses: dict[int, dict[int, Pause]]) -> State:
    if not (tool := catalog.tools.get(row.name)):
        field = next((fault.field for fault in catalog.faults if fault.name == row.name), "")
        return ("down", f"Broken: {field or 'a prerequisite'}") if row.enabled else OFF
    own = _own_state(tool, pauses.get(tool.id, {}))
    for name in sorted(tool.lineage) if own == ON else ():
        needed = catalog.tools[name]
        if _own_state(needed, pauses.get(needed.id, {}))[0] in ("off", "down"):
            return "down", f"Needs {name}"
    return own


def _own_state(tool: Spec, pauses: dict[int, Pause]) -> State:
    recovery = tool.thresholds.recovery
    if not tool.enabled:
        return OFF
    if not pauses:
        return ON
    if recovery is Recovery.ALERT_ONLY:
        return "trouble", "Past its threshold"
    if recovery is Recovery.AUTO and max(p.until for p in pauses.values()) <= time.time():
        return "trouble", "On trial"
    if EVERYONE in pauses:
        return "down", "Disabled"
    return "trouble", f"Disabled for {len(pauses)} user{'s' * (len(pauses) > 1)}"
