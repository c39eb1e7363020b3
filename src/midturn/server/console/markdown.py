"""The agent's Markdown as HTML for the console.

The text may come from anything that the agent has read. So raw HTML stays text, and an image
becomes a link: fetching one would tell its host whatever the URL holds.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import APIRouter, Request
from markdown_it import MarkdownIt
from pydantic import AfterValidator, Field

from midturn.server.bodies import Body, read, takes
from midturn.server.problems import DOCUMENTED

MAX_CHARACTERS = 50_000
MAX_TEXTS = 200

router = APIRouter(responses=DOCUMENTED)

# Link definitions are off too: they hide their line, and each use of one repeats its whole URL.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}).disable(
    ["image", "reference"]
)
_ONE_AT_A_TIME = ThreadPoolExecutor(1, "midturn-markdown")
"""More threads would only take the GIL from the event loop, and from a halt."""


def _short(texts: list[str]) -> list[str]:
    if (size := sum(map(len, texts))) > MAX_CHARACTERS:
        raise ValueError(f"have {size:,} characters in all, of {MAX_CHARACTERS:,} allowed")
    return texts


class Texts(Body):
    texts: Annotated[list[str], Field(max_length=MAX_TEXTS), AfterValidator(_short)]


@router.post("/markdown", openapi_extra=takes(Texts))
async def markdown(request: Request) -> list[str]:
    """Each text as HTML that is safe to put in a page."""
    texts = (await read(request, Texts)).texts
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_ONE_AT_A_TIME, lambda: [_render(text) for text in texts])


def _render(text: str) -> str:
    lines = text.replace("\r", "\n").split("\n")
    cells = len(lines) * max(line.count("|") for line in lines)
    if cells > 2 * len(text):  # a table's short rows are filled up, which can take minutes
        text = "".join(f"    {line}\n" for line in lines)
    html: str = _MARKDOWN.render(text)
    return html.replace(' style="text-align:', ' class="')  # the page allows no inline styles
