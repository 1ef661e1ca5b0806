"""The comparison as an SVG chart: a panel of bars for each measure.

It paints its own background, so it reads the same on a light page and on a dark one.
"""

from statistics import median
from xml.sax.saxutils import escape

from .results import Results, number
from .targets import AGAINST_KAFKA, STARTUP, Measure

MARGIN, PANEL_WIDTH, PANEL_HEIGHT, TOP, BOTTOM = 20, 430, 132, 70, 10
LABEL_WIDTH, BAR_WIDTH, BAR_HEIGHT, BAR_STEP = 140, 220, 15, 20
INK, FAINT_INK = "#1f2328", "#59636e"
# Orange and blue stay apart for colour-blind readers. The darker shades sync.
BARS = [
    ("kafka", "cached", "Kafka, not syncing", "#f2b880"),
    ("skidway", "cached", "Skidway, not syncing", "#8fbce6"),
    ("kafka", "synced", "Kafka, syncing", "#d9730d"),
    ("skidway", "synced", "Skidway, syncing", "#2473c2"),
]


def render(results: Results, caption: str) -> str:
    measures = [each for each in AGAINST_KAFKA if bars(results, each)]
    width, height = 2 * (MARGIN + PANEL_WIDTH), TOP + (len(measures) + 1) // 2 * PANEL_HEIGHT + BOTTOM
    title = "Skidway and Apache Kafka: three replicas, acks=all, the same Java client"
    legend = "Bars are medians, and lines the range of the rounds. By default Skidway syncs, and Kafka does not."
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
        'font-family="Helvetica, Arial, sans-serif" role="img">',
        f"<title>{title}</title>",
        f'<rect x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="8" fill="#ffffff" stroke="#d1d9e0"/>',
        text(MARGIN, 32, title, size=17, weight="bold"),
        text(MARGIN, 52, legend, fill=FAINT_INK),
        text(MARGIN, height - 14, caption, size=10, fill=FAINT_INK),
    ]
    for index, measure in enumerate(measures):
        shapes += panel(results, measure, MARGIN + index % 2 * PANEL_WIDTH, TOP + index // 2 * PANEL_HEIGHT)
    return "\n".join([*shapes, "</svg>", ""])


def bars(results: Results, measure: Measure) -> list[tuple[str, str, list[float]]]:
    """The label, colour and values of each. Starting is the same in both columns."""
    found = []
    for system, column, label, colour in BARS[2:] if measure == STARTUP else BARS:
        if values := measure.values(results, system, column):
            found.append((system.capitalize() if measure == STARTUP else label, colour, values))
    return found


def panel(results: Results, measure: Measure, left: float, top: float) -> list[str]:
    direction = "more" if measure.more_is_better else "less"
    shapes = [
        text(left, top + 14, measure.title, size=13, weight="bold"),
        text(left, top + 30, f"{measure.unit}; {direction} is better", size=11, fill=FAINT_INK),
    ]
    shown = bars(results, measure)
    scale = BAR_WIDTH / max(max(values) for _, _, values in shown)
    start = left + LABEL_WIDTH
    for index, (label, colour, values) in enumerate(shown):
        y = top + 38 + index * BAR_STEP
        least, length, most = (scale * value for value in (min(values), median(values), max(values)))
        shapes += [
            text(left, y + 12, label),
            f'<rect x="{start}" y="{y}" width="{max(length, 1):.1f}" height="{BAR_HEIGHT}" fill="{colour}"/>',
            f'<path d="M{start + least:.1f} {y + BAR_HEIGHT / 2}H{start + most:.1f}" stroke="{INK}"/>',
            text(start + most + 6, y + 12, number(median(values))),
        ]
    return shapes


def text(x: float, y: float, words: str, size: int = 12, weight: str = "normal", fill: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y}" font-size="{size}" font-weight="{weight}" fill="{fill}">{escape(words)}</text>'
