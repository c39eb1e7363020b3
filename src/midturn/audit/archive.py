"""Keeping what is about to be pruned, in files that `verify` accepts."""

import asyncio
import json
import os
import shutil
from contextlib import ExitStack, aclosing
from functools import partial
from pathlib import Path

from midturn.audit.chain import head_of
from midturn.audit.export import new_file, to_cloudevent
from midturn.audit.verifying import FOLLOWS, attachments_folder, verify
from midturn.base.disk import sync
from midturn.base.errors import LogDamagedError
from midturn.bus.bus import EventBus, logs_of
from midturn.values.events import AnyEvent, EventKind


async def write_archive(bus: EventBus, last: AnyEvent, path: str | os.PathLike[str]) -> None:
    """Write a desk's events up to `last`, and their attachments. On failure no file is left.

    Raises:
        InvalidInputError: The files exist already, or cannot be written.
        LogDamagedError: What was written does not verify.
    """
    store, folder = logs_of(bus).store, attachments_folder(path)
    with ExitStack() as undo:
        with new_file(path) as file:
            saved: set[str] = set()
            async with aclosing(bus.replay(last.desk)) as events:
                is_first = True
                async for event in events:
                    line = to_cloudevent(event)
                    if is_first and event.seq > 1:
                        line[FOLLOWS] = f"{event.seq - 1}:{event.prev_hash}"
                    file.write(json.dumps(line) + "\n")
                    is_first = False
                    for sha256 in _attachments(event) - saved:
                        if not saved:
                            folder.mkdir(0o700)
                            undo.callback(shutil.rmtree, folder)
                        saved.add(sha256)
                        if data := await store.blob(last.desk, sha256):
                            await asyncio.to_thread(_save, folder / sha256, data)
                    if event.seq >= last.seq:
                        break
            sync(Path(path).parent, *([folder] if saved else []))
        undo.callback(os.unlink, path)
        verdict = await asyncio.to_thread(partial(verify, path))
        if verdict.faults or verdict.head != head_of(last):
            fault = verdict.faults[0] if verdict.faults else "the log changed while it was read"
            raise LogDamagedError(store.name, f"on desk {last.desk!r}, {fault}")
        undo.pop_all()


def _attachments(event: AnyEvent) -> set[str]:
    files = event.payload["attachments"] if event.kind is EventKind.RECEIVED else []
    return {bytes.fromhex(file["sha256"]).hex() for file in files}  # each can only be a name


def _save(path: Path, data: bytes) -> None:
    path.write_bytes(data)
    sync(path)
