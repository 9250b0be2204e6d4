"""Format 1 of a saved model, as docs/saving.md describes it.

Every later release must open these files, so a field never changes its name or its meaning. A new
field needs a default, and one that an older reader could not safely ignore needs a new format.
"""

import hashlib
import json
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

FORMAT = 1

Index: TypeAlias = Annotated[int, Meta(ge=0)]
Number: TypeAlias = float | Literal["nan", "inf", "-inf"]  # JSON has no such numbers
Kind: TypeAlias = Literal["number", "logical", "text", "factor", "date", "duration"]


class Record(Struct, omit_defaults=True):
    pass


class Date(Record):
    date: str


Level: TypeAlias = bool | int | float | str | Date


class Input(Record):
    type: Kind
    labels: Kind = "text"
    levels: list[Level] | None = None
    ordered: bool = False
    zone: str | None = None
    verbatim: bool = False


class Source(Record):
    name: str
    expression: str | None = None
    inputs: dict[str, Input] = {}
    functions: list[str] = []


class Numeric(Record, tag="numeric"):
    source: Source
    width: Annotated[int, Meta(ge=1, le=100_000)] = 1
    fill: list[float] | None = None


class Coding(Record):
    names: list[str]
    indicators: list[Index] | None = None
    contrasts: list[list[float]] | None = None


class Factor(Record, tag="factor"):
    source: Source
    levels: list[Level]
    reduced: Coding
    full: Coding | None = None
    shares: list[float] | None = None
    missing_level: Index | None = None


class Part(Record):
    variable: Index
    full: bool = False


class Term(Record):
    variables: Annotated[list[Index], Meta(min_length=1)]
    products: list[list[Part]]


class Design(Record):
    intercept: bool
    variables: list[Numeric | Factor]
    terms: list[Term]


class Column(Record):
    name: str
    coefficients: list[float]
    centre: float = 0.0


class GroupFactor(Record):
    source: Source
    levels: list[Level]
    groups: list[Index]


class Grouping(Record):
    role: Literal["strata", "absorbed", "random"]
    name: str
    factors: Annotated[list[GroupFactor], Meta(min_length=1)]
    slopes: Design
    effects: list[list[Number]] | None = None
    unseen: Number = "nan"


class Relation(Record):
    column: Index
    others: list[tuple[Index, float]]
    tolerance: float
    effects: list[tuple[Index, list[Number]]] = []


class Imputation(Record):
    copies: Annotated[int, Meta(ge=2, le=10_000)]
    between: list[list[float]]


class Intervals(Record):
    columns: list[Index]
    factor: list[list[Number]]
    df: Number
    origin: list[float] | None = None
    residual_variance: float | None = None
    beyond_range: Number = "nan"
    imputation: Imputation | None = None


class Hazard(Record):
    stratum: Index
    times: list[float]
    log_cumulative_hazard: list[Number]


class Response(Record):
    name: str
    prediction: str
    levels: list[Level] | None = None
    predicts_levels: bool = False
    probabilities: list[str] = []


class Model(Record):
    response: Response
    linear_predictors: Annotated[list[str], Meta(min_length=1)]
    columns: list[Column]
    design: Design
    missing: Literal["drop", "raise", "indicator"]
    offsets: list[Source] = []
    dates: dict[str, Input] = {}
    headers: dict[str, str] = {}
    weights: str | None = None
    groupings: list[Grouping] = []
    relations: list[Relation] = []
    intervals: Intervals | None = None
    baseline: list[Hazard] | None = None


class Series(Record):
    name: str | None
    type: Literal["number", "integer", "logical", "text"]
    values: list[bool | int | float | str | None]


class Table(Record):
    columns: list[Series]
    index: Series | None = None


class Heading(Record, tag="heading"):
    text: str
    verdict: str | None = None


class Paragraph(Record, tag="paragraph"):
    text: str


class Code(Record, tag="code"):
    text: str


class Bullets(Record, tag="bullets"):
    items: list[str]


class Grid(Record, tag="table"):
    headers: list[str]
    rows: list[list[str]]
    is_text: list[bool]
    marked: Index | None = None


class Report(Record):
    title: str
    parts: list[Heading | Paragraph | Code | Bullets | Grid]
    facts: dict[str, object]


class Content(Record):
    formula: str
    terms: list[str]
    nobs: Index
    model: Model
    coefficients: Table
    path: Table
    notes: list[str]
    report: Report


def checksum(content: object) -> str:
    """Blind to spacing, to the order of keys and to 1 against 1.0, which other tools change."""
    canonical = json.dumps(json.loads(json.dumps(content), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode("ascii")).hexdigest()
