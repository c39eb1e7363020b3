"""The owner of a running turn. Runtimes tell it what happens, and it applies `lifecycle.py`."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from midturn.base.errors import InvalidInputError, StoreUnavailableError, TurnCancelledError
from midturn.base.tasks import move_on_after
from midturn.rules import controls, cutting, finalizer, frame, gate, handover, outcomes
from midturn.rules.draft import Draft
from midturn.rules.finalizer import Ending
from midturn.rules.handover import Capacity, Parcel
from midturn.rules.state import DeskState, OpenTurn
from midturn.turn import gatekeeping, lifecycle
from midturn.turn.flight import Flight
from midturn.turn.gatekeeping import Veto
from midturn.turn.lifecycle import Action, Phase, Signal
from midturn.turn.recorder import Recorder
from midturn.turn.seam import Admission, Turn
from midturn.turn.speech import Speech
from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall
from midturn.values.payloads import BlockReason, CallOutcome, Json
from midturn.values.trigger import Trigger

INTERRUPT_AGAIN_SECONDS = 1
"""The CLI can acknowledge an interrupt and then ignore it."""


class Opening(NamedTuple):
    """What a turn starts with."""

    seq: int
    trigger: Trigger
    prompt: str
    attachments: list[Attachment]
    messages: Sequence[str]
    leans_on_history: bool
    """The prompt takes it that the conversation holds some of what is open."""


class LiveTurn(Turn):
    def __init__(self, recorder: Recorder, opening: Opening) -> None:
        self.trigger, self.prompt = opening.trigger, opening.prompt
        self.attachments, self.opening = opening.attachments, opening
        self._recorder, self._journal, self._flight = recorder, recorder.journal, Flight()
        self._phase, self._losses = Phase.OPENED, self._journal.losses
        self._plan = gate.Plan(opening.seq, round=1, informed_to=opening.seq)
        self._informed: dict[str, int] = {}
        """Each subagent's own `informed_to`."""
        self._in_request, self._handed = list(opening.messages), list[str]()
        self._answered = False
        self._cut: Awaitable[Parcel | None] | None = None
        self._stopping: Ending | None = None
        self._spoilt: Ending | None = None
        self._driver: asyncio.Task[Ending] | None = None

    @property
    def logged(self) -> OpenTurn | None:
        """None once the turn has ended, or another runner has taken the desk."""
        return self._journal.state.runs(self.opening.seq)

    @property
    def stopping(self) -> Ending | None:
        """Set once this process admits nothing more, to how the turn ends if it is cut short."""
        return self._stopping

    @property
    def in_request(self) -> Sequence[str]:
        """The messages in a request that the model has yet to be seen answering."""
        return self._in_request

    @property
    def flight(self) -> Flight:
        return self._flight

    @property
    def _over(self) -> bool:
        return self._phase is Phase.OVER

    # Signals

    def signal(self, signal: Signal, *, model: str | None = None) -> None:
        """Take a signal whose actions need no waiting."""
        if model:
            self._plan = self._plan._replace(model=model)
        for action in self._step(signal):
            self._act(action)
        self._nudge()

    def _step(self, signal: Signal) -> tuple[Action, ...]:
        self._phase, actions = lifecycle.step(self._phase, signal)
        return actions

    def _act(self, action: Action) -> None:
        if action is Action.SEND:
            self._in_request, self._handed = [*self._in_request, *self._handed], []
            self._plan = self._plan._replace(round=self._plan.round + 1)
            if self._recorder.behind:  # results that the request holds are not yet in the log
                self._recorder.note(lambda d: self._inform(d.desk.seq))
            else:
                self._inform(self._journal.state.seq)
        elif action is Action.CONFIRM:
            read, self._in_request, self._answered = self._in_request, [], True
            if read or self._journal.state.trouble:
                self._recorder.note(partial(self._confirm, read))
            if self.logged and self.logged.probe:
                self.stop(Ending("cut"))

    def _inform(self, seq: int) -> None:
        self._plan = self._plan._replace(informed_to=seq)

    def _confirm(self, read: Sequence[str], d: Draft) -> None:
        if d.desk.runs(self.opening.seq):
            handover.confirm(d, read)
            controls.stall(d, None)

    def _nudge(self) -> None:
        if self._stopping or self._over or self._cut_wanted(self._journal.state):
            self._journal.head.wake()

    # Calls

    async def admit(self, call: ToolCall, *, needs_approval: bool = False) -> Admission:
        if call.call_id in self._journal.state.calls:
            raise InvalidInputError(f"Call {call.call_id!r} is running. Give each call a new id.")
        call = replace(call, input=self._recorder.scrub_json(call.input))
        return await self.judge(call, "approval" if needs_approval else None)

    async def judge(
        self, call: ToolCall, need: gate.Consent | None, veto: Veto | None = None
    ) -> Admission:
        """Admit the call, after any hold, or say why not. A subagent's call is no answer."""
        if call.agent_id:
            actions = lifecycle.step(self._phase, Signal.CALL_ASKED)[1]
        else:
            for action in (actions := self._step(Signal.CALL_ASKED)):
                self._act(action)

        def decide(d: Draft) -> tuple[gate.Ruling, str]:
            if d.desk.owner != self._recorder.runner:
                return "turn_ended", ""
            plan = self._plan
            if call.agent_id:
                plan = plan._replace(informed_to=self._informed.get(call.agent_id, 0))
            if veto:
                return gate.block(d, plan, call, *veto), veto.detail
            if Action.JUDGE not in actions or self._stopping:
                return gate.block(d, plan, call, gate.objection(d, call) or "turn_ended"), ""
            approval = d.desk.approvals.get(call.call_id)
            return gate.admit(d, plan, call, need), frame.quote(approval.reason if approval else "")

        try:
            with self._flight.in_hook():
                admission = await gatekeeping.verdict(self._recorder, self._plan, call, decide)
                if admission:
                    self._flight.start(call)
                return admission
        finally:
            self._nudge()

    async def end_call(
        self, call_id: str, outcome: Literal["ok", "error", "unknown"] = "ok", result: str = ""
    ) -> None:
        if outcome not in ("ok", "error", "unknown"):
            raise InvalidInputError(f"outcome: is 'ok', 'error' or 'unknown', not {outcome!r}")
        self.close_call(call_id, outcome, str(result))
        await self._recorder.flush()

    def close_call(
        self, call_id: str, outcome: CallOutcome, result: str = "", ran_with: Json | None = None
    ) -> None:
        """Note how a call ended, if it is one of this turn's that is still open."""
        if call := self._flight.end(call_id, ran=outcome not in ("withdrawn", "denied")):
            if ran_with is not None and ran_with != call.input:
                call = replace(call, input=self._recorder.scrub_json(ran_with))
            ended = outcomes.Ended(call, outcome, self._recorder.scrub(result))
            self._recorder.note(partial(outcomes.end_call, ended=ended))
            self._nudge()

    def saw_result(self, call_id: str, text: str) -> None:
        self._flight.saw_result(call_id, text)
        self._nudge()

    async def block_when_doomed(self, call: ToolCall) -> BlockReason:
        def objection(desk: DeskState) -> BlockReason | None:
            over = self._stopping or not self.logged
            return gate.objection(self._journal.draft(desk), call) or (
                "turn_ended" if over else None
            )

        while not (reason := objection(self._journal.state)):
            await self._journal.until(objection)
        self._recorder.note(partial(gate.block_in_turn, plan=self._plan, call=call, reason=reason))
        return reason

    async def start_agent(self, agent_id: str) -> str:
        """The text to give a subagent as it starts."""
        seq = self.opening.seq
        text = await self._recorder.commit(lambda d: gate.start_agent(d, seq, agent_id))
        return frame.stamp(text, self._recorder.marker)

    async def agent_round_over(self, agent_id: str) -> None:
        await self._recorder.flush()
        self._informed[agent_id] = self._journal.state.seq

    # Handing over

    async def after_call(self, call_id: str) -> str:
        """The text to put beside a call's result.

        With no message in sight it does not wait for the store. The end of the round does.
        """
        # Parallel calls' texts land in any order, so a round has one hand-over before its last.
        desk = self._journal.state
        first = not self._handed and not self._flight.activity.hooks and not self._must_end(desk)
        open_ = Action.HAND_OVER in self._step(Signal.CALL_ENDED)
        if not (open_ and first and handover.due(desk)):
            return ""
        parcel = await self._hand(handover.HOOK)
        if parcel.text:
            self._flight.await_result(call_id)
        return parcel.text

    async def after_round(self) -> tuple[str, bool]:
        """The rest of the text for the next request, and whether to make that request."""
        parcel, actions = Parcel(), self._step(Signal.ROUND_OVER)
        for action in actions:
            if action is Action.HAND_OVER:
                parcel = await self._hand(handover.HOOK)
            self._act(action)
        self._flight.round_over()
        if Action.REFUSE in actions:
            return "", False
        if parcel.stuck or self._must_end(self._journal.state):
            self.stop(Ending("cut"))
        return parcel.text, not self._stopping

    async def take_text(self) -> str:
        wanted = Action.HAND_OVER in self._step(Signal.TEXT_WANTED)
        text = (await self._hand(handover.TEXT)).text if wanted else ""
        self.raise_if_cancelled()
        return text

    async def _hand(self, capacity: Capacity) -> Parcel:
        def hand(d: Draft) -> Parcel:
            turn = d.desk.runs(self.opening.seq)
            open_ = turn and not turn.cancel and not self._stopping
            return handover.hand(d, capacity) if open_ else Parcel()

        try:
            with self._flight.in_hook():
                parcel = await self._recorder.commit(hand)
        except StoreUnavailableError:
            self._doubt_hand_over()
            return Parcel()
        finally:
            self._nudge()
        self._handed += [message.trigger_id for message in parcel.messages]
        return parcel._replace(text=frame.stamp(parcel.text, self._recorder.marker))

    def _doubt_hand_over(self) -> None:
        """The store failed, but may have committed it all the same. Its text is going nowhere."""
        given = {*self._in_request, *self._handed}
        self._recorder.note(partial(handover.keep_only, turn_seq=self.opening.seq, given=given))
        self.stop(Ending("cut"))

    # Cutting

    def writing(self, call: ToolCall) -> None:
        """Say that the model has begun to write a call's input."""
        self._flight.writing(call, when_slow=self._nudge)

    async def next_cut(self) -> str | None:
        """Wait to cut the request. Gives a prompt to pre-empt it, "" to interrupt, None if over."""
        if self._phase is Phase.CUTTING:
            async with move_on_after(INTERRUPT_AGAIN_SECONDS):
                await self._journal.until(lambda _: self._over)
        # As a lookout, it puts the cut for a message from this process in that message's commit.
        self._journal.lookouts.add(self._cut_if_due)
        try:
            await self._journal.until(lambda desk: self._cut_if_due(desk) or self._over)
        finally:
            self._journal.lookouts.remove(self._cut_if_due)
        cut, self._cut = self._cut, None
        try:
            parcel = await cut if cut else None
        except StoreUnavailableError:
            parcel = None
            self._doubt_hand_over()
        if not parcel:
            self.stop(Ending("cut"))
            return None if self._over else ""
        self._flight.cut()
        self._handed += [message.trigger_id for message in parcel.messages]
        self.signal(Signal.PREEMPTED)
        return frame.stamp(parcel.text, self._recorder.marker)

    def _must_end(self, desk: DeskState) -> bool:
        turn = desk.runs(self.opening.seq)
        return bool(self._stopping or not turn or turn.closing)

    def _cut_wanted(self, desk: DeskState) -> bool:
        call = self._flight.slow_to_write
        doomed = call and cutting.doomed(self._journal.draft(desk), call)
        return bool(doomed) or self._must_end(desk)

    def _cut_if_due(self, desk: DeskState) -> bool:
        """Whether a cut has begun, which `next_cut` must see through."""
        if (
            not self._cut
            and Action.CUT in lifecycle.step(self._phase, Signal.MESSAGE_ARRIVED)[1]
            and self._cut_wanted(desk)
            and self._flight.activity.allows_cut(urgent=self._must_end(desk))
        ):
            self._step(Signal.MESSAGE_ARRIVED)
            self._cut = self._begin_cut()
            self._journal.head.wake()
        return bool(self._cut)

    def _begin_cut(self) -> Awaitable[Parcel | None]:
        if call := self._flight.slow_to_write:
            self._recorder.note(partial(cutting.block_unwritten, plan=self._plan, call=call))
        self._flight.written()
        for call_id, text in self._flight.stopped.items():
            self.close_call(call_id, "denied", text)
        if self._stopping:  # no prompt will follow, so it does not wait for the store
            return asyncio.sleep(0)
        return self._recorder.commit(lambda d: cutting.cut_in(d, self.opening.seq))

    # Ending

    def stop(self, ending: Ending) -> None:
        """Admit nothing more, and end as soon as no side effect runs."""
        self._stopping = self._stopping or ending
        self._journal.head.wake()

    def spoil(self, ending: Ending) -> None:
        """The request has lost part of what it was given, so no answer to it counts."""
        self._in_request, self._spoilt = [], ending
        self.stop(ending)

    async def rest(self, unless: Callable[[], bool] = bool) -> None:
        """Wait until no hook is at work and no side effect runs."""
        await self._journal.until(lambda _: self._flight.activity.at_rest or unless())

    def raise_if_cancelled(self) -> None:
        if self.logged and (cancel := self.logged.cancel):
            raise TurnCancelledError(cancel.reason, cancel.sender)

    def drive(self, driver: Callable[[], Coroutine[Any, Any, Ending]]) -> asyncio.Task[Ending]:
        """Start the task that talks to the runtime. `finish` waits for it."""
        if self._driver:
            raise InvalidInputError("A turn can be run only once.")
        self._driver = asyncio.create_task(driver())
        return self._driver

    async def finish(self, ending: Ending | None = None) -> Ending:
        """Run the finalizer. `ending` is for a turn that is left before its runtime has ended."""
        if self._driver:
            self.stop(replace(ending or Ending("halted", "the host left the turn"), intact=True))
            await asyncio.wait([self._driver])
            ending = _ending_of(self._driver)
        ending = self._spoilt or ending or self._end_own_loop()
        if ending.outcome == "completed" and not self._driver:
            self._act(Action.CONFIRM)
        elif ending.outcome == "completed":  # structured output ends it with no further request
            self._recorder.note(handover.doubt_hooks)
        self._flight.written()
        self.signal(Signal.RESULT)
        ending = replace(
            ending,
            detail=self._recorder.scrub(ending.detail),
            output=self._recorder.scrub_json(ending.output),
            answered=self._answered and not self._spoilt,
            model=ending.model or self._plan.model,
        )
        self._recorder.note(partial(self._end, ending))
        await self._recorder.flush()
        return ending

    def _end(self, ending: Ending, d: Draft) -> None:
        """A conversation that holds what the store has lost is never saved or resumed."""
        intact = ending.intact and self._losses == self._journal.losses
        finalizer.end_turn(d, self.opening.seq, replace(ending, intact=intact))

    def _end_own_loop(self) -> Ending:
        """Nothing is answered without evidence of a model: a call, `confirm()` or a reply."""
        if not self._answered and not self.reply:
            return Ending("stopped", "no model was asked", intact=False)
        self._act(Action.CONFIRM)
        speech = Speech(self._recorder)
        speech.within(self.trigger.id)
        speech.end(self.reply)
        return self._stopping or Ending("completed", intact=False)


def _ending_of(driver: asyncio.Task[Ending]) -> Ending:
    if driver.cancelled():
        return Ending("stopped", "its runner stopped", intact=False)
    if failure := driver.exception():
        return Ending("crashed", f"the CLI failed with {type(failure).__name__}", intact=False)
    return driver.result()
