"""A learned expression in SQL. Where a function has no value, SQL gives NULL and no error."""

from collections.abc import Mapping
from functools import reduce
from itertools import islice

import numpy as np
from sqlglot import exp

from stepwise.export import sql_bases, sql_factors
from stepwise.export import sql_syntax as q
from stepwise.export.expressions import of_linear_predictors
from stepwise.export.sql_syntax import Inexpressible, Sql
from stepwise.export.sql_values import NULL, Matrix, Value, choice
from stepwise.formula.coercion import from_constant, to_constant
from stepwise.formula.functions import FUNCTIONS
from stepwise.formula.tree import Call, Literal, Node, Python, Step, Variable, spell
from stepwise.formula.vectors import Constant


def _normal_distribution(step: float = 0.75) -> str:
    """Few databases have erf. This is the midpoint rule for its integral over exp(-t²/2)/(t² + x²),
    with the term that the poles add, and errs by under 1e-15."""
    nodes = (np.arange(11) + 0.5) * step
    weights = step / np.pi * np.exp(-(nodes**2) / 2)
    terms = (f"{w:.17g} / (x^2 + {t * t:.17g})" for w, t in zip(weights, nodes, strict=True))
    return f"plogis({2 * np.pi / step!r} * x) - x * exp(-x^2 / 2) * ({' + '.join(terms)})"


# Those that SQL lacks, in terms of others.
_DEFINITIONS = {
    "log2": "log(x) / 0.6931471805599453",
    "log10": "log(x) / 2.302585092994046",
    "log1p": "log(1 + x)",
    "expm1": "exp(x) - 1",
    "sinh": "(exp(x) - exp(-x)) / 2",
    "cosh": "(exp(x) + exp(-x)) / 2",
    "tanh": "1 - 2 / (exp(2 * x) + 1)",
    "asinh": "sign(x) * log(abs(x) + sqrt(x^2 + 1))",
    "acosh": "log(x + sqrt(x - 1) * sqrt(x + 1))",
    "atanh": "log((1 + x) / (1 - x)) / 2",
    "pnorm": _normal_distribution(),
    "plogis": "1 / (1 + exp(-x))",
    "qlogis": "log(x / (1 - x))",
    "trunc": "sign(x) * floor(abs(x))",
    "as.integer": "trunc(as.numeric(x))",
    "is.finite": "!is.na(x)",
    "%/%": "floor(x / y)",
    "%%": "x - y * floor(x / y)",
    "round": "floor(x + 0.5) - (x - 2 * floor(x / 2) == 0.5)",
}
_FUNCTIONS = {"abs": exp.Abs, "sign": exp.Sign, "floor": exp.Floor, "ceiling": exp.Ceil}
_FUNCTIONS |= {"sin": exp.Sin, "cos": exp.Cos, "tan": exp.Tan, "atan": exp.Atan}
_DOMAINS = {"log": (exp.Ln, "x > 0"), "sqrt": (exp.Sqrt, "x >= 0")}
_DOMAINS |= {"asin": (exp.Asin, "abs(x) <= 1"), "acos": (exp.Acos, "abs(x) <= 1")}
# By name and number of arguments: the sign of the value, where that is infinite.
_POLES = {(name, 1): "ifelse(x == 0, -1, NA)" for name in ("log", "log2", "log10")}
_POLES[("log", 2)] = "ifelse(x == 0, sign(1 - y), NA)"
_POLES[("log1p", 1)] = "ifelse(x == -1, -1, NA)"
_POLES[("qlogis", 1)] = "ifelse(x == 0 | x == 1, 2 * x - 1, NA)"
_POLES[("/", 2)] = "ifelse(y == 0 & x != 0, sign(x), NA)"
_COMPARISONS = {"<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE, "==": exp.EQ, "!=": exp.NEQ}
_DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M"}
_NUMERAL = r"^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$"
MAX_NODES = 50_000


class Translator:
    """`is_users` is false for our own formulas, such as a link or a definition above."""

    def __init__(self, dialect: str, values: Mapping[str, Value], is_users: bool = True) -> None:
        self.dialect, self.values, self.is_users = dialect, values, is_users

    def formula(self, text: str, **values: Value) -> Value:
        tree = of_linear_predictors(text, list(values)).learned
        return Translator(self.dialect, values, is_users=False).one(tree)

    def one(self, node: Node) -> Value:
        value = self.translate(node)
        if isinstance(value, Matrix) and value.width > 1:
            raise Inexpressible("a function of several columns at once")
        return Value(value.columns[0]) if isinstance(value, Matrix) else value

    def translate(self, node: Node) -> Value | Matrix:
        match node:
            case Literal(value):
                return Value.of_constant(value)
            case Variable(name):
                return self.values[name]
            case Call("I" | "na.pass", (x,)):
                return self.translate(x)
            case Call(name) if name in sql_bases.NAMES:
                return sql_bases.matrix(node, self.translate)
            case Call():
                args = self._operands(node)
                value = self._call(node, args, node.constants)
                if not self.is_users:
                    return value
                # SQL has no names for parts, so each level of nesting can repeat its operands.
                if next(islice(value.sql.walk(), MAX_NODES, None), None):
                    raise Inexpressible("an expression that is nested so deeply")
                return self._with_poles(node, args, value)
            case Python(Variable(name), (Step(".", "dt"), Step(".", part))) if part in _DATE_PARTS:
                return self._date_part(name, part)
            case Python(root, (Step(".", "dt"), Step(".", "days"))):
                return Value(exp.Floor(this=self.one(root).number))
        raise Inexpressible(f"{spell(node, str)}, which Python computes")

    def _operands(self, call: Call) -> list[Value]:
        by_row = {at: self.one(x) for at, x in enumerate(call.args) if not isinstance(x, Literal)}
        first = next(iter(by_row.values()), NULL)
        infinite = {np.inf: 1e308, -np.inf: -1e308}
        return [
            first.beside(infinite.get(x.value, x.value) if isinstance(x.value, float) else x.value)
            if isinstance(x, Literal)
            else by_row[at]
            for at, x in enumerate(call.args)
        ]

    def _with_poles(self, call: Call, args: list[Value], value: Value) -> Value:
        """SQL has no infinity, yet `pmin(a / b, 5)` and `log(x) > 0` have values at zero."""
        varying = [
            arg for arg, x in zip(args, call.args, strict=True) if not isinstance(x, Literal)
        ]
        poles = []
        if len(varying) == 1 and (sign := varying[0].pole) is not None:
            ends = np.array([np.inf, -np.inf])
            operands = [
                from_constant(x.value) if isinstance(x, Literal) else ends for x in call.args
            ]
            with np.errstate(all="ignore"):
                limits = to_constant(FUNCTIONS[call.function].compute(*operands, **call.constants))  # type: ignore[misc]
            sides = [
                (q.binary(exp.EQ, sign, q.number(s)), x)
                for s, x in zip((1, -1), limits, strict=True)
            ]
            poles = [(side, q.number(np.sign(x))) for side, x in sides if x in (np.inf, -np.inf)]
            finite = [
                (side, Value.of_constant(x)) for side, x in sides if x not in (np.inf, -np.inf)
            ]
            value = choice(finite, value) if finite else value
        own = None
        is_rescaled = call.function == "/" and isinstance(call.args[1], Literal)
        if (text := _POLES.get((call.function, len(args)))) and not is_rescaled:
            own = self.formula(text, **dict(zip("xy", args, strict=False))).sql
        return value._replace(pole=q.case(poles, own) if poles else own)

    def _call(self, call: Call, args: list[Value], given: dict[str, Constant]) -> Value:
        name, x = call.function, args[0]
        if name in _COMPARISONS:
            return Value(self._compare(call, *args), "logical")
        match name, args:
            case "&" | "|", _:
                kind = exp.And if name == "&" else exp.Or
                return Value(q.chain(kind, [arg.condition for arg in args]), "logical")
            case "!", _:
                return Value(q.negated(x.condition), "logical")
            case "is.na", _:
                return Value(x.is_null, "logical")
            case "as.logical", _ if x.kind != "text":
                return Value(x.condition, "logical")
            case "as.character", _:
                return Value(x.text, "text")
            case "as.numeric" | "float", _:
                return Value(self._read_number(x.sql) if x.kind == "text" else x.number)
            case "as.Date", _ if x.kind in ("date", "number"):
                return x._replace(kind="date")
            case "ifelse", (test, yes, no):
                return choice([(test.condition, yes), (q.negated(test.condition), no)])
            case "coalesce", _:
                return choice([(q.negated(arg.is_null), arg) for arg in args[:-1]], args[-1])
            case "pmin" | "pmax", _:
                wins = exp.LTE if name == "pmin" else exp.GTE
                return reduce(lambda a, b: _extreme(wins, a, b, given.get("na_rm")), args)
            case "match", _:
                return sql_factors.match(x, given["table"])
            case "%in%", _:
                return Value(q.negated(sql_factors.match(x, given["table"]).is_null), "logical")
            case "factor", _:
                return sql_factors.factor(x, **given)
            case "cut", _:
                return sql_factors.cut(x, **given)
            case "interaction", _:
                joint = q.string(given.get("sep", "."))
                parts = [part for arg in args for part in (joint, arg.text)][1:]
                return Value(q.chain(exp.DPipe, parts), "text")
        return self._arithmetic(call, args, given)

    def _arithmetic(self, call: Call, args: list[Value], given: dict[str, Constant]) -> Value:
        name, x = call.function, args[0]
        match name, args:
            case "+" | "*", _:
                kind = exp.Add if name == "+" else exp.Mul
                return Value(q.chain(kind, [arg.number for arg in args]))
            case "-", (_,):
                return Value(exp.Neg(this=q.operand(x.number)))
            case "-", (_, y):
                return Value(q.binary(exp.Sub, x.number, y.number))
            case "/", (_, y):
                return Value(q.divide(x.number, y.number))
            case "^", (_, y):
                return self._power(x, y, getattr(call.args[1], "value", None))
            case "log", (_, y):
                return self.formula("log(x) / log(y)", x=x, y=y)
            case "round", _ if digits := given.get("digits"):
                return self.formula(_rounding(10.0**digits), x=x)
            case "exp", _:
                # These two give infinity and zero. Others raise an error, even for an underflow.
                if self.dialect not in ("sqlite", "duckdb"):
                    low, high = q.number(-300), q.number(300)
                    ends = [
                        (q.binary(exp.LT, x.number, low), low),
                        (q.binary(exp.GT, x.number, high), high),
                    ]
                    x = Value(q.case(ends, x.number))
                return Value(exp.Exp(this=x.number))
        if name in _DEFINITIONS:
            return self.formula(_DEFINITIONS[name], **dict(zip("xy", args, strict=False)))
        if name in _DOMAINS:
            function, domain = _DOMAINS[name]
            inside = q.case([(self.formula(domain, x=x).sql, x.number)])
            return Value(function(this=inside))
        if name in _FUNCTIONS:
            return Value(_FUNCTIONS[name](this=x.number))
        raise Inexpressible(f"{name}()")

    def _power(self, x: Value, y: Value, exponent: Constant) -> Value:
        power = exp.Pow(this=x.number, expression=y.number)
        if isinstance(exponent, int | float) and exponent >= 0 and exponent % 1 == 0:
            return Value(power if exponent else q.number(1))
        has_value = "x > 0 | x == 0 & y >= 0 | x < 0 & y == floor(y)"
        is_one = self.formula("x == 1 | y == 0", x=x, y=y).sql  # even where the other is missing
        return Value(
            q.case([(is_one, q.number(1)), (self.formula(has_value, x=x, y=y).sql, power)])
        )

    def _compare(self, call: Call, x: Value, y: Value) -> Sql:
        kind = _COMPARISONS[call.function]
        if "text" not in (x.kind, y.kind):
            return q.binary(kind, x.number, y.number)
        if kind not in (exp.EQ, exp.NEQ):
            raise Inexpressible(f"{call.function} on text, which each database sorts its own way")
        for value, other in ((x, call.args[1]), (y, call.args[0])):
            if value.kind == "text" and isinstance(other, Literal) and isinstance(other.value, str):
                found = exp.In(this=q.operand(value.sql), expressions=value.keys(other.value))
                return found if kind is exp.EQ else q.negated(found)
        return q.binary(kind, x.text, y.text)

    def _read_number(self, text: Sql) -> Sql:
        """SQLite would read junk as 0, and PostgreSQL would raise an error."""
        if self.dialect == "sqlite":
            digit, junk = (
                q.binary(exp.Glob, text, q.string(p)) for p in ("*[0-9]*", "*[^0-9.eE+-]*")
            )
            is_numeral = q.binary(exp.And, digit, q.negated(junk))
        else:
            is_numeral = exp.RegexpLike(this=text, expression=q.string(_NUMERAL))
        return q.case([(is_numeral, q.cast(text, "DOUBLE"))])

    def _date_part(self, name: str, part: str) -> Value:
        if self.values[name].zone:
            raise Inexpressible(f".dt.{part} in a time zone")
        if self.dialect == "sqlite":
            field = exp.Anonymous(
                this="STRFTIME", expressions=[q.string(_DATE_PARTS[part]), q.column(name)]
            )
            return Value(q.cast(field, "DOUBLE"))
        return Value(
            q.cast(exp.Extract(this=exp.var(part.upper()), expression=q.column(name)), "DOUBLE")
        )


def _rounding(scale: float) -> str:
    """As `operators.round_to`. SQL's own ROUND would take 0.15 to 0.2."""
    whole = f"floor(abs(x) * {scale!r})"
    down, up = f"{whole} / {scale!r}", f"ceiling(abs(x) * {scale!r}) / {scale!r}"
    lead = f"(abs(x) - {down}) - ({up} - abs(x))"
    return f"sign(x) * ifelse({lead} < 0 | {lead} == 0 & {whole} %% 2 == 0, {down}, {up})"


def _extreme(kind: type[Sql], a: Value, b: Value, skips_gaps: Constant) -> Value:
    """LEAST and GREATEST skip a NULL in some databases, and not in others."""
    wins = q.binary(kind, a.number, b.number)
    otherwise = exp.Coalesce(this=a.number, expressions=[b.number])
    branches = [(wins, a.number), (q.negated(wins), b.number)]
    return Value(q.case(branches, otherwise if skips_gaps else None))
