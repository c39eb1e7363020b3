"""A file that travels with a message, and what kind of file it is."""

import mimetypes
import re
import unicodedata
from email.message import Message
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

from midturn.base.validation import visible

FileKind = Literal["image", "pdf", "text", "voice", "other"]

DEFAULT_MAX_ATTACHMENT_BYTES = 20 * 1024 * 1024
UNKNOWN = "application/octet-stream"

_KINDS: dict[FileKind, str] = {
    "image": r"image/(png|jpeg|gif|webp|heic|heif|avif|bmp)",
    "pdf": r"application/pdf",
    "text": r"text/.+|application/(.+\+)?(json|xml|yaml|x-yaml|toml|sql|csv|x-ndjson)",
    "voice": r"audio/.+",
}
_VAGUE = ("", UNKNOWN, "application/vnd.ms-excel")  # Windows gives the last to every CSV
_OFFICE = "application/vnd.openxmlformats-officedocument"
_SUFFIXES = {  # those that Python 3.11 does not know
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".flac": "audio/flac",
    ".jsonl": "application/x-ndjson",
    ".log": "text/plain",
    ".m4a": "audio/mp4",
    ".md": "text/markdown",
    ".oga": "audio/ogg",
    ".ogg": "audio/ogg",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".toml": "application/toml",
    ".weba": "audio/webm",
    ".webp": "image/webp",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}


def kind_of(media_type: str) -> FileKind:
    """How a file of this type reaches the model. An "other" is given by its path."""
    essence = media_type.partition(";")[0]
    return next((kind for kind, types in _KINDS.items() if re.fullmatch(types, essence)), "other")


def charset_of(media_type: str) -> str:
    header = Message()
    header["Content-Type"] = media_type
    return header.get_content_charset() or "utf-8"


@cache
def _types_by_suffix() -> dict[str, str]:
    """Not the machine's own table, so that a name gives the same type everywhere."""
    return mimetypes.MimeTypes().types_map[True] | _SUFFIXES


def _media_type(given: str, info: ValidationInfo) -> str:
    essence = given.partition(";")[0].strip().lower()
    if essence in _VAGUE:
        suffix = PurePosixPath(info.data.get("name") or "").suffix.lower()
        essence = _types_by_suffix().get(suffix) or essence or UNKNOWN
    if essence == "image/jpg":
        return "image/jpeg"
    if kind_of(essence) == "text" and (charset := charset_of(given)) not in ("utf-8", "us-ascii"):
        essence += f";charset={charset}"
    if not re.fullmatch(r"[\w.+-]+/[\w.+-]+(;charset=[\w.:-]+)?", essence, re.ASCII):
        raise ValueError(f"{given!r} is not a media type, such as 'text/csv'")
    return essence


def _name(given: str | None) -> str | None:
    """The last part of a path, on one line."""
    last = re.split(r"[/\\]", given or "")[-1]
    escaped = visible(unicodedata.normalize("NFC", last).strip())
    return escaped.replace("\\", "_")[-255:].strip() or None


class Attachment(BaseModel):
    """A file of any type. Its content is checked when it is sent.

    Attributes:
        name: What the sender calls it. A folder in front of the name is dropped.
        media_type: Such as "image/png". Left out or vague, it is taken from the name's ending.
            Text that is not Unicode needs its encoding, as in "text/csv;charset=windows-1252".
        data: Its bytes, which JSON holds as base64.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64"
    )

    name: Annotated[str | None, Field(max_length=4096), AfterValidator(_name)] = None
    media_type: Annotated[str, Field(max_length=200), AfterValidator(_media_type)] = Field(
        default="", validate_default=True
    )
    data: bytes = Field(repr=False)
