"""The catalog that operators edit, the state that workers share, and the records."""

from toolcatalog.models.credential import Credential
from toolcatalog.models.records import RUNNING, BreakerEvent, ToolCall, Turn
from toolcatalog.models.state import Lock, Outage, Revision
from toolcatalog.models.tool import Dependency, Tool

__all__ = [
    "RUNNING",
    "BreakerEvent",
    "Credential",
    "Dependency",
    "Lock",
    "Outage",
    "Revision",
    "Tool",
    "ToolCall",
    "Turn",
]
