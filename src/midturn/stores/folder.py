"""A desk's private folder on this machine, with copies of the files that its agent gets by path."""

import hashlib
import json
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from midturn.values.attachment import Attachment

_DIGITS = 16


def folder_for(store_name: str, desk: str) -> Path:
    """The folder is made when a file is first saved in it."""
    digest = hashlib.sha256(json.dumps([store_name, desk]).encode()).hexdigest()
    return user_cache_path("midturn") / "files" / digest[:_DIGITS]


def save(file: Attachment, folder: Path) -> Path:
    """The hash keeps apart files of one name, and the name means nothing to a shell."""
    name = "".join(
        c if c in ".-" or unicodedata.category(c)[0] in "LMN" else "_" for c in file.name or "file"
    )
    path = folder / f"{hashlib.sha256(file.data).hexdigest()[:_DIGITS]}-{name[-50:]}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
        draft.write(file.data)
    return Path(draft.name).replace(path)


def erase_files(store_name: str, desk: str, sha256s: Iterable[str]) -> None:
    gone = {sha256[:_DIGITS] for sha256 in sha256s}
    for path in folder_for(store_name, desk).glob("*"):
        if path.name[:_DIGITS] in gone:
            path.unlink(missing_ok=True)


def erase_folder(store_name: str, desk: str) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder_for(store_name, desk))
