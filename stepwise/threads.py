"""Keeps BLAS to one thread for a pass over narrow blocks of rows.

Such a block fits in one core's cache. A second thread gains nothing on it, and where the cores
share no cache, moving the block between them can double the time.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_LIMITING = threading.Lock()  # the limit is the whole process's, so only one caller may restore it


def needs_one_thread(n_rows: int, n_columns: int) -> bool:
    """On less data BLAS uses one anyway."""
    return n_columns <= 128 and n_rows * n_columns >= 200_000


@contextmanager
def one_thread() -> Iterator[None]:
    if not _LIMITING.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _LIMITING.release()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
