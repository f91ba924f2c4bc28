"""What every report shares: the templates, and the list of what needs attention."""

import base64
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fishtrack.common.display import as_clock, as_span, colour_of
from fishtrack.errors import needs_extra
from fishtrack.health.signs import OFF_BALANCE
from fishtrack.health.states import DEAD, HEALTHY, TURNED_OVER
from fishtrack.tracks import UNKNOWN

with needs_extra("cpu"):
    from jinja2 import Environment, PackageLoader, StrictUndefined

_TONES = {UNKNOWN: "plain", HEALTHY: "well", TURNED_OVER: "serious", OFF_BALANCE: "serious", DEAD: "grave"}


class Notice(NamedTuple):
    """One item of the `attention` list in parts.html.

    Attributes:
        tone: "grave", "serious", "ill", "sign", "well" or "plain", which sets the colour.
        snapshot: a JPEG.
        when: a time, in words.
        seek: the second of the page's video that a click goes to.
        fish: the id that is ringed there.
    """

    title: str
    detail: str
    tone: str = "sign"
    snapshot: bytes | None = None
    when: str = ""
    seek: float | None = None
    fish: int | None = None


def tone_of(state: str) -> str:
    return _TONES.get(state, "ill")


def render(template: str, **values: Any) -> str:
    """Fill a template from fishtrack/report/templates. Every value is escaped."""
    page = _environment().get_template(template).render(values)
    return page.encode(errors="replace").decode()  # a file's name need not be valid Unicode


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fishtrack.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        clock=as_clock, span=as_span, colour=_css_colour, embed=_embed, figure=_figure, percent=_percent
    )
    return environment


def _css_colour(fish: int) -> str:
    return "#" + bytes(reversed(colour_of(fish))).hex()


def _embed(data: bytes, kind: str = "image/jpeg") -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _figure(value: float) -> str:
    """About three digits, and never an exponent."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if value >= 100 else np.format_float_positional(value, 1 + (value < 10), trim="-")


def _percent(share: float, decimals: int = 0) -> str:
    return f"{share:.{decimals}%}" if math.isfinite(share) else "\N{EN DASH}"
