import pytest

from tests.calls.helpers import Log


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)
