"""Draws speed-ups over PyTorch as an SVG of horizontal bars."""

from xml.sax.saxutils import escape

LABELS, SCALE, ROW, TOP = 230, 220, 24, 36


def draw(speed_ups: list[tuple[str, float]]) -> str:
    width = LABELS + round(SCALE * max(1.0, *(ratio for _, ratio in speed_ups))) + 60
    bottom = TOP + ROW * len(speed_ups)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 12}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for row, (label, ratio) in enumerate(speed_ups):
        y, length = TOP + ROW * row, round(SCALE * ratio)
        colour = "#9db8d2" if "," in label else "#1f5c99"
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length}" height="18" fill="{colour}"/>',
            f'<text x="{LABELS + max(length, SCALE) + 6}" y="{y + 14}">{ratio:.2f}x</text>',
        ]
    level = LABELS + SCALE
    parts += [
        f'<path d="M{level} {TOP - 8}V{bottom}" stroke="#c0392b" stroke-dasharray="4 3"/>',
        f'<text x="{level}" y="{TOP - 14}" text-anchor="middle">the fastest PyTorch</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
