"""Rerun the benchmarks and write their tables into docs/benchmarks.md.

python benchmarks/run.py                  everything (about a quarter of an hour)
python benchmarks/run.py races growth     only these tables
python benchmarks/run.py --job logistic   only the races with this in their name; not saved
"""

import argparse
import os
import platform
import re
import subprocess
import warnings
from importlib.metadata import version
from pathlib import Path

import cluster
import doors
import races
from tabulate import tabulate

from stepwise import StepwiseWarning

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def setup():
    packages = ("numpy", "pandas", "statsmodels", "scikit-learn", "fastcan", "dask")
    r = subprocess.check_output(["Rscript", "-e", "cat(format(getRversion()))"], text=True)
    kernel = os.environ.get("OPENBLAS_CORETYPE", "default")
    software = [
        f"Python {platform.python_version()}",
        *(f"{p} {version(p)}" for p in packages),
        f"R {r}",
    ]
    yield "machine", "software"
    yield (
        f"{os.cpu_count()} {platform.machine()} cores, OpenBLAS {kernel} kernels",
        ", ".join(software),
    )


TABLES = {
    "setup": setup,
    "races": races.rows,
    "imports": doors.imports,
    "growth": doors.growth,
    "calls": doors.calls,
    "subsets": doors.subsets,
    "cluster": cluster.rows,
}


def cell(value):
    if isinstance(value, str):
        return value
    return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"


def measure(rows):
    cells = []
    for row in rows:
        cells.append([cell(value) for value in row])
        print(" | ".join(cells[-1]), flush=True)
    return tabulate(cells[1:], cells[0], "github", disable_numparse=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--job")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", StepwiseWarning)
    if arguments.job:
        measure(races.rows(arguments.job))
        return
    for name in arguments.tables:
        table = f"<!-- {name} -->\n{measure(TABLES[name]())}\n<!-- end -->"
        before, after = re.split(rf"(?s)<!-- {name} -->.*?<!-- end -->", PAGE.read_text("utf-8"))
        PAGE.write_text(before + table + after, "utf-8")


if __name__ == "__main__":
    main()
