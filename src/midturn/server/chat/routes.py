"""The routes of both kinds of client."""

from fastapi import APIRouter

from midturn.server.chat import agui, ai_sdk

router = APIRouter(routes=[*ai_sdk.router.routes, *agui.router.routes])
