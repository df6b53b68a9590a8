"""This module draws each loader's CPU time a sample as a bar chart in SVG."""

from collections.abc import Mapping, Sequence
from html import escape

from benchmarks.results import Standing

_WIDTH, _NAMES, _BARS, _LINE = 720, 270, 370, 20


def chart(panels: Mapping[str, Sequence[Standing]]) -> str:
    """Return the SVG. Each panel shows one run, and has its own linear scale."""
    shapes, y = [], 6
    for title, standings in panels.items():
        y += _LINE
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        longest = max(each.cpu for each in standings)
        for each in sorted(standings, key=lambda each: each.cpu):
            y += _LINE
            length = max(1, round(_BARS * each.cpu / longest))
            colour = "#0b6bcb" if each.name.startswith("precomp") else "#a3abb5"
            shapes += [
                f'<text x="{_NAMES - 8}" y="{y}" text-anchor="end">{escape(each.name)}</text>',
                f'<rect x="{_NAMES}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>',
                f'<text x="{_NAMES + length + 6}" y="{y}">{each.cpu * 1e6:,.0f} µs</text>',
            ]
        y += _LINE // 2
    top = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 6}" '
        f'viewBox="0 0 {_WIDTH} {y + 6}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        "<title>CPU time a sample. Shorter is faster.</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    return "\n".join([*top, *shapes, "</svg>\n"])
