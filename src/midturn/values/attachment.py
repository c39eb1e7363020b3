"""Images, PDFs and voice notes that travel with a message."""

import io
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from midturn.base.validation import Label

IMAGES = {"image/png": "PNG", "image/jpeg": "JPEG", "image/gif": "GIF", "image/webp": "WEBP"}
PDF = "application/pdf"
MAX_PIXELS_A_SIDE = 8000  # the Messages API refuses more


def _essence(media_type: str) -> str:
    essence = media_type.partition(";")[0].strip().lower()
    return "image/jpeg" if essence == "image/jpg" else essence


class Attachment(BaseModel):
    """An image (PNG, JPEG, GIF or WebP), a PDF or a voice note (`audio/*`). JSON holds base64."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64"
    )

    media_type: Annotated[Label, AfterValidator(_essence)]
    data: bytes = Field(repr=False)


def check_content(attachment: Attachment) -> Attachment:
    """Raise `ValueError` unless the bytes are what the media type says."""
    kind, data = attachment.media_type, attachment.data
    if not data:
        raise ValueError("the attachment is empty")
    if kind in IMAGES:
        _check_image(kind, data)
    elif kind == PDF:
        if b"%PDF-" not in data[:1024]:
            raise ValueError(f"the bytes are not {PDF}")
    elif not kind.startswith("audio/"):
        raise ValueError(f"{kind!r} is not one of {', '.join(IMAGES)}, {PDF} or audio/*")
    return attachment


def _check_image(kind: str, data: bytes) -> None:
    from PIL import Image  # most senders never attach an image, and should not wait for Pillow

    try:
        with Image.open(io.BytesIO(data), formats=[IMAGES[kind]]) as image:
            side = max(image.size)
            image.verify()
    except Exception as error:  # Pillow raises many types for a damaged file
        raise ValueError(f"the bytes are not a whole {kind} image") from error
    if side > MAX_PIXELS_A_SIDE:
        raise ValueError(f"the image is {side} pixels on a side, of {MAX_PIXELS_A_SIDE} allowed")
