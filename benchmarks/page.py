"""Putting results between the markers in docs/benchmarks.md."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

import psutil

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
PEERS = ("claude-agent-sdk", "huey", "pgqueuer", "fastapi")


def fill(name, text):
    page, opening = PAGE.read_text(), f"<!-- begin {name} -->\n"
    start, end = page.index(opening) + len(opening), page.index(f"<!-- end {name} -->")
    PAGE.write_text(f"{page[:start]}\n{text}\n\n{page[end:]}")


def machine(seed):
    return (
        f"Measured with seed {seed} on {platform.system()}, {os.cpu_count()} {platform.machine()} "
        f"cores, {psutil.virtual_memory().total / 2**30:.0f} GB and Python "
        f"{platform.python_version()},\nbeside {', '.join(f'{p} {version(p)}' for p in PEERS)}."
    )
