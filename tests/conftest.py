import os
from functools import partial

import pytest

from midturn import EventBus, SteeringInbox
from tests.support import floor, postgres


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _no_inherited_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("MIDTURN_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def needs_postgres():
    if not postgres.BIN:
        pytest.skip("PostgreSQL is not installed")


@pytest.fixture(scope="session")
def server(needs_postgres):
    with postgres.Postgres() as running:
        yield running


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "desks.db")


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, path):
    """Tests that use this run on both stores."""
    return path if request.param == "sqlite" else request.getfixturevalue("server").new_database()


@pytest.fixture
async def bus(location):
    async with EventBus(location) as opened:
        yield opened


@pytest.fixture
def inbox(bus):
    return SteeringInbox(bus, "equities")


@pytest.fixture
async def desk(path):
    """An inbox on SQLite alone, for tests in which the store plays no part."""
    async with EventBus(path) as opened:
        yield SteeringInbox(opened, "equities")


@pytest.fixture
def managed(path):
    return partial(floor.scene, path)


@pytest.fixture(params=[floor.managed_runner, floor.own_runner], ids=["managed", "own"])
def scene(request, path):
    """Tests that use this run on both runners."""
    return partial(floor.scene, path, runner=request.param)
