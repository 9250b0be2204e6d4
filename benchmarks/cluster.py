"""Forward AIC from Parquet on two small Dask workers, beside a column sum of the same files."""

import os
import signal
import tempfile
import threading
import time

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster
from inputs import numbers

from stepwise import stepwise

FILE_ROWS = 250_000
N_FILES = 80  # 20 million rows, 8 GB


def _timed(work, n_files):
    began = time.perf_counter()
    return work(n_files), time.perf_counter() - began


def rows():
    yield "rows × 50", "stepwise", "column sum", "ratio", "target"
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{at:03}.parquet" for at in range(N_FILES)]
        for seed, file in enumerate(files):
            numbers(FILE_ROWS, 50, seed=seed).to_parquet(file, use_dictionary=False)
        workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1.5GB"}
        with (
            LocalCluster(host="127.0.0.1", dashboard_address=None, **workers) as cluster,
            Client(cluster) as client,
        ):

            def select(n_files):
                return stepwise("y ~ .", dd.read_parquet(files[:n_files]), "forward").coefficients

            def total(n_files):
                return dd.read_parquet(files[:n_files]).sum().compute()

            select(4), total(4)
            for n_files in (N_FILES // 10, N_FILES // 2, N_FILES):
                ours = min(_timed(select, n_files)[1] for _ in range(2))
                theirs = min(_timed(total, n_files)[1] for _ in range(2))
                yield (
                    f"{n_files * FILE_ROWS:,}",
                    ours,
                    theirs,
                    f"{ours / theirs:.2f}x",
                    "at most 2x" * (n_files == N_FILES),
                )

            expected, victim = select(N_FILES), min(client.run(os.getpid).values())
            threading.Timer(ours / 2, os.kill, (victim, signal.SIGKILL)).start()
            survived, seconds = _timed(select, N_FILES)
            pd.testing.assert_frame_equal(survived, expected, check_exact=True)
            assert victim not in client.run(os.getpid).values()
            yield "the same, one worker killed midway", seconds, "", "", "identical coefficients"
