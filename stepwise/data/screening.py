"""Spots the columns that `.` should skip, and text that was meant to be something else."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from stepwise.data.values import Coded, Values, gaps
from stepwise.errors import StepwiseError
from stepwise.phrases import listing

MANY_LEVELS = 12  # months may be written as digits; anything more varied is suspect
UNIQUE_SHARE = 0.9  # of distinct values, in an identifier
EMPTY = "it is empty"
CONSTANT = "it is constant"

_SAVED_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|row\.?names|\.\.\.1|__index_level_\d+__")
_NUMBER = re.compile(
    r"[<>~(=']?\s?[-+−]?\s?([A-Z]{0,2}[$€£¥₹]|[A-Z]{3}\s)?\s?[-+−]?(\d[\d\s.,'’]*|[.,]\d+)"
    r"([eE][-+]?\d+)?(\s?[%$€£¥₹kKM]|\s[^\d\s]{1,4}[²³23]?|[+*]|[.,]-|\s?±\s?[\d.,]+)?\)?"
)
# A number, but not the power that ends a unit such as "kg/m2".
_DIGITS = re.compile(r"(?!(?<=[mt^])[23]$)(?:^[-+−])?\d+(?:[.,’ \u00a0]\d+)*")
_FRACTION = re.compile(r"\d[.,]\d+$")
_LONGEST_AMOUNT, _MAX_UNITS = 40, 4
# These match a text's shape, in which each number is `#`.
_CURRENCY = (
    r"(?:(?i:rs|rp|rm|kr|kč|zł|fr|sfr|ksh|tk|ca|approx|about|usd|eur|gbp|inr|chf|jpy|cny|rmb|cad|aud)"
    r"\.?|[A-Z]{0,2}[$¢-¥₠-⃀฿]|[<>≤≥~≈]=?)"
)
# After a number, "B" is a seat and "th" a rank. Other letters and signs are a unit.
_UNIT = r"(?:\s?(?!(?:st|nd|rd|th|[ABD-JN-UX-Z])$)(?:[^\W\d_]|[%‰°'\"′″/$¢-¥₠-⃀(])[^#_@]*)"
_WITH_UNIT = re.compile(
    rf"{_CURRENCY}\s?#(?:{_UNIT}|[.,]-)?|#{_UNIT}"
    r"|#\s?[a-z'′]{1,7}\s?#\s?[a-z\"″']{0,7}|#[^#]+/#\s?[a-zA-Z]+"
)
_WORD_FIRST = re.compile(r"[^\W\d_]{1,6}\.?\s?#")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{1,4}([-/.])\d{1,2}\2\d{1,4}|\d{4}-(0\d|1[012])"
    rf"|\d{{4}}[-\s]?({_MONTH}|[QW]\d\d?)"
    rf"|\d{{1,2}}[-\s]{_MONTH}[-\s,]+\d{{2,4}}|{_MONTH}[-\s](\d{{1,2}},?\s)?\d{{2,4}})([T\s].*)?"
    r"|\d{1,2}:\d\d(:\d\d)?",
    re.IGNORECASE,
)


def useless(name: str, values: Values, gaps_inform: bool) -> str | None:
    """Why `.` leaves this column out, if it does."""
    if isinstance(values, Coded):
        distinct, filled = len(values.present()), int((values.codes >= 0).sum())
        is_text = distinct > 2 and isinstance(values.levels[0], str)
        is_unique = is_text and distinct >= UNIQUE_SHARE * filled
        if is_unique and (_SAVED_INDEX.fullmatch(name) or not _mistyped(values)):
            return "it is an identifier, with nearly all values distinct"
    else:
        if _is_row_index(name, values):
            return "it is a saved row index"
        if abs(values.item(0) - values.item(-1)) > 0:
            return None
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        distinct = 0 if np.isnan(low) else 1 + int(low < high)
    if distinct == 1 and gaps(values) is not None:
        return None if gaps_inform else f"{CONSTANT} where it is not missing"
    return {0: EMPTY, 1: CONSTANT}.get(distinct)


def refuse_mistyped(name: str, values: Coded) -> None:
    """Stop numbers or dates that were saved as text from becoming hundreds of dummies."""
    kind = _mistyped(values)
    if kind is None:
        return
    levels = [values.levels[code] for code in values.present()]
    usual = set((_dates if kind == "dates" else _numbers)(levels))
    odd = [level for level in levels if level not in usual][:3]
    samples = ", ".join(map(repr, [*[v for v in levels if v not in odd][:3], *odd]))
    cure = (
        f"pd.to_datetime(df[{name!r}], format=...)"
        if kind == "dates"
        else f"pd.to_numeric(df[{name!r}], errors='coerce') after removing any units and "
        "separators, or read the file with na_values=, decimal= or thousands="
    )
    raise StepwiseError(
        f"Column {name!r} is text with {len(levels):,} distinct values that look like {kind}: "
        f"{samples}. Convert it with {cure}. If they are labels, use astype('category') or C()."
    )


def level_notes(name: str, levels: Sequence[Hashable], declared: bool) -> list[str]:
    """On a lone level, levels that differ only in case, and numbers that became a factor."""
    if len(levels) == 1:
        return [f"{name} is {levels[0]!r} in every row used, so it tells no rows apart."]
    words = [level for level in levels if isinstance(level, str)]
    notes, spellings = [], defaultdict(list)
    for word in words:
        spellings[word.casefold()].append(word)
    if len(spellings) < len(words):
        twins = (" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1)
        notes.append(
            f"Levels of {name} differ only in case, and count as distinct: {listing(twins, 3)}."
        )
    if not declared and 3 <= len(words) <= MANY_LEVELS + 1 and _mostly(_numbers(words), words):
        notes.append(
            f"{name} is text ({listing(map(repr, words), 12)}), so it is a factor. "
            "If it holds amounts, convert it with pd.to_numeric."
        )
    if words and len(levels) - len(words) > MANY_LEVELS:  # as from Stata's or SPSS's value labels
        notes.append(
            f"{name} has numbers beside the labels {listing(map(repr, words), 3)}, so it is a "
            "factor. If it holds amounts, convert it with pd.to_numeric(..., errors='coerce')."
        )
    return notes


def _numbers(texts: list[str]) -> list[str]:
    """The texts that are amounts: plain numbers, or numbers that share a few units."""
    found, by_shape = [], defaultdict(list)
    for text in texts:
        if _NUMBER.fullmatch(text):
            found.append(text)
        elif len(text) <= _LONGEST_AMOUNT:
            by_shape[_DIGITS.sub("#", text)].append(text)
    for shape, members in sorted(by_shape.items(), key=lambda item: -len(item[1]))[:_MAX_UNITS]:
        # After an unknown word, whole numbers are labels ("site 12"), but fractions are not.
        has_fractions = _WORD_FIRST.fullmatch(shape) and _mostly(
            list(filter(_FRACTION.search, members)), members
        )
        if _WITH_UNIT.fullmatch(shape) or has_fractions:
            found += members
    return found


def _dates(texts: list[str]) -> list[str]:
    return list(filter(_DATE.fullmatch, texts))


def _mostly(some: list[str], texts: list[str]) -> bool:
    return len(some) > 0.6 * len(texts)


def _mistyped(values: Coded) -> str | None:
    if values.declared or not values.levels or not isinstance(values.levels[0], str):
        return None
    present = values.present()
    all_differ = len(present) > 2 and len(present) >= UNIQUE_SHARE * (values.codes >= 0).sum()
    if len(present) <= MANY_LEVELS and not all_differ:
        return None
    sample = [values.levels[code] for code in present[:: len(present) // 500 + 1]]
    if all_differ and all(map(str.isdigit, sample)) and any(re.match(r"0\d", v) for v in sample):
        return None  # serial numbers such as 00417
    if _mostly(_dates(sample), sample):
        return "dates"
    return "numbers" if _mostly(_numbers(sample), sample) else None


def _is_row_index(name: str, values: np.ndarray) -> bool:
    is_ambiguous = name in ("index", "level_0")
    if not (is_ambiguous or _SAVED_INDEX.fullmatch(name)):
        return False
    filled = values[~np.isnan(values)]
    if not filled.size or (filled != np.round(filled)).any():
        return False
    return not is_ambiguous or np.array_equal(np.sort(filled), np.arange(filled.size))
