"""Fill a % template from many rows at once: the same text as Python gives, several times as fast."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fishtrack.kernels.jit import entry, loop
from fishtrack.kernels.records import Floats, Records, record, signed, unsigned

Bytes = NDArray[np.uint8]

# A conversion's letter and precision, and where its next text starts.
_FIELD = record(letter=int, precision=int, start=int)
_CONVERSION = re.compile(r"(%[sd]|%\.[1-9][fg])")
_LITERAL, _TEXT, _WHOLE, _GENERAL = b"-sdg"
_MINUS, _POINT, _ZERO = b"-.0"
_END = 0xFF  # of a text; UTF-8 has no such byte
_LONGEST_NUMBER = 24  # bytes
_POWERS = np.array([float(10**power) for power in range(17)])


def printed(template: str, columns: Sequence[NDArray[Any]]) -> str | None:
    """The text, or None if it takes more than %s of strings, and %d, %.Nf and %.Ng with no exponent."""
    rows, waiting, size = len(columns[0]), iter(columns), 0
    fields, texts, numbers = [], [], []
    for index, part in enumerate(_CONVERSION.split(template)):
        if index % 2 == 0:
            fields.append((_LITERAL, 0))
            text = None if "%" in part else part.encode() + bytes([_END])
        elif part == "%s":
            fields.append((_TEXT, 0))
            text = _joined(next(waiting).tolist())
        else:
            fields.append((ord(part[-1]), int(part[2:-1] or 0)))
            numbers.append(next(waiting))
            text = b""
        if text is None:
            return None
        texts.append(text)
        size += len(text) if part == "%s" else rows * (len(text) or _LONGEST_NUMBER)
    starts = accumulate(map(len, texts[:-1]), initial=0)
    layout = np.array([(*field, start) for field, start in zip(fields, starts, strict=True)], _FIELD)
    values, page = np.array(numbers, float).reshape(-1, rows), np.empty(size, np.uint8)
    length = _print(layout, values, np.frombuffer(b"".join(texts), np.uint8), page)
    return str(page[:length].data, "utf-8") if length >= 0 else None


def _joined(cells: list[Any]) -> bytes | None:
    try:
        text = ("\0".join(cells) + "\0").encode()
    except (TypeError, UnicodeError):
        return None
    return text.replace(b"\0", bytes([_END])) if text.count(0) == len(cells) else None


@entry
def _print(fields: Records, values: Floats, texts: Bytes, page: Bytes) -> int:
    """Returns the number of bytes, or -1. `values` has a row for each field that is a number."""
    at = 0
    for row in range(values.shape[1]):
        column = 0
        for field in fields:
            if field.letter in (_LITERAL, _TEXT):
                place = field.start
                while texts[unsigned(place)] != _END:
                    page[unsigned(at)] = texts[unsigned(place)]
                    at, place = at + 1, place + 1
                if field.letter == _TEXT:
                    field.start = place + 1
            else:
                at = _print_number(values[column, row], field.letter, field.precision, page, signed(at))
                column += 1
                if at < 0:
                    return -1
    return at


@loop
def _print_number(value: float, letter: int, precision: int, page: Bytes, at: int) -> int:
    size, decimals = abs(value), precision
    if letter == _GENERAL and size:
        if not 1e-4 <= size < _POWERS[precision] - 1:
            return -1
        decimals = 0
        while size * _POWERS[decimals] < _POWERS[precision - 1]:
            decimals += 1
    if not size * _POWERS[decimals] < 2.0**51:
        return -1
    digits = unsigned(size if letter == _WHOLE else _rounded_product(size, _POWERS[decimals]))
    ten = unsigned(10)
    while letter == _GENERAL and decimals and not digits % ten:
        digits, decimals = digits // ten, decimals - 1
    if value <= -1 if letter == _WHOLE else math.copysign(1.0, value) < 0:
        page[at] = _MINUS
        at += 1
    count = decimals + 1
    while digits >= _POWERS[count]:
        count += 1
    place = stop = at + count + (decimals > 0)
    for written in range(count):
        if written and written == decimals:
            place -= 1
            page[unsigned(place)] = _POINT
        place -= 1
        page[unsigned(place)] = unsigned(_ZERO) + digits % ten
        digits //= ten
    return stop


@loop
def _rounded_product(one: float, two: float) -> float:
    """The whole number nearest to the exact product. At a half, Dekker's method gives the lost bits."""
    product = one * two
    nearest = float(np.rint(product))
    if abs(product - nearest) != 0.5:
        return nearest
    (one_high, one_low), (two_high, two_low) = _halves(one), _halves(two)
    lost = one_high * two_high - product + one_high * two_low + one_low * two_high + one_low * two_low
    return product + math.copysign(0.5, lost) if lost else nearest


@loop
def _halves(value: float) -> tuple[float, float]:
    """Two numbers of 26 bits that add up to this one."""
    scaled = (2.0**27 + 1) * value
    high = scaled - (scaled - value)
    return high, value - high
