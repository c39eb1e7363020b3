"""The gateway's description of itself."""

import asyncio
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from midturn.server.bodies import DESCRIBED
from midturn.server.problems import Problem

PATH = "/openapi.json"


class DescribedApp(FastAPI):
    """It builds its description in a thread: that takes long enough to hold up a halt."""

    def setup(self) -> None:
        """In place of FastAPI's pages, which load scripts from other hosts."""
        self._describing = asyncio.Lock()
        self.add_route(PATH, self._describe, include_in_schema=False)

    async def _describe(self, request: Request) -> JSONResponse:
        async with self._describing:
            schema = self.openapi_schema or await asyncio.to_thread(self.openapi)
        return JSONResponse(schema | {"servers": [{"url": request.scope.get("root_path") or "/"}]})

    def openapi(self) -> dict[str, Any]:
        """FastAPI sees neither the guard's authentication nor the bodies that routes read."""
        schema = super().openapi()
        models: list[type[BaseModel]] = [Problem, *DESCRIBED]
        _, described = models_json_schema(
            [(model, "validation") for model in models],
            ref_template="#/components/schemas/{model}",
        )
        schema["components"]["schemas"] |= described["$defs"]
        schema["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"bearer": []}]
        return schema
