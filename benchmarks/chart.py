"""This module draws each recipe's CPU time a sample, beside its limit and other loaders, in SVG."""

import math
from collections.abc import Sequence
from html import escape

from benchmarks.results import Matchup

_WIDTH, _LEFT, _AXIS, _LINE, _TOP = 880, 215, 500, 21, 56
_OURS, _THEIRS, _FAINT = "#0b6bcb", "#6e7781", "#e3e6ea"


def chart(matchups: Sequence[Matchup]) -> str:
    """Return the SVG, which has a line for each other loader and a logarithmic axis."""
    times = [time for each in matchups for time in (each.limit, each.cpu, *each.others.values())]
    low, high = math.floor(math.log10(min(times))), math.ceil(math.log10(max(times)))

    def place(seconds: float) -> int:
        return _LEFT + round(_AXIS * (math.log10(seconds) - low) / (high - low))

    shapes, y = [], _TOP
    for each in matchups:
        ours = place(each.cpu)
        shapes.append(_text(_LEFT - 12, y + _LINE, each.name, "end"))
        for name, cpu in each.others.items() or [("", each.cpu)]:
            y += _LINE
            if name:
                shapes.append(f'<path d="M{ours} {y}H{place(cpu)}" stroke="{_THEIRS}"/>')
                shapes += [_dot(place(cpu), y, _THEIRS), _text(place(cpu) + 10, y, name)]
            shapes += [_dot(ours, y, _OURS), _tick(place(each.limit), y)]
    frame = [_dot(_LEFT + 90, 16, _OURS), _tick(_LEFT, 16), _dot(_LEFT + 180, 16, _THEIRS)]
    for x, name in ((0, "the limit"), (90, "precomp"), (180, "the usual loader")):
        frame.append(_text(_LEFT + x + 10, 16, name))
    for seconds in (10.0**power for power in range(low, high + 1)):
        label = f"{seconds * 1e6:g} µs" if seconds < 1e-3 else f"{seconds * 1e3:g} ms"
        frame.append(f'<path d="M{place(seconds)} {_TOP}V{y + 12}" stroke="{_FAINT}"/>')
        frame.append(_text(place(seconds), _TOP - 10, label, "middle"))
    top = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 24}" '
        f'viewBox="0 0 {_WIDTH} {y + 24}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        "<title>CPU time a sample. Further left is faster.</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(_LEFT - 30, _TOP - 10, "CPU a sample", "end"),
    ]
    return "\n".join([*top, *frame, *shapes, "</svg>\n"])


def _text(x: int, y: int, text: str, anchor: str = "start") -> str:
    plain = escape(text.replace("`", ""))
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{plain}</text>'


def _dot(x: int, y: int, colour: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}"/>'


def _tick(x: int, y: int) -> str:
    return f'<path d="M{x} {y - 8}v16" stroke="#1f2328" stroke-width="2"/>'
