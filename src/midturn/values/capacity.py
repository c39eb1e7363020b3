"""What one request to the model can hold, and the check that a message's files are within it."""

from collections.abc import Sequence

from midturn.base.errors import InvalidInputError
from midturn.values.attachment import Attachment, kind_of
from midturn.values.contents import SHOWN_BYTES, pages_of, pixels_of, text_of

MAX_REQUEST_BYTES = 28 * 1024 * 1024
"""For files. The API takes 32 MB, and the rest is for the conversation."""
MAX_MEDIA_A_REQUEST = 80
"""Images and PDFs. Past 100 in a conversation the CLI drops the oldest, but keeps 80."""
MAX_PDF_PAGES = 600
MAX_TEXT_BYTES = 500_000

_CAPTION_BYTES = 4096


def request_bytes(media_type: str, size: int) -> int:
    """The most of `MAX_REQUEST_BYTES` that a file of `size` bytes takes.

    Text fills the model's context long before it fills a request, so it counts as its share of
    `MAX_TEXT_BYTES`.
    """
    match kind_of(media_type):
        case "image":
            return _CAPTION_BYTES + _as_base64(SHOWN_BYTES)
        case "pdf":
            return _CAPTION_BYTES + _as_base64(size)
        case "text":
            return _CAPTION_BYTES + size * (MAX_REQUEST_BYTES // MAX_TEXT_BYTES)
        case _:
            return _CAPTION_BYTES


def _as_base64(size: int) -> int:
    return (size + 2) // 3 * 4


def check_attachments(attachments: Sequence[Attachment]) -> None:
    """Make sure that the model could be given these files in one request. It blocks.

    Raises:
        InvalidInputError: It could not. The text names the file and the cause.
    """
    taken = media = pages = 0
    for number, file in enumerate(attachments, 1):
        kind = kind_of(file.media_type)
        taken += request_bytes(file.media_type, len(file.data))
        media += kind in ("image", "pdf")
        try:
            if not file.data:
                raise ValueError("is empty")
            if kind == "text" and len(file.data) > MAX_TEXT_BYTES:
                raise ValueError(
                    f"is {len(file.data):,} bytes of text, of {MAX_TEXT_BYTES:,} allowed. "
                    "Send a part, or a ZIP, which the agent gets by its path"
                )
            if taken > MAX_REQUEST_BYTES or media > MAX_MEDIA_A_REQUEST:
                others = " with the files before it" if number > 1 else ""
                raise ValueError(f"does not fit in one request to the model{others}. Send less")
            if kind == "text":
                text_of(file)
            elif kind == "image":
                pixels_of(file)
            elif kind == "pdf" and (pages := pages + pages_of(file)) > MAX_PDF_PAGES:
                raise ValueError(f"makes {pages:,} PDF pages, of {MAX_PDF_PAGES} allowed")
        except ValueError as error:
            which = repr(file.name) if file.name else f"file {number}"
            raise InvalidInputError(f"attachments: {which} {error}.") from error
