"""The fixture `substrate_replay`, which gives a test once for each scenario.

pytest loads this in every project that has Substrate installed, so it imports the rest on use.
"""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from substrate_pipeline.base.errors import InputError

if TYPE_CHECKING:
    from substrate_pipeline.replay.in_process import InProcess, Suite
    from substrate_pipeline.replay.stand_in import StandIn

_NAME = "substrate_replay"
_USAGE = f"{_NAME}(scenarios, chain=None, explore=False, waivers=None, answer=None, timeout=60)"
# One address for all tests, so that a client that the code keeps between them still works.
_SECRET = secrets.token_hex(12)


def pytest_configure(config: pytest.Config) -> None:
    """Declare the marker."""
    config.addinivalue_line("markers", f"{_USAGE}: run the test once for each of these scenarios")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Give each test that takes the fixture the scenarios that its marker names."""
    if _NAME not in metafunc.fixturenames:
        return
    if not (marker := metafunc.definition.get_closest_marker(_NAME)):
        pytest.fail(f"{metafunc.definition.name} needs @pytest.mark.{_USAGE}", pytrace=False)
    try:
        suite = _suite(metafunc.config.rootpath, *marker.args, **marker.kwargs)
    except InputError as error:
        raise pytest.fail.Exception(f"{_NAME}: {error}", pytrace=False) from None
    names = [f"{it.id}: {' > '.join(it.outcomes)}" for it in suite.scenarios]
    metafunc.parametrize(_NAME, [(suite, it) for it in suite.scenarios], indirect=True, ids=names)


def _suite(
    root: Path,
    scenarios: str | Path,
    *,
    chain: str | Path | None = None,
    waivers: str | Path | None = None,
    **options: Any,
) -> "Suite":
    from substrate_pipeline.replay.in_process import Suite

    files = (root / it if it else None for it in (chain, waivers))
    return Suite(root / scenarios, *files, **options)


@pytest.fixture(scope="session")
def _substrate_stand_in() -> Iterator["StandIn"]:
    from substrate_pipeline.replay.stand_in import StandIn

    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def substrate_replay(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, _substrate_stand_in: "StandIn"
) -> Iterator["InProcess"]:
    """One scenario, with the environment pointed at the stand-in. Call its `run`."""
    from substrate_pipeline.replay.in_process import InProcess

    replay = InProcess(*request.param)
    with _substrate_stand_in.playing(replay.script, _SECRET) as url:
        for name, value in replay.pointed_at(url).items():
            monkeypatch.setenv(name, value)
        yield replay
    if not replay.has_run:
        pytest.fail(f"nothing was judged: pass your function to {_NAME}.run", pytrace=False)
