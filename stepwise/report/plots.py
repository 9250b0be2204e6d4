"""The plots. Each is a `Plot`: a size that suits its content, and a function that draws it.

Terms run down the side, one to a line, which stays readable with many terms or long names.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stepwise.errors import StepwiseError
from stepwise.families.distributions import Binomial
from stepwise.report import wording
from stepwise.report.document import printable
from stepwise.results import discrimination
from stepwise.results.comparison import Contrast
from stepwise.results.effects import effect_name, round_amounts
from stepwise.results.lasso import LassoFit
from stepwise.results.selection import Selection
from stepwise.results.validation import Stability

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


def criterion_path(result: Selection) -> Plot:
    path, search, chosen = result.path, result.outcome.search, result.outcome.chosen
    name = result.options.criterion
    column, label = name, search.criterion.label
    if name == "pvalue":  # not a property of a model, so show the fit
        column, label = "r2", wording.r2_name(result.rows)
    signs = path["action"].map({"start": "start", "add": "+ ", "remove": "− "})

    def draw(ax: Any) -> None:
        values, steps = path[column].to_numpy(), path["step"].to_numpy()
        errors = path["cv_se"] if name == "cv" else None
        ax.errorbar(values, steps, xerr=errors, fmt="o-", color=BLUE, ms=4, ecolor=GREY)
        ax.plot(values[chosen], chosen, "o", color=ORANGE, ms=10, zorder=3)
        side = 1 if values[chosen] <= np.nanmean(ax.get_xlim()) else -1
        placing = {
            "textcoords": "offset points",
            "va": "center",
            "ha": "left" if side > 0 else "right",
        }
        ax.annotate("selected", (values[chosen], chosen), (10 * side, 0), color=ORANGE, **placing)
        _lines(ax, (signs + path["term"]).tolist())
        better = "lower" if column == name and search.criterion.sign > 0 else "higher"
        ax.set_xlabel(f"{label} ({better} is better)")

    return Plot(draw, _height(len(path)))


def coefficient_path(result: Selection) -> Plot:
    def draw(ax: Any) -> None:
        _curves(ax, result.coefficient_path(), result.outcome.chosen)
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.set_xlabel("Step")

    return Plot(draw, 4.5)


def effects(result: Selection, per: Any = None) -> Plot:
    per = round_amounts(result.final) if per is None else per
    table, name = result.effect_table(per), effect_name(result.design.family)
    table, is_ratio = table[table[name].notna()], name != "coefficient"
    label = name.replace("_", " ").capitalize()
    bounds = table[[name, "conf_low", "conf_high"]].to_numpy(float)

    def draw(ax: Any) -> None:
        estimate, low, high = np.clip(bounds, 1e-6, 1e6).T if is_ratio else bounds.T
        ax.axvline(float(is_ratio), color=GREY, lw=1)
        ax.hlines(range(len(table)), low, high, color=BLUE)
        ax.plot(estimate, range(len(table)), "s", color=BLUE, ms=4)
        _lines(ax, table.index.tolist())
        ax.set_xlabel(f"{label}, with 95% interval")
        if is_ratio:
            # Separation sends an interval off the page; the others set the scale.
            tame = bounds[(low > 1e-6) & (high < 1e6)]
            _ratio_scale(ax, tame.min(initial=0.95), tame.max(initial=1.05))

    return Plot(draw, _height(len(table)))


def diagnostics(result: Selection) -> Plot:
    is_binomial = isinstance(result.design.family, Binomial)
    halves = (calibration(result), roc(result)) if is_binomial else (residuals(result), qq(result))

    def draw(left: Any, right: Any) -> None:
        halves[0].draw(left)
        halves[1].draw(right)

    return Plot(draw, 3.7, panels=2)


def residuals(result: Selection) -> Plot:
    fitted, standardised = result.final.residuals()

    def draw(ax: Any) -> None:
        ax.axhline(0, color=GREY, lw=1)
        shown = np.argsort(standardised)[_spread(len(fitted))]
        _points(ax, fitted[shown], standardised[shown])
        ax.set(xlabel="Fitted value", ylabel="Standardised residual", title="Residuals")

    return Plot(draw)


def qq(result: Selection) -> Plot:
    from scipy.special import ndtri

    ordered = np.sort(result.final.residuals()[1])

    def draw(ax: Any) -> None:
        shown = _spread(len(ordered))
        ax.axline((0, 0), slope=1, color=GREY, lw=1)
        _points(ax, ndtri((shown + 0.5) / len(ordered)), ordered[shown])
        ax.set(xlabel="Normal quantile", ylabel="Standardised residual", title="Normal Q-Q")

    return Plot(draw)


def calibration(result: Selection) -> Plot:
    chances, successes, failures = _outcomes(result)
    sizes = successes + failures
    tenths = ((sizes.cumsum() - sizes / 2) / sizes.sum() * 10).astype(int)
    totals = (
        pd.DataFrame({"n": sizes, "seen": successes, "due": chances * sizes}).groupby(tenths).sum()
    )
    seen, due = totals["seen"] / totals["n"], totals["due"] / totals["n"]

    def draw(ax: Any) -> None:
        ax.axline((0, 0), slope=1, color=GREY, lw=1)
        errors = 1.96 * np.sqrt(due * (1 - due) / totals["n"])
        below, above = np.minimum(errors, seen), np.minimum(errors, 1 - seen)
        ax.errorbar(due, seen, [below, above], fmt="o", color=BLUE, ms=4, lw=1)
        ax.set(
            xlabel="Predicted probability", ylabel="Observed share", title="Calibration by tenths"
        )

    return Plot(draw)


def roc(result: Selection) -> Plot:
    _, successes, failures = _outcomes(result)
    rates = [np.r_[0, each[::-1].cumsum()] / each.sum() for each in (failures, successes)]

    def draw(ax: Any) -> None:
        ax.axline((0, 0), slope=1, color=GREY, lw=1)
        ax.plot(*rates, color=BLUE)
        ax.set(xlabel="False positive rate", ylabel="True positive rate")
        ax.set_title(f"ROC (AUC {result.auc:.3f})")

    return Plot(draw)


def lasso_path(result: LassoFit) -> Plot:
    def draw(ax: Any) -> None:
        _curves(ax, result.coefficient_path(), result.penalty)
        _penalty_scale(ax)

    return Plot(draw, 4.5)


def lasso_cv(result: LassoFit) -> Plot:
    path = result.path

    def draw(ax: Any) -> None:
        penalties, scores, errors = path["penalty"], path["cv"], path["cv_se"]
        ax.fill_between(penalties, scores - errors, scores + errors, color=BLUE, alpha=0.2, lw=0)
        ax.plot(penalties, scores, color=BLUE, label="mean ± 1 standard error")
        ax.axvline(
            result.penalty, color=ORANGE, ls="--", label=f"selected: {len(result.terms)} terms"
        )
        ax.set_ylabel("CV score (higher is better)")
        ax.legend(frameon=False, loc="lower right")
        _penalty_scale(ax)

    return Plot(draw)


def held_out_error(result: Contrast) -> Plot:
    table, loss = result.table, result.loss

    def draw(ax: Any) -> None:
        ax.errorbar(
            table[loss],
            range(len(table)),
            xerr=table.get(f"{loss}_se"),
            fmt="o",
            color=BLUE,
            capsize=3,
        )
        _lines(ax, [f"{name} ({n_terms} terms)" for name, n_terms in table["n_terms"].items()])
        spread = "" if result.has_test else ", ± 1 standard error"
        ax.set_xlabel(f"Held-out mean {'squared error' if loss == 'mse' else 'deviance'}{spread}")

    return Plot(draw, _height(len(table)))


def frequencies(result: Stability) -> Plot:
    table = result.table[(result.table["frequency"] > 0) | result.table["selected"]].head(MAX_LINES)

    def draw(ax: Any) -> None:
        for selected, colour, label in ((True, BLUE, "in the model"), (False, GREY, "not in it")):
            if (which := (table["selected"] == selected).to_numpy()).any():
                ax.barh(
                    np.flatnonzero(which),
                    100 * table["frequency"][which],
                    color=colour,
                    label=label,
                )
        _lines(ax, table.index.tolist())
        ax.set(xlim=(0, 100), xlabel=f"Chosen in % of {len(result.resamples)} resamples")
        if len(table):
            ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)

    return Plot(draw, _height(len(table)) + 0.3)


def _outcomes(result: Selection) -> Any:
    if not isinstance(result.design.family, Binomial):
        raise StepwiseError("Calibration and ROC plots need a binomial model.")
    return discrimination.outcomes_by_prediction(result.final)


def _height(n_lines: int) -> float:
    return 1.3 + min(n_lines, MAX_LINES) * (0.24 if n_lines <= 30 else 0.17)


def _short(name: str) -> str:
    name, half = printable(name), MAX_NAME // 2
    return name if len(name) <= MAX_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _lines(ax: Any, names: Sequence[str]) -> None:
    """One labelled line for each name, from the top down."""
    at = range(0, len(names), -(-len(names) // MAX_LINES) or 1)
    size = 10 if len(names) <= 30 else 8
    ax.set_yticks(at, [_short(names[line]) for line in at], parse_math=False, fontsize=size)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.grid(axis="y", color=GREY, alpha=0.25, lw=0.6)
    ax.set_axisbelow(True)


def _curves(ax: Any, table: pd.DataFrame, chosen: float) -> None:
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


def _penalty_scale(ax: Any) -> None:
    ax.set(xscale="log", xlabel="Penalty")
    ax.invert_xaxis()


def _ratio_scale(ax: Any, low: float, high: float) -> None:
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


def _spread(n_rows: int) -> Any:
    """Ranks to draw from many sorted rows: evenly spaced, and all of both tails."""
    tail = np.arange(min(n_rows, 100))
    even = np.linspace(0, n_rows - 1, min(n_rows, MAX_POINTS)).astype(int)
    return np.unique(np.r_[tail, even, n_rows - 1 - tail])


def _points(ax: Any, x: Any, y: Any) -> None:
    is_crowded = len(x) > 300
    ax.scatter(x, y, s=7 if is_crowded else 18, color=BLUE, alpha=0.4 if is_crowded else 0.8, lw=0)
