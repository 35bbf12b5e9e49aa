import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import cornerfit as cf
from tests.helpers import MROZ, draw

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def data(rng):
    return draw(rng)


@pytest.fixture
def mroz():
    return cf.datasets.mroz()


@pytest.fixture(scope="session")
def mroz_fit():
    return cf.tobit(MROZ, cf.datasets.mroz())
