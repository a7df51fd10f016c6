from itertools import count

import pytest

from substrate_pipeline.plans.reading import audit_files
from tests.plans.builders import write_version


@pytest.fixture
def audit(tmp_path):
    """Audit two versions. Each is a plan, or a tuple of the arguments of `write_version`."""
    numbers = count()

    def folder(version):
        files = version if isinstance(version, tuple) else (version,)
        return write_version(tmp_path / str(next(numbers)), *files)

    return lambda prior, current: audit_files(prior and folder(prior), folder(current))
