"""Filling `{name}` slots in one pass, so that text which holds a slot's name stays text."""

import re
from collections.abc import Mapping

SLOT = re.compile(r"\{([A-Za-z_][A-Za-z0-9_-]*)\}")


def fill_slots(template: str, values: Mapping[str, str], slot: re.Pattern[str] = SLOT) -> str:
    """A name without a value stays as typed."""
    return slot.sub(lambda match: values.get(match[1], match[0]), template)
