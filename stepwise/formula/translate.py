"""Turns one R or patsy expression into Python, with placeholders where the columns were.

Column names never reach the compiler, so no name can run as code.
"""

import ast
from functools import reduce
from typing import Any

from stepwise.errors import StepwiseError
from stepwise.formula.expression import Column, Expression, Source
from stepwise.formula.functions import CONTRASTS, R_SPELLINGS, built_in
from stepwise.formula.names import Names
from stepwise.formula.tokens import Token, tokenize, unquote

# `and`, `or` and `not` bind as loosely as R's operators do; `_Rewrite` makes them elementwise.
_OPERATORS = {"^": "**", "%%": "%", "%/%": "//", "%in%": "in", "!": "not"}
_OPERATORS |= {"&": "and", "&&": "and", "|": "or", "||": "or"}
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def translate(text: str, names: Names) -> Source:
    """The column or expression that `text` denotes."""
    tokens = tokenize(text)
    if len(tokens) == 1 and tokens[0].kind == "quoted":
        return Column(names.require(unquote(text.strip())))
    if (name := names.vector(text)) is not None and not _is_call(tokens):
        return Column(name)
    is_attribute = len(tokens) == 1 and ".dt." in text
    if not is_attribute and all(token.kind in ("name", "number") for token in tokens):
        raise names.unknown(text)
    columns: list[str] = []
    try:
        tree = ast.parse(" ".join(_python_words(tokens, names, columns)), mode="eval")
    except SyntaxError as error:
        raise StepwiseError(
            f"Cannot read {text!r} in the formula. Name columns without the frame, and put "
            "names with spaces or symbols between backticks."
        ) from error
    if isinstance(tree.body, ast.Name) and columns:
        return Column(columns[0])
    namespace = _resolve(tree, names)
    code = ast.unparse(ast.fix_missing_locations(_Rewrite().visit(tree)))
    return Expression(text, code, tuple(columns), namespace)


def _is_call(tokens: list[Token]) -> bool:
    """Whether the text is `log(x)`, which stays a call even beside a column of that name."""
    return len(tokens) > 1 and tokens[0].end == tokens[1].start and tokens[1].text == "("


def _python_words(tokens: list[Token], names: Names, columns: list[str]) -> list[str]:
    def placeholder(column: str) -> str:
        if column not in columns:
            columns.append(column)
        return f"_c{columns.index(column)}"

    texts = ["", *(token.text for token in tokens), "", "", ""]
    words: list[str] = []
    at = 0
    while at < len(tokens):
        kind, text = tokens[at][:2]
        before, after = texts[at], texts[at + 2]
        if text == "Q" and after == "(" and texts[at + 4] == ")":
            text = placeholder(names.require(str(_literal(texts[at + 3]))))
            at += 3
        elif kind == "quoted":
            text = placeholder(names.require(unquote(text)))
        elif kind == "number":
            text = text.removesuffix("L")
        elif kind == "symbol":
            text = _OPERATORS.get(text, text)
        elif kind == "name" and not (text[0] == "." and before[-1:] in tuple(")]`'\"")):
            is_contrast = text in CONTRASTS and before in (",", "=") and "C" in texts[:at]
            column, rest = _split_name(text.rpartition("::")[2], after, is_contrast, names)
            text = R_SPELLINGS.get(rest, rest) if column is None else placeholder(column) + rest
        words.append(text)
        at += 1
    return words


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError) as error:
        raise StepwiseError(f"Q({text}) needs a column name in quotes.") from error


def _split_name(text: str, after: str, is_contrast: bool, names: Names) -> tuple[str | None, str]:
    """Split `Sepal.Length.mean` into the longest column that starts it and the attributes."""
    parts = text.split(".")
    is_numpy = parts[0] in ("np", "pd") and hasattr(built_in(parts[0]), "".join(parts[1:2]))
    if after == "=" or is_contrast or (after == "(" and (is_numpy or text in R_SPELLINGS)):
        return None, text
    for end in range(len(parts) - (after == "("), 0, -1):
        head = ".".join(parts[:end])
        if (column := names.vector(head)) is not None:
            return column, text[len(head) :]
    if len(parts) > 1 and after != "(":
        try:
            names.lookup(parts[0], called=False)
        except StepwiseError:
            raise names.unknown(text) from None
    return None, text


def _resolve(tree: ast.AST, names: Names) -> dict[str, Any]:
    """The objects that the expression's free names stand for."""
    nodes = list(ast.walk(tree))
    called = {n.func.id for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)}
    mentions = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in mentions if isinstance(node.ctx, ast.Store)}
    free = {node.id for node in mentions if not _is_placeholder(node)} - bound
    return {name: names.lookup(name, name in called) for name in sorted(free)}


def _is_placeholder(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id[:2] == "_c" and node.id[2:].isdigit()


def _uses_columns(node: ast.AST) -> bool:
    return any(map(_is_placeholder, ast.walk(node)))


def _call(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.parse(function, mode="eval").body, list(args), [])


class _Rewrite(ast.NodeTransformer):
    """Gives operators R's meaning, and numbers each call so that it can keep what it learns."""

    def __init__(self) -> None:
        self.calls = 0

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, _SCOPES) else super().visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        name = "_np.logical_and" if isinstance(node.op, ast.And) else "_np.logical_or"
        return reduce(lambda a, b: _call(name, a, b), map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _call("_np.logical_not", self.visit(node.operand))
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        left, right = (_call("_number", self.visit(side)) for side in (node.left, node.right))
        return ast.BinOp(left, node.op, right)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if isinstance(node.ops[0], ast.In):
            return _call("_np.isin", self.visit(node.left), self.visit(node.comparators[0]))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        on_data = _uses_columns(node)
        self.generic_visit(node)
        if on_data:
            self.calls += 1
            node.func = _call("_remember", ast.Constant(self.calls), node.func)
        return node
