"""Typed constants beside single-precision columns, such as Stata's: 0.3 is 0.30000001 there.

While learning, such a constant becomes whichever of its two forms puts both on the same side.
"""

import numpy as np

from stepwise.formula.coercion import as_list
from stepwise.formula.tree import Call, Literal, Node
from stepwise.formula.vectors import Constant, Vector

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


@np.errstate(over="ignore")
def forms(constant: Constant, x: Vector) -> list[Constant]:
    """The constant, and what it became in `x` if that differs, in rising order."""
    if not (isinstance(constant, float) and isinstance(x, np.ndarray)):
        return [constant]
    single = np.float32(constant)
    if float(single) == constant or float(str(single)) != constant:
        return [constant]
    known = x[~np.isnan(x)]
    is_single = (known.astype(np.float32) == known).all() and (known % 1).any()
    return sorted([constant, float(single)]) if is_single else [constant]


def comparison(operator: str, nodes: tuple[Node, ...], x: Vector, y: Vector) -> Node:
    plain, (column, constant) = Call(operator, nodes), nodes
    if isinstance(column, Literal):
        operator, column, constant, x = _MIRRORED[operator], constant, column, y
    if not isinstance(constant, Literal) or len(both := forms(constant.value, x)) == 1:
        return plain
    low, high = (Literal(value) for value in both)
    if operator in ("==", "!="):
        equal = Call("&", (Call(">=", (column, low)), Call("<=", (column, high))))
        return equal if operator == "==" else Call("!", (equal,))
    return Call(operator, (column, high if operator in ("<=", ">") else low))


def membership(nodes: tuple[Node, ...], x: Vector, table: Constant) -> Node:
    both = [form for value in as_list(table) for form in forms(value, x)]
    return Call.of("%in%", *nodes, table=table if len(both) == len(as_list(table)) else both)


def breaks(edges: list[float], x: Vector, include_lowest: bool, right: bool) -> list[float]:
    """Each closed end takes in both forms."""
    outer = (0 if right else len(edges) - 1) if include_lowest else None
    return [forms(edge, x)[-(right != (at == outer))] for at, edge in enumerate(edges)]
