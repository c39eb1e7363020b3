"""Routes for stock chat clients: the AI SDK's `useChat`, and AG-UI.

`answers.py` turns a desk's stream into `parts.py`; `ai_sdk.py` and `agui.py` only spell those.
"""

from midturn.server.chat.routes import router

__all__ = ["router"]
