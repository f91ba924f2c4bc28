"""Option values that have a syntax of their own."""

import math
from collections.abc import Container
from typing import Any

from fishtrack.errors import InputError

_WORDS = {"true": True, "false": False, "none": None}


def pairs(option: str, form: str, texts: list[str] | None) -> dict[str, str]:
    """Each KEY=VALUE of an option that may be repeated."""
    found = {}
    for text in texts or ():
        key, _, value = (part.strip() for part in text.rpartition("="))
        if not key or not value:
            raise InputError(f"{option} takes {form}, not {text!r}")
        if key in found:
            raise InputError(f"{option} gives {key} twice")
        found[key] = value
    return found


def numbers(option: str, form: str, text: str, counts: Container[int]) -> list[float]:
    """Numbers with commas between them."""
    try:
        values = [float(part) for part in text.strip(" ()[]").split(",")]
    except ValueError:
        values = []
    if len(values) not in counts or not all(0 <= value < math.inf for value in values):
        raise InputError(f"{option} takes {form}, with numbers from 0 up, not {text!r}")
    return values


def names(option: str, text: str) -> list[str]:
    """Names with commas between them."""
    found = [part.strip() for part in text.split(",")]
    if not all(found):
        raise InputError(f"{option} takes names with commas between them, not {text!r}")
    return found


def literal(text: str) -> Any:
    """A whole number, a number, true, false or none; else the text itself."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)
