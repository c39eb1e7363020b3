"""What the agent says: live text while it writes, and a `said` event for each block."""

import secrets
from functools import partial

from midturn.rules import owning
from midturn.turn.recorder import Recorder
from midturn.values.events import Delta
from midturn.values.payloads import Said


class Speech:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._turn: str | None = None
        self._continues = False
        self._next_block()

    def _next_block(self) -> None:
        self._block_id = secrets.token_hex(8)
        self._pieces: list[str] = []
        self._held, self._offset = "", 0

    def within(self, turn: str | None) -> None:
        """Say whose words follow. None is for work that the CLI began by itself."""
        self.end()
        self._continues &= turn == self._turn
        self._turn = turn

    def write(self, piece: str) -> None:
        """Publish a piece, but for an end that could be the start of the desk's marker."""
        self._pieces.append(piece)
        text, marker = self._recorder.scrub(self._held + piece), self._recorder.marker
        doubtful = next(n for n in reversed(range(len(marker))) if text.endswith(marker[:n]))
        text, self._held = text[: len(text) - doubtful], text[len(text) - doubtful :]
        if text:
            desk = self._recorder.journal.state
            self._recorder.publish(
                Delta(desk.name, self._turn, self._block_id, self._offset, text, desk.seq)
            )
            self._offset += len(text)

    def end(self, whole: str | None = None) -> None:
        """Log the block, or as much of it as was written."""
        text = self._recorder.scrub("".join(self._pieces) if whole is None else whole)
        if text.strip():
            said = Said(
                text=text, turn=self._turn, block_id=self._block_id, continues=self._continues
            )
            self._recorder.note(partial(owning.say, runner=self._recorder.runner, said=said))
            self._continues = False
        self._next_block()

    def ran_out(self) -> None:
        """The last block was cut by `max_tokens`, and the next goes on from it."""
        self._continues = True
