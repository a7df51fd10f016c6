import subprocess
import sys
from datetime import datetime

import pytest

from substrate_pipeline.reports.formatting import clipped, moment, within


def test_clipping_counts_the_escapes_too():
    assert clipped("\x00" * 5, 10) == r"\x00\x00\…"


def test_a_moment_is_shown_in_utc():
    assert moment(datetime.fromisoformat("2026-03-01T00:30:59+02:00")) == "2026-02-28 22:30 UTC"


def test_a_line_break_takes_room_too():
    assert list(within(6, ["ab", "cd", ""])) == ["ab", "cd"]


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("formatting", {"pydantic", "polars", "jinja2"}), ("text.calls", {"polars", "jinja2"})],
)
def test_what_a_quick_command_needs_loads_no_slow_library(module, unwanted):
    script = f"import sys, substrate_pipeline.reports.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert unwanted.intersection(loaded) == set()
