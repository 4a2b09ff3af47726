"""What operators register, how a call runs, and its record.

The names exported here are all that the author of a Python tool needs.
"""

from toolcatalog.functions import ToolRefusal, current_call, tool

__all__ = ["ToolRefusal", "current_call", "tool"]
