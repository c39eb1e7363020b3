"""A turn's files as the content blocks of its prompt."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from midturn.rules.frame import label, quote
from midturn.stores.folder import save
from midturn.values.attachment import Attachment, kind_of
from midturn.values.contents import as_shown, text_of

ContentBlock = dict[str, Any]


def read_rule(folder: Path) -> str:
    """The entry of `allowed_tools` that lets an agent read `folder`, even before it exists."""
    return f"Read(/{folder}/**)"


def blocks(attachments: Sequence[Attachment], folder: Path) -> list[ContentBlock]:
    """Each file under a line that names it. It blocks, to scale images and write to `folder`."""
    return [
        block
        for number, file in enumerate(attachments, 1)
        for block in _blocks(file, _caption(number, file), folder)
    ]


def _caption(number: int, file: Attachment) -> str:
    name = f", {label(file.name)}" if file.name else ""
    return f"Attachment {number}{name} ({file.media_type}, {len(file.data):,} bytes)"


def _blocks(file: Attachment, caption: str, folder: Path) -> list[ContentBlock]:
    match kind_of(file.media_type):
        case "image":
            return [_text(f"{caption}:"), _media("image", as_shown(file))]
        case "pdf":
            return [_text(f"{caption}:"), _media("document", file)]
        case "text":
            return [_text(f"{caption} holds this text:\n{quote(text_of(file))}")]
        case _:
            return [_text(f"{caption} is saved at {label(str(save(file, folder)))}.")]


def _text(text: str) -> ContentBlock:
    return {"type": "text", "text": text}


def _media(kind: str, file: Attachment) -> ContentBlock:
    data = base64.b64encode(file.data).decode()
    return {"type": kind, "source": {"type": "base64", "media_type": file.media_type, "data": data}}
