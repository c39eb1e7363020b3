"""Running the code that the docs show."""

import ast
import inspect
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


async def run(page, heading, **names):
    """Run the first Python block under a heading, and give the names that it leaves."""
    text = (ROOT / page).read_text().split(f"# {heading}\n")[1]
    source = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    result = eval(compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    if inspect.isawaitable(result):
        await result
    return names
