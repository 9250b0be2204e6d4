"""Any kind of frame as a pandas frame, and that frame's columns as arrays."""

from collections.abc import Mapping
from math import isqrt

import numpy as np
import pandas as pd

from stepwise.errors import StepwiseError
from stepwise.formula.vectors import Foreign, is_long, level_order

# Above this many rows, building a Series costs less than copying its column could.
_MANY_ROWS = 16_384
_SLICING = 250_000  # the cells that could be copied in the time that it takes to slice a frame


def is_dask(data: object) -> bool:
    return hasattr(type(data), "map_partitions")


def has_index(data: Foreign) -> bool:
    """Whether its rows have labels of their own, and not just those that pandas would add."""
    many = data.values() if isinstance(data, Mapping) else data
    parts = many if isinstance(data, Mapping | list | tuple) else [data]
    return any(isinstance(part, pd.DataFrame | pd.Series) for part in parts)


def as_frame(data: Foreign) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping) and data and not any(map(np.ndim, data.values())):
        return pd.DataFrame([data])
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise StepwiseError(f"The data must be columns of one length: {error}.") from error
    if hasattr(type(data), "get_columns"):  # Polars, whose own `to_pandas` needs pyarrow
        return pd.DataFrame({x.name: _from_polars(x) for x in data.get_columns()}, copy=False)
    if hasattr(type(data), "to_pandas") and isinstance(frame := data.to_pandas(), pd.DataFrame):
        return frame
    cure = " Call its collect() first." if hasattr(type(data), "collect") else ""
    raise StepwiseError(
        "The data must be a pandas, Polars or Dask frame, an Arrow table or a dict of arrays, "
        f"not a {type(data).__name__}.{cure}"
    )


def _from_polars(column: Foreign) -> Foreign:
    import polars as pl

    dtype = column.dtype
    if dtype == pl.Categorical:  # its codes follow the order of appearance, which nobody chose
        labels = column.cast(pl.String)
        column = labels.cast(pl.Enum(sorted(labels.drop_nulls().unique(), key=level_order)))
    if column.dtype == pl.Enum:
        codes = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, list(column.dtype.categories), dtype == pl.Enum)
    if dtype == pl.Datetime and dtype.time_zone:
        return pd.Series(column.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    if dtype.is_integer() and "128" in str(dtype):  # NumPy has none so wide
        column = column.cast(pl.Float64)
    if dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    values = column.to_numpy(writable=True)  # a copy: Polars can write to its own in place
    return pd.Series(values, dtype=object, copy=False) if values.dtype == object else values


def column_arrays(frame: pd.DataFrame) -> list[Foreign]:
    """The columns in order, as views wherever pandas has them. A run of numbers is one array.

    On wide data, a Series for each column would cost as much as the search. Only a run that pandas
    stores in several pieces is copied.
    """
    (n_rows, width), arrays = frame.shape, list[Foreign]()
    step = (isqrt(_SLICING * width // max(n_rows, 1)) if n_rows <= _MANY_ROWS else width) + 1
    dtypes = frame.dtypes.to_numpy()
    for start in range(0, width, step):
        run = frame if width <= step else frame.iloc[:, start : start + step]
        kinds = set(dtypes[start : start + step])
        if n_rows <= _MANY_ROWS and all(_is_numpy(x, "fiu") for x in kinds):
            stack = run.to_numpy().T
            if len(kinds) == 1 or not is_long(stack):  # or else whole numbers may have been rounded
                arrays.append(stack)
                continue
        arrays += [_array(x) for _, x in run.items()]
    return arrays


def outside_array(values: Foreign, index: pd.Index | None, name: str) -> Foreign:
    """A copy of values that came beside a frame, in the order of its `index` if they have one."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        is_kept = isinstance(
            values, list | pd.CategoricalIndex | pd.DatetimeIndex | pd.api.extensions.ExtensionArray
        )
        values = values if is_kept else np.asanyarray(values)
        values = pd.Series(values) if np.ndim(values) == 1 else pd.DataFrame(values)
    elif index is not None and not values.index.equals(index):
        values = _in_order(values, index, name)
    if values.ndim == 2 and values.shape[1] > 1:
        return values.to_numpy(copy=True)
    return _array(values if values.ndim == 1 else values.iloc[:, 0]).copy()


def _in_order(values: Foreign, index: pd.Index, name: str) -> Foreign:
    """Labels that are not the frame's say nothing of its order."""
    if (extra := values.index.nlevels - index.nlevels) > 0:  # as after a groupby
        values = values.droplevel(list(range(extra)))
    if extra < 0 or values.index.equals(index):
        return values
    if not (index.isin(values.index).all() and values.index.isin(index).all()):
        return values
    if not values.index.is_unique:
        raise StepwiseError(
            f"{name} has the data's row labels in another order, and they repeat, so its rows "
            "cannot be matched. Make it a column of the data."
        )
    return values.reindex(index)


def _array(series: pd.Series) -> Foreign:
    return series.to_numpy() if _is_numpy(series.dtype, "fiubO") else series.array


def _is_numpy(dtype: object, kinds: str) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in kinds
