import pytest

from tests.support.quick_dagster import instance_in_memory


@pytest.fixture
def instance():
    with instance_in_memory() as instance:
        yield instance
