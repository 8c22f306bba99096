import pytest

from ndr_core.methods.lab import Lab
from ndr_core.pool import Pool


@pytest.fixture(scope="module")
def lab(default_matcher):
    with Pool(1, 0) as pool, Lab(pool, default_matcher.model) as lab:
        yield lab
