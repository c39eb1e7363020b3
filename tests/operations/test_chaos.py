import os

import pytest

from benchmarks.chaos import World


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_short_chaos_run_breaks_no_promise(request, store):
    if os.geteuid():
        pytest.skip("filling a small disk needs root")
    if store == "postgres":
        request.getfixturevalue("needs_postgres")
    report = await World(seed=7).run(store, faults=6, lanes=2)
    assert report["wrong"] == []
    assert report["orders"] >= 6
