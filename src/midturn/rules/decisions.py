"""What people decide about a call that waits at the gate."""

from midturn.base.errors import InvalidInputError, NotAllowedError, NotFoundError
from midturn.base.validation import same_person
from midturn.rules import gate
from midturn.rules.draft import Draft
from midturn.rules.queue import advance, check_size
from midturn.values import payloads
from midturn.values.calls import ToolCall


def decide(d: Draft, call_id: str, approved: bool, reason: str, by: str) -> None:
    """Approve or reject a call. One that a timeout or a newer steer has doomed cannot be."""
    advance(d)
    check_size("max_text_bytes", len(reason.encode()), d.settings.max_text_bytes)
    approval = d.desk.approvals.get(call_id)
    if not approval or approval.approved is not None or gate.objection(d, approval.call):
        raise NotFoundError("call waiting for approval with the id", call_id)
    if approved and not d.settings.self_approval and _asked_for(d, approval.call, by):
        raise NotAllowedError(
            f"Call {call_id} was planned with a message from {by!r}, so someone else must approve."
        )
    d.emit(payloads.ApprovalSettled, call_id=call_id, approved=approved, reason=reason, by=by)


def _asked_for(d: Draft, call: ToolCall, person: str) -> bool:
    """A pin asks for no order: whoever set a limit may approve what is done under it."""
    read = set(gate.had_read(d.desk, call.agent_id))
    authors = {name for m in d.desk.work if m.trigger_id in read for name in m.authors}
    return any(same_person(author, person) for author in (*authors, *d.desk.answered_by))


def answer(d: Draft, call_id: str, answers: dict[str, str], by: str) -> None:
    """Answer the model's questions, each under its own text."""
    advance(d)
    asked = d.desk.questions.get(call_id)
    if not asked or asked.answers or gate.objection(d, asked.call):
        raise NotFoundError("open question with the id", call_id)
    size = sum(len(text.encode()) for text in answers.values())
    check_size("max_text_bytes", size, d.settings.max_text_bytes)
    texts = {_plain(question["question"]): question["question"] for question in asked.questions}
    given = {texts.get(_plain(text)): reply for text, reply in answers.items() if reply.strip()}
    if given.keys() != set(texts.values()):
        raise InvalidInputError(f"answers: needs one for each of {list(texts.values())}")
    exact = {text: given[text] for text in texts.values()}
    d.emit(payloads.QuestionAnswered, call_id=call_id, answers=exact, by=by)


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
