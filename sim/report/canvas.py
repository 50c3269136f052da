"""What all matplotlib figures share: the frame, scales, legend, footnote and file forms."""

from __future__ import annotations

import io
import re
import textwrap
import warnings
from collections.abc import Sequence
from math import ceil, floor, log10
from typing import Any, Literal

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from sim.report.markup import Markup, clipped, text
from sim.report.style import Look

#: In points. A page shows a point as a pixel, so a panel 5 inches wide fits a phone.
FONT, _PANEL = 12, 5.0
_LOG_FROM = 40  # the ratio of the largest value to the smallest
_FONTS = "font-family: 'DejaVu Sans', Verdana, sans-serif"


class Chart(Figure):
    """A figure that belongs to no window, and shows itself in a notebook."""

    def _repr_png_(self) -> bytes:
        return self.as_png(dpi=68)

    def as_png(self, dpi: int = 130) -> bytes:
        return self._saved(format="png", dpi=dpi, metadata={"Software": None})

    def as_svg(self, name: str) -> Markup:
        """An element for a page. `name` is read out in its place, and keeps its ids apart."""
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
            nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            drawn = self._saved(format="svg", metadata=nothing).decode()
        drawn = re.sub(r"<style.*?</style>", "", drawn[drawn.index("<svg") + 4 :], count=1)
        drawn = re.sub(r'<g id="\w+"', "<g", drawn)
        drawn = re.sub(r"font-family: 'DejaVu Sans'[^;\"<]*", _FONTS, drawn)
        return Markup('<svg role="img" aria-label="{}"').format(text(name)) + Markup(drawn)

    def _saved(self, **options: Any) -> bytes:
        file = io.BytesIO()
        with warnings.catch_warnings():
            # Users' names may be in any script and of any length; the viewer has its own fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing|.*constrained_layout not applied")
            self.savefig(file, **options)
        return file.getvalue()


def plain(value: object, length: int = 40) -> str:
    """Users' text as a label. Between dollars matplotlib would read it as a formula."""
    return clipped(" ".join(str(value).split()), length).replace("$", r"\$")


def panels(
    count: int, columns: int, height: float = 3.8, *, least_width: float = 0
) -> tuple[Chart, list[Axes]]:
    columns = min(columns, count)
    rows = ceil(count / columns)
    chart = Chart(
        figsize=(max(least_width, _PANEL * columns), rows * height),
        layout="constrained",
        facecolor="white",
    )
    made = [chart.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=FONT)
        axes.xaxis.label.set_fontsize(FONT)
        axes.yaxis.label.set_fontsize(FONT)
        axes.grid(color="#e6e8eb", linewidth=0.7)
        axes.set_axisbelow(True)
    return chart, made


def short(value: float, _: object = None) -> str:
    if abs(value) >= 1e6:
        return f"{value / 1e6:,.4g}M"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def scale(
    axes: Axes, which: Literal["x", "y"], values: Sequence[float], log_from: float = _LOG_FROM
) -> bool:
    """Linear from zero, or logarithmic (True) if the values call for it. Zero stays in sight."""
    axis, set_scale, set_limits = (
        (axes.xaxis, axes.set_xscale, axes.set_xlim)
        if which == "x"
        else (axes.yaxis, axes.set_yscale, axes.set_ylim)
    )
    positive = [value for value in values if value > 0]
    most = max(positive, default=1)
    logarithmic = bool(positive) and most >= log_from * min(positive)
    if not logarithmic:
        set_limits(min([0, *values]) - 0.03 * most, 1.06 * most)
        whole = all(value == int(value) for value in values)
        axis.set_major_locator(MaxNLocator(5, integer=whole, steps=[1, 2, 5, 10]))
    elif len(positive) == len(values):
        set_scale("log")
        set_limits(min(positive) / 1.4, most * 1.4)
        few = most < 100 * min(positive)
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if few else (1,), numticks=12))
    else:
        least = 10.0 ** floor(log10(min(positive)))
        set_scale("symlog", linthresh=least, linscale=0.6)
        set_limits(-0.2 * least, most * 1.5)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(short))
    return logarithmic


def stroke(look: Look, unsafe: bool) -> dict[str, Any]:
    """For `plot`. Hollow markers are those of an unsafe protocol."""
    return {
        "color": look.colour,
        "linestyle": look.dash,
        "linewidth": 2,
        "marker": look.marker,
        "markersize": 12 if look.marker == "*" else 8,
        "markerfacecolor": "none" if unsafe else look.colour,
        "markeredgewidth": 1.3,
    }


def finish(
    chart: Chart, legend: Sequence[tuple[str, dict[str, Any]]], notes: Sequence[str]
) -> None:
    """Put the legend above the panels and the footnotes below, and make room for both."""
    width, height = chart.get_size_inches()
    if legend:
        longest = max(len(label) for label, _ in legend)
        columns = max(1, min(len(legend), int(width / (0.7 + 0.095 * longest))))
        rows = ceil(len(legend) / columns)
        chart.legend(
            [Line2D([], [], **style) for _, style in legend],
            [label for label, _ in legend],
            loc="outside upper center",
            ncols=ceil(len(legend) / rows),
            frameon=False,
            fontsize=FONT,
            handlelength=2.2,
            columnspacing=1,
        )
        height += 0.27 * rows + 0.1
    if lines := textwrap.wrap(" ".join(notes), int(width * 10.5)):
        chart.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=FONT, color="#4a5058")
        height += 0.2 * len(lines) + 0.1
    chart.set_size_inches(width, height)
