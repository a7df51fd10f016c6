import pytest

from substrate_pipeline import verify_logs
from tests.symptoms.helpers import lines


@pytest.fixture
def verified(tmp_path):
    """What `verify` says of some rows, under a config."""

    def verify(rows, config="", **options):
        (tmp_path / "log.jsonl").write_text(lines(rows))
        (tmp_path / "given.toml").write_text(config)
        return verify_logs(tmp_path / "log.jsonl", config=tmp_path / "given.toml", **options)

    return verify
