"""The passes over the rows behind a GLM's one-step estimates and their dual bound."""

import numpy as np

from stepwise.arrays import Floats, Ints, Mask, squares
from stepwise.data.blocks import Block
from stepwise.families.family import Family, Working
from stepwise.models.glm.predictor import GLMPredictor
from stepwise.models.one_step import Neighbours


def curvature(
    current: GLMPredictor,
    entering: Ints,
    blocks: list[slice],
    settled: float,
    expected: bool,
    block: Block,
) -> list:
    """The fields of `Curvature`. A score test needs the `expected` information."""
    x, z = block.x(current.columns), block.x(entering)
    eta = current.beta @ x + block.offset
    score, information, _ = live_working(current.family, block, eta, settled, expected)
    return weighted_sums(x, z, score, information, blocks)


def reach(current: GLMPredictor, steps: Neighbours, settled: float, block: Block) -> Floats:
    x = block.x(current.columns)
    eta = current.beta @ x + block.offset
    live = live_working(current.family, block, eta, settled)[2]
    moved = steps.predict(lambda columns: x if columns is steps.parameters else block.x(columns))
    return largest_share(current.family, eta, live, moved)


def derivatives(start: GLMPredictor, settled: float, block: Block) -> list:
    """The fields of `Derivatives`, with settled rows left out of the score."""
    x = block.x(start.columns)
    working = start.family.working(block.y, start.beta @ x + block.offset, block.weights)
    score, information, _ = _live(working, settled)
    score = x @ score
    x *= np.sqrt(information)
    return [working.deviance, score, x @ x.T]


def live_working(
    family: Family, block: Block, eta: Floats, settled: float, expected: bool = False
) -> tuple[Floats, Floats, Mask]:
    """Each row's score and information, and whether they are large enough to count."""
    score, information, live = _live(family.working(block.y, eta, block.weights), settled)
    return score, family.expected(eta, block.weights) if expected else information, live


def _live(working: Working, settled: float) -> tuple[Floats, Floats, Mask]:
    """Settled rows keep a trace of weight, so that a step leaves them in place where it can."""
    _, score, information = working
    live = (information >= settled) | (np.abs(score) >= settled)
    return score * live, np.where(live, information, 1e-3 * settled), live


def weighted_sums(
    x: Floats, z: Floats, score: Floats, information: Floats, blocks: list[slice]
) -> list:
    """The fields of `Curvature`, for the fit's columns and the entering ones. Overwrites both."""
    score, root = z @ score, np.sqrt(information)
    x *= root
    z *= root
    own_blocks = [z[part] @ z[part].T for part in blocks]
    return [x @ x.T, z @ x.T, score, squares(z), own_blocks]


def largest_share(family: Family, eta: Floats, live: Mask, steps: Floats) -> Floats:
    """(moves,) the largest share of its range that (moves, rows) steps make any mean use up."""
    down, up = family.reach(eta)  # type: ignore[misc]
    return np.maximum((steps * (up * live)).max(axis=1), -(steps * (down * live)).min(axis=1))
