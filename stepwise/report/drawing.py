"""The look that all the plots share.

Terms run down the side, one to a line, which stays readable with many terms or long names.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepwise.errors import StepwiseError
from stepwise.report.document import printable

BLUE, ORANGE, GREY = "#2f6db5", "#d9600f", "#9aa0a6"
MAX_LINES = 120  # labelled lines down the side
MAX_NAME = 44
MAX_CURVES = 12  # labelled coefficient curves
MAX_POINTS = 5000


class Plot(NamedTuple):
    draw: Callable[..., None]  # takes one axes for each panel
    height: float = 4.0
    panels: int = 1


def render(plot: Plot, ax: Any, new_figure: Callable[..., Any]) -> Any:
    """Draw on the given axes, or on those of a new figure, and return them."""
    if ax is None:
        figure = new_figure(figsize=(8, plot.height), layout="constrained")
        ax = figure.subplots(1, plot.panels)
    panels = np.ravel(ax)
    if len(panels) != plot.panels:
        raise StepwiseError(f"This plot needs {plot.panels} axes, not {len(panels)}.")
    plot.draw(*panels)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return ax


def height_for(n_lines: int) -> float:
    return 1.3 + min(n_lines, MAX_LINES) * (0.24 if n_lines <= 30 else 0.17)


def _short(name: str) -> str:
    name, half = printable(name), MAX_NAME // 2
    return name if len(name) <= MAX_NAME else f"{name[: half - 1]}…{name[-half:]}"


def label_lines(ax: Any, names: Sequence[str]) -> None:
    """One labelled line for each name, from the top down."""
    at = range(0, len(names), -(-len(names) // MAX_LINES) or 1)
    size = 10 if len(names) <= 30 else 8
    ax.set_yticks(at, [_short(names[line]) for line in at], parse_math=False, fontsize=size)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.grid(axis="y", color=GREY, alpha=0.25, lw=0.6)
    ax.set_axisbelow(True)


def draw_curves(ax: Any, table: pd.DataFrame, chosen: float) -> None:
    """One curve for each column. The largest at the chosen point get a colour and a name."""
    from matplotlib import colormaps

    order = np.argsort(-table.loc[chosen].abs().to_numpy(), kind="stable")
    colours = [*colormaps["tab10"].colors[:7], *colormaps["tab10"].colors[8:], "k", "navy", "gold"]  # type: ignore[attr-defined]
    ax.axhline(0, color=GREY, lw=1)
    ax.plot(table.index, table.to_numpy()[:, order[MAX_CURVES:]], color=GREY, lw=0.6, alpha=0.6)
    named = order[:MAX_CURVES]
    lines = [ax.plot(table.iloc[:, at], color=c)[0] for at, c in zip(named, colours, strict=False)]
    lines.append(ax.axvline(chosen, color="k", ls="--", lw=1))
    names = [*(_short(table.columns[at]) for at in named), "selected"]
    legend = ax.legend(
        lines,
        [" "] * len(lines),
        frameon=False,
        fontsize=8,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    for entry, name in zip(legend.get_texts(), names, strict=True):  # a legend would drop _x
        entry.set(text=name, parse_math=False)
    ax.set_ylabel("Coefficient × standard deviation")


def penalty_scale(ax: Any) -> None:
    ax.set(xscale="log", xlabel="Penalty")
    ax.invert_xaxis()


def ratio_scale(ax: Any, low: float, high: float) -> None:
    from matplotlib import ticker

    margin = (high / low) ** 0.05
    ax.set(xscale="log", xlim=(low / margin, high * margin))
    steps = (1, 2, 5) if high / low < 2000 else (1,)
    is_narrow = high / low < 6
    ax.xaxis.set_major_locator(
        ticker.MaxNLocator(7) if is_narrow else ticker.LogLocator(subs=steps)
    )
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def thinned(n_rows: int) -> Any:
    """Ranks to draw from many sorted rows: evenly spaced, and all of both tails."""
    tail = np.arange(min(n_rows, 100))
    even = np.linspace(0, n_rows - 1, min(n_rows, MAX_POINTS)).astype(int)
    return np.unique(np.r_[tail, even, n_rows - 1 - tail])


def draw_points(ax: Any, x: Any, y: Any) -> None:
    is_crowded = len(x) > 300
    ax.scatter(x, y, s=7 if is_crowded else 18, color=BLUE, alpha=0.4 if is_crowded else 0.8, lw=0)
