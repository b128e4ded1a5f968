"""Draws each workload's speed over its fastest peer's, on a logarithmic axis."""

import math
from html import escape

ROW, ONE, PER_DOUBLING, WIDTH = 16, 400, 70, 720


def chart(speed_ups):
    """From a dict of groups, each a dict of ratios."""
    marks, y = [], 16
    for group, ratios in speed_ups.items():
        marks.append(f'<text x="8" y="{(y := y + ROW + 6)}" font-weight="bold">{escape(group)}</text>')
        for name, ratio in sorted(ratios.items(), key=lambda item: -item[1]):
            y, end = y + ROW, ONE + PER_DOUBLING * math.log2(ratio)
            colour, left, width = "#2a7ab0" if ratio >= 1 else "#c8553d", min(ONE, end), abs(end - ONE)
            marks.append(
                f'<text x="20" y="{y}">{escape(name)}</text>'
                f'<rect x="{left:.0f}" y="{y - 10}" width="{width:.0f}" height="12" fill="{colour}"/>'
                f'<text x="{max(ONE, end) + 4:.0f}" y="{y}">{ratio:.2f}x</text>'
            )
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 12}" style="font: 12px sans-serif">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{ONE}" y="16" text-anchor="middle">the fastest peer</text>',
        f'<path d="M{ONE} 22V{y + 6}" stroke="#444"/>',
    ]
    return "\n".join([*lines, *marks, "</svg>", ""])
