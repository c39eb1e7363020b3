from subprocess import CalledProcessError

import pytest

from benchmarks.chaos import World, small_disk


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_short_chaos_run_breaks_no_promise(request, store):
    try:
        with small_disk():
            pass
    except (OSError, CalledProcessError):
        pytest.skip("mounting a small disk to fill needs root, on Linux")
    if store == "postgres":
        request.getfixturevalue("needs_postgres")
    report = await World(seed=7).run(store, faults=6, lanes=2)
    assert report["wrong"] == []
    assert report["orders"] >= 6
