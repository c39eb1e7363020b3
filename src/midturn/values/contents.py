"""Reading what is in a file. Each reader blocks, and raises `ValueError` with the cause.

The libraries are imported on use: most senders never attach a file, and should not wait for them.
"""

import io
from typing import TYPE_CHECKING

from midturn.values.attachment import Attachment, charset_of

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 80_000_000
SHOWN_SIDE = 2000
"""The API takes no longer side in a request with over 20 images."""
SHOWN_BYTES = 500_000
"""The CLI compresses a larger image again."""

_API_FORMATS = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}


def text_of(file: Attachment) -> str:
    """A byte order mark decides the encoding, or else the media type. Nothing is guessed."""
    import webencodings

    charset = charset_of(file.media_type)
    advice = 'Save it as UTF-8 (in a spreadsheet, "CSV UTF-8"), or give its encoding'
    try:
        text: str = webencodings.decode(file.data, charset, errors="strict")[0]
    except LookupError:
        raise ValueError(f"has an unknown encoding, {charset!r}") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"is not {error.encoding} text at byte {error.start}. {advice}") from None
    if "\0" in text:
        raise ValueError(f"is not {charset} text: it holds a NUL character. {advice}")
    return text


def pages_of(file: Attachment) -> int:
    from pypdf import PdfReader

    try:
        pdf = PdfReader(io.BytesIO(file.data))
        pages = 0 if pdf.is_encrypted else len(pdf.pages)
    except Exception as error:  # pypdf raises many types for a damaged file
        raise ValueError("is not a whole PDF") from error
    if pdf.is_encrypted:
        raise ValueError("is an encrypted PDF, which the model cannot open. Print it to a new PDF")
    if not pages:
        raise ValueError("is a PDF with no pages")
    return pages


def pixels_of(file: Attachment) -> "Image":
    """Upright. The bytes decide the format: a download called ".jpg" is often something else."""
    from PIL import Image, ImageOps
    from pillow_heif import register_heif_opener

    register_heif_opener()
    try:
        image = Image.open(io.BytesIO(file.data), formats=[*_API_FORMATS, "HEIF", "AVIF", "BMP"])
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        ImageOps.exif_transpose(image, in_place=True)  # which also decodes it
    except Image.DecompressionBombError:
        raise ValueError(f"has over {MAX_PIXELS:,} pixels. Scale it down") from None
    except Exception as error:  # Pillow raises many types for a damaged file
        raise ValueError(f"is not a whole {file.media_type} image") from error
    return image


def as_shown(file: Attachment) -> Attachment:
    """An image as the model gets it: upright, small enough, and without the camera's notes."""
    from PIL import Image

    image = pixels_of(file)
    fits = max(image.size) <= SHOWN_SIDE and len(file.data) <= SHOWN_BYTES
    if fits and image.format in _API_FORMATS and not {"exif", "xmp"} & set(image.info):
        return file.model_copy(update={"media_type": _API_FORMATS[image.format]})
    if image.mode == "I;16":  # converting would clip it to white
        image = image.point(lambda value: value / 256)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    side = min(SHOWN_SIDE, max(image.size))
    while True:
        image.thumbnail((side, side))
        paper, jpeg = Image.new("RGB", image.size, "white"), io.BytesIO()
        paper.paste(image, mask=image if image.mode == "RGBA" else None)
        paper.save(jpeg, "JPEG", quality=80)
        if jpeg.tell() <= SHOWN_BYTES:
            return file.model_copy(update={"media_type": "image/jpeg", "data": jpeg.getvalue()})
        side = side * 4 // 5
