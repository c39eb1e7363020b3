from subprocess import CalledProcessError

import pytest

from benchmarks.chaos.run import plan, run
from benchmarks.chaos.storage import small_disk


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_one_fault_of_each_kind_breaks_no_promise(request, store):
    try:
        with small_disk():
            pass
    except (OSError, CalledProcessError):
        pytest.skip("mounting a small disk to fill needs root, on Linux")
    if store == "postgres":
        request.getfixturevalue("needs_postgres")
    report = await run(store, seed=7, faults=plan(store, seed=7), desks=2)
    assert report["wrong"] == []
    signs = ["orders", "fills with no answer", "failed", "compactions", "halts", "ticks"]
    assert [sign for sign in signs if sign not in report] == []
    assert report.get("not in the copy", 0) == (2 if store == "postgres" else 0)
