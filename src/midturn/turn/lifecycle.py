"""A turn's whole life, as one table. `LiveTurn` alone applies it.

    OPENED ─▶ QUEUED ─▶ REQUESTING ─▶ ANSWERING ─▶ OVER
       ▲         ▲           │          │    │
       │         └───────────│─ round ──┘    │
       └── pre-empted ── CUTTING ◀───────────┘

Handed is not read. Text that is handed over during a round goes into the request that follows the
round, and counts as read only once the model is seen to answer that request. A runtime that shows
no stream, such as the plugin or a loop of your own, goes from QUEUED straight to ANSWERING, since
a call is an answer too.
"""

from enum import Enum, auto


class Phase(Enum):
    OPENED = auto()
    """It has a prompt, which the runtime has yet to take."""
    QUEUED = auto()
    """The runtime has the text for the next request. A cut now could lose it."""
    REQUESTING = auto()
    ANSWERING = auto()
    """The model writes, and its calls run."""
    CUTTING = auto()
    """Its request is being cut. Whatever that request still leads to is refused."""
    OVER = auto()


class Signal(Enum):
    PROMPT_TAKEN = auto()
    REQUEST_SENT = auto()
    MODEL_ANSWERED = auto()
    CALL_ASKED = auto()
    CALL_ENDED = auto()
    ROUND_OVER = auto()
    COMPACTED = auto()
    TEXT_WANTED = auto()
    """A loop of the host's own calls `take_text`."""
    TEXT_ANSWERED = auto()
    """It calls `confirm`."""
    MESSAGE_ARRIVED = auto()
    """A message or a stop should not wait for the request, and `rules/cutting.py` allows a cut."""
    PREEMPTED = auto()
    RESULT = auto()
    CLI_LOST = auto()


class Action(Enum):
    SEND = auto()
    """Count all that was handed over as being in the request."""
    CONFIRM = auto()
    """Announce that the model has read what was in the request."""
    JUDGE = auto()
    """Put the call to the gate."""
    REFUSE = auto()
    """Deny the call, or end the turn at this round."""
    HAND_OVER = auto()
    CUT = auto()
    """Pre-empt the request with a new prompt if that can carry what waits, and else interrupt."""


Move = tuple[Phase, tuple[Action, ...]]

OPENED, QUEUED, REQUESTING, ANSWERING, CUTTING, OVER = Phase
SEND, CONFIRM, JUDGE, REFUSE, HAND_OVER, CUT = Action

_WORKING: dict[Signal, Move] = {
    Signal.CALL_ASKED: (ANSWERING, (CONFIRM, JUDGE)),
    Signal.CALL_ENDED: (ANSWERING, (HAND_OVER,)),
    Signal.ROUND_OVER: (QUEUED, (CONFIRM, HAND_OVER, SEND)),
    Signal.TEXT_ANSWERED: (ANSWERING, (SEND, CONFIRM)),
    Signal.COMPACTED: (QUEUED, ()),
    Signal.RESULT: (OVER, ()),
    Signal.CLI_LOST: (OVER, ()),
}


def _refusing(phase: Phase) -> dict[Signal, Move]:
    late = (Signal.REQUEST_SENT, Signal.MODEL_ANSWERED, Signal.CALL_ENDED, Signal.COMPACTED)
    return {
        **dict.fromkeys((*late, Signal.TEXT_WANTED, Signal.TEXT_ANSWERED), (phase, ())),
        Signal.CALL_ASKED: (phase, (REFUSE,)),
        Signal.ROUND_OVER: (phase, (REFUSE,)),
        Signal.PREEMPTED: (OPENED, (SEND,)),  # even if the request ended by itself meanwhile
        Signal.RESULT: (OVER, ()),
        Signal.CLI_LOST: (OVER, ()),
    }


TABLE: dict[Phase, dict[Signal, Move]] = {
    OPENED: {
        Signal.PROMPT_TAKEN: (QUEUED, ()),
        Signal.CALL_ASKED: _WORKING[Signal.CALL_ASKED],
        Signal.TEXT_WANTED: (OPENED, (HAND_OVER,)),
        Signal.MESSAGE_ARRIVED: (OPENED, ()),
        Signal.TEXT_ANSWERED: _WORKING[Signal.TEXT_ANSWERED],
        # The rest belongs to a request that was pre-empted.
        Signal.REQUEST_SENT: (OPENED, ()),
        Signal.MODEL_ANSWERED: (OPENED, ()),
        Signal.COMPACTED: (OPENED, ()),
        Signal.RESULT: (OVER, ()),
        Signal.CLI_LOST: (OVER, ()),
    },
    QUEUED: _WORKING
    | {
        Signal.REQUEST_SENT: (REQUESTING, ()),
        Signal.MODEL_ANSWERED: (QUEUED, ()),  # to the last request, seen late
        Signal.CALL_ENDED: (QUEUED, ()),
        Signal.TEXT_WANTED: (QUEUED, (HAND_OVER,)),
        Signal.MESSAGE_ARRIVED: (QUEUED, ()),
    },
    REQUESTING: _WORKING
    | {
        Signal.REQUEST_SENT: (REQUESTING, ()),
        Signal.MODEL_ANSWERED: (ANSWERING, (CONFIRM,)),
        Signal.CALL_ENDED: (REQUESTING, ()),
        Signal.TEXT_WANTED: (REQUESTING, (HAND_OVER,)),
        Signal.MESSAGE_ARRIVED: (CUTTING, (CUT,)),
    },
    ANSWERING: _WORKING
    | {
        Signal.REQUEST_SENT: (REQUESTING, ()),  # it goes on after `max_tokens` or a Stop hook
        Signal.MODEL_ANSWERED: (ANSWERING, ()),
        Signal.TEXT_WANTED: (ANSWERING, (HAND_OVER,)),
        Signal.MESSAGE_ARRIVED: (CUTTING, (CUT,)),
    },
    CUTTING: _refusing(CUTTING) | {Signal.MESSAGE_ARRIVED: (CUTTING, (CUT,))},
    OVER: _refusing(OVER) | {Signal.MESSAGE_ARRIVED: (OVER, ())},
}


def step(phase: Phase, signal: Signal) -> Move:
    """The next phase, and the actions to take, in order."""
    if signal not in TABLE[phase]:
        raise RuntimeError(f"A turn in the phase {phase.name} cannot take {signal.name}.")
    return TABLE[phase][signal]
