import pytest

from ndr_core import Model, Monitor
from tests.unit.matcher.photos import NAMES, encoded, photo


@pytest.fixture(scope="session")
def model():
    return Model.load()


@pytest.fixture(scope="session")
def watching(default_matcher):
    """A monitor of every sample photo, each under its name. Tests do not add to it."""
    monitor = Monitor(default_matcher.model)
    for name in NAMES:
        monitor.register(encoded(photo(name)), name)
    return monitor
