"""The demo's stand-in for a model: a few rules that know "buy", "sell", "make it" and "stop"."""

import re
from dataclasses import dataclass, field

from midturn.demo.broker import ORDER, PRICES, QUOTE, Fill, PaperBroker
from midturn.inbox.inbox import SteeringInbox
from midturn.testing import Call, Reply, Request, Say, Think

HELP = (
    "I am a script, not a model. Type **buy 500 INFY**, and while I work on it correct me with "
    "**make it 50**, **make it TCS** or **stop**."
)
INVITATION = (
    "I am about to {order}. Correct me now: type **make it 50** or **stop**. "
    "This first time I will wait for you; later I will not."
)

_HEADER = re.compile(r"(?m)^(?!>).*\[midturn \w+\] Message (\S+) from")
_STOP = re.compile(r"\b(stop|cancel|wait|hold (on|off)|don.?t|do not)\b")
_IGNORED = re.compile(r"\b((not|instead of) [\w,]+|shares?|of|more|only|instead|now|please)\b")


@dataclass
class Job:
    """What the open messages ask for, taken together."""

    fills_before: int
    heard: list[str] = field(default_factory=list)
    side: str = "buy"
    qty: int = 0
    symbol: str = "INFY"
    """Empty if it is not one that the broker lists."""
    quoted: str = ""
    stopped: bool = False

    def hear(self, text: str) -> None:
        text = text.lower()
        if _STOP.search(text) and "make it" not in text:
            self.stopped = True
            return
        text = _IGNORED.sub("", text)
        side = re.search(r"\b(buy|sell)\b", text)
        if "?" in text or not (side or self.qty):
            return
        if side:
            self.side, self.stopped = side[0], False
        if amount := re.search(r"\b\d[\d,]{0,11}\b", text):
            self.qty, self.stopped = int(amount[0].replace(",", "")), False
        if listed := [word for word in re.findall(r"\w+", text.upper()) if word in PRICES]:
            self.symbol = listed[0]
        elif re.search(r"(\d|buy|sell|make it) +[^\W\d]", text):
            self.symbol = ""

    @property
    def objection(self) -> str:
        """What to say in place of an order."""
        if self.stopped:
            return "Stopped. No order went out."
        return "" if self.symbol else f"No order went out. I trade only {', '.join(PRICES)}."


class Trader:
    """Answers from the messages that a request holds, and from the broker's book.

    Args:
        inbox: The desk that it works for.
        broker: The broker that it trades with.
        pace: The seconds that it takes over each step.
        waits: Keep the first order back until a correction has come, however long that takes.
    """

    def __init__(
        self, inbox: SteeringInbox, broker: PaperBroker, pace: float, *, waits: bool
    ) -> None:
        self._inbox, self._broker, self._pace, self._waits = inbox, broker, pace, waits
        self._job = Job(0)
        self._known: set[str] = set()

    async def reply(self, request: Request) -> Reply:
        job = await self._read(request)
        wanted = Fill(job.side, job.qty, job.symbol)
        if fills := self._broker.book[job.fills_before :]:
            side, qty, symbol = fills[0]
            late = " Your change came after the order." * (fills != [wanted] or bool(job.objection))
            return self._say(f"{'Bought' if side == 'buy' else 'Sold'} {qty} {symbol}.{late}")
        if job.objection:
            return self._say(job.objection)
        if not job.qty:
            held = ", ".join(f"{qty} {name}" for name, qty in self._broker.positions().items())
            return self._say(f"You hold {held}." if held else HELP)
        quote = Call(QUOTE, {"symbol": job.symbol})
        order = Call(ORDER, {"side": job.side, "symbol": job.symbol, "qty": job.qty})
        quoted, job.quoted = job.quoted, job.symbol
        if self._waits:
            return [quote, Say(INVITATION.format(order=wanted), 0.5), self._correction, order]
        return [Think(self._pace), order if quoted == job.symbol else quote]

    async def _read(self, request: Request) -> Job:
        if self._job.heard and (await self._inbox.status(self._job.heard[0])).final:
            self._job = Job(len(self._broker.book))
        for trigger_id in _HEADER.findall(request.text):
            if trigger_id not in self._known:
                self._known.add(trigger_id)
                message = await self._inbox.status(trigger_id)
                if message.mode not in ("note", "pin"):
                    self._job.heard.append(trigger_id)
                    self._job.hear(message.text)
        return self._job

    async def _correction(self) -> None:
        await self._inbox.arrival()
        self._waits = False

    def _say(self, text: str) -> Say:
        return Say(f"(scripted) {text}", self._pace / 2)
