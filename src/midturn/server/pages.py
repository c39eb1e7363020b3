"""The console's files. They hold no data, so anyone may fetch them."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

from fastapi import Request, Response
from starlette.routing import Route

_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".ico": "image/x-icon",
    ".webmanifest": "application/manifest+json",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def routes() -> list[Route]:
    """A route for each file, at its path within the console's folder."""
    found = dict(_walk(files("midturn.server") / "console", ""))
    found["/"] = found.pop("/index.html")
    return [_route(path, file) for path, file in found.items() if _suffix(file) in _MEDIA_TYPES]


def _walk(folder: Traversable, path: str) -> Iterator[tuple[str, Traversable]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{path}/{entry.name}")
        else:
            yield f"{path}/{entry.name}", entry


def _suffix(file: Traversable) -> str:
    return PurePosixPath(file.name).suffix


def _route(path: str, file: Traversable) -> Route:
    content, media_type = file.read_bytes(), _MEDIA_TYPES[_suffix(file)]

    async def page(_: Request) -> Response:
        return Response(content, 200, _HEADERS, media_type)

    return Route(path, page, include_in_schema=False)
