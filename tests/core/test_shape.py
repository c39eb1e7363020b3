"""What holds the source together: types, layers and public names."""

import ast
import asyncio
import graphlib
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import midturn
from midturn import EventBus, EventKind, Turn
from midturn.base.tasks import race
from midturn.values.events import KIND_OF

SOURCE = Path(midturn.__file__).parent
ERRORS = [getattr(midturn, name) for name in midturn.__all__ if name.endswith("Error")]

USERS_PROGRAM = """
from midturn import EventBus, EventKind

async def main(bus: EventBus) -> None:
    async for event in bus.subscribe():
        if event.kind == EventKind.STEERING:
            right: bool = event.payload["delivered"]
            event.payload["deliverd"]
"""


def test_each_kind_has_one_payload_type():
    assert sorted(KIND_OF.values()) == sorted(EventKind)


def test_type_checker_knows_a_payloads_keys(tmp_path):
    (program := tmp_path / "users_program.py").write_text(USERS_PROGRAM)
    command = [sys.executable, "-m", "mypy", program]
    report = subprocess.run(command, cwd=SOURCE.parents[1], capture_output=True, text=True).stdout
    assert 'TypedDict "Steering" has no key "deliverd"' in report
    assert "Found 1 error" in report


@pytest.mark.parametrize("kind", ERRORS, ids=lambda kind: kind.__name__)
def test_error_survives_pickling(kind):
    own = "__init__" in vars(kind)
    needed = (
        [p for p in inspect.signature(kind).parameters.values() if p.default is p.empty]
        if own
        else [1]
    )
    error = kind(*range(7, 7 + len(needed)))
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (kind, str(error), vars(error))


async def test_task_that_fails_while_it_drains_is_not_taken_for_stopped():
    async def drain_badly():
        try:
            await asyncio.Event().wait()
        finally:
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        await race(drain_badly(), asyncio.sleep(0))


def test_no_module_imports_one_that_imports_it():
    files = {
        ".".join(f.relative_to(SOURCE.parent).with_suffix("").parts): f
        for f in SOURCE.rglob("*.py")
    }
    graph = {
        name: {
            found
            for node in ast.walk(ast.parse(file.read_text()))
            if isinstance(node, ast.ImportFrom)
            for found in (node.module, *(f"{node.module}.{each.name}" for each in node.names))
            if found in files
        }
        for name, file in files.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(files)


def test_packages_only_list_their_names():
    for file in SOURCE.rglob("__init__.py"):
        kinds = {type(node) for node in ast.parse(file.read_text()).body}
        assert kinds <= {ast.Expr, ast.ImportFrom, ast.Assign}, file


def test_turn_and_bus_show_only_what_is_for_users():
    def public(kind):
        return {name for name in (*dir(kind), *kind.__annotations__) if name[0] != "_"}

    assert public(Turn) == {"trigger", "prompt", "attachments", "reply", "admit", "end_call"}
    assert public(EventBus) == {"desks", "history", "page", "replay", "subscribe", "watch"}
