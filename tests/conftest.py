import matplotlib
import pytest
from hypothesis import settings
from samples import load

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def mtcars():
    return load("datasets/mtcars")


@pytest.fixture
def birthwt():
    return load("MASS/birthwt").drop(columns="bwt")
