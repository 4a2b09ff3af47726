"""`${CATALOG_…}` variables, which let one file serve several installations."""

import re
from collections.abc import Callable, Mapping
from typing import Any

#: A doubled $ stands for the text itself.
VARIABLE = re.compile(r"\$(\$?)\{(CATALOG_\w+)\}", re.ASCII)


def fill(value: Any, variables: Mapping[str, str]) -> Any:
    """Raises ValueError for a variable that is not set."""

    def replacement(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in variables:
            raise ValueError(f"the variable {match[2]} is not set.")
        return variables[match[2]]

    return _in_every_text(value, replacement)


def escape(value: Any) -> Any:
    """The value as it must be written for `fill` to give it back."""
    return _in_every_text(value, lambda match: f"${match[0]}")


def variable_in(text: str) -> str:
    """The variable's name, if the text is one variable and nothing else."""
    match = VARIABLE.fullmatch(text.strip())
    return match[2] if match and not match[1] else ""


def _in_every_text(value: Any, replacement: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(value, dict):
        return {key: _in_every_text(item, replacement) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_every_text(item, replacement) for item in value]
    return VARIABLE.sub(replacement, value) if isinstance(value, str) else value
