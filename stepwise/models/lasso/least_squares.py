"""The least-squares lasso path, by scikit-learn's LARS on the reduced rows."""

import warnings

import numpy as np

from stepwise.arrays import Floats, Ints, Mask, squares
from stepwise.models.lasso.problem import Lasso, handicaps


class LeastSquaresLasso(Lasso):
    max_width = 2000

    def prepare(self, rest: Floats, coordinates: Floats, new: Ints, spreads: Floats) -> None:
        self._x = rest[new] / spreads[:, None]
        self._displaced = coordinates[new] @ self.qr.inverse / spreads[:, None]

    def first_score(self) -> Floats:
        return self._x @ self.qr.residual

    def descend(self, thresholds: Floats, is_fold: bool) -> tuple[Floats, Floats, bool]:
        from sklearn.exceptions import ConvergenceWarning

        with warnings.catch_warnings():  # the optimality conditions settle the solvers' doubts
            warnings.simplefilter("ignore", ConvergenceWarning)
            beta, converged = _exact_path(self._x, self.qr.residual, thresholds)
        points = self.origin + np.hstack([-beta @ self._displaced, beta])
        return points, squares(self.qr.residual - beta @ self._x), converged


def _exact_path(x: Floats, y: Floats, penalties: Floats) -> tuple[Floats, bool]:
    """(penalties, columns) minima of |y - b x|² / 2 + penalty |b|, for x of (columns, m).

    LARS is exact and quick however collinear the columns are. Should it lose its way,
    coordinate descent mends the points that fail the optimality conditions.
    """
    from sklearn.linear_model import lars_path, lasso_path

    handicap = 1 / handicaps(len(x))  # exact ties derail LARS
    # LARS has absolute tolerances, so put the smallest penalty at 1.
    unit = penalties[-1] / len(y)
    gram = "auto" if len(x) <= len(y) else None
    knots, _, coefficients = lars_path(
        x.T * handicap,
        y / unit,
        Gram=gram,
        alpha_min=1.0,
        method="lasso",
        max_iter=20 * min(x.shape),
    )
    place = np.interp(-penalties / penalties[-1], -knots, np.arange(len(knots)))
    before, share = place.astype(int), (place % 1)[:, None]
    ends = coefficients.T[before], coefficients.T[np.minimum(before + 1, len(knots) - 1)]
    path = unit * handicap * ((1 - share) * ends[0] + share * ends[1])
    path[np.abs(path) < 1e-12 * np.abs(path).max(initial=0)] = 0.0

    def is_off(path: Floats, slack: float) -> Mask:
        pulls = (y - path @ x) @ x.T / penalties[:, None]
        return np.where(path == 0, np.abs(pulls) - 1, np.abs(pulls - np.sign(path))).max(1) > slack

    for at in np.flatnonzero(is_off(path, 1e-4)).tolist():
        path[at] = lasso_path(
            np.asfortranarray(x.T),
            y,
            alphas=[penalties[at] / len(y)],
            precompute=False,
            coef_init=path[max(at - 1, 0)].copy(),
            tol=1e-7,
            max_iter=5000,
            check_input=False,
        )[1][:, 0]
    return path, not is_off(path, 0.05).any()
