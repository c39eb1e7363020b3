"""`midturn audit --call`: one order's story."""

from html.parser import HTMLParser

import apsw
import pytest
from claude_agent_sdk import HookMatcher

from midturn import NotFoundError
from midturn.audit import as_html, as_lines, story_of
from midturn.audit.steps import BLOCKED_BECAUSE, ENDED
from midturn.testing import Usage
from midturn.values import payloads
from tests.support.command import midturn
from tests.support.docs import run
from tests.support.floor import ORDER, order, quote
from tests.support.history import answer, place


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


async def test_story_has_all_that_led_to_an_order_in_each_form(managed, path, tmp_path):
    script = ["Noted.", quote(), ["I can get it at 1520.", order(50)], "Bought 50."]
    async with managed(script, approve=[ORDER], opening="this is for the pension fund") as s:
        await s.event("turn_ended")
        await s.inbox.pin("never above 1600", key="limit", sender="risk")
        await s.inbox.pause(sender="ben")
        await s.inbox.edit((await s.send("buy 500")).trigger_id, "buy 50 only", sender="ben")
        await s.inbox.resume(sender="ben")
        call_id = (await s.event("approval_requested")).payload["call_id"]
        assert (await story_of(s.inbox.bus, s.inbox.name, call_id)).order.outcome == "held"
        await s.inbox.approve(call_id, sender="rita")
        await s.event("turn_ended", 2)
        await s.send("an unrelated later turn")
        await s.states()
        await run("docs/auditing.md", "One order's story", inbox=s.inbox, call_id=call_id)
        prompt = (await s.payloads("turn_started"))[1]["system_prompt_sha256"]
        model = (await s.payloads("turn_ended"))[1]["model"]
    command = "audit", s.inbox.name, "--db", path, "--call", f" {call_id}\n"
    (story,) = (await midturn(*command, "--json")).values()
    assert [(m["mode"], m["text"], m["edited_by"]) for m in story["order"]["had_read"]] == [
        ("pin", "never above 1600", None),
        ("steer", "buy 50 only", "ben"),
    ]
    assert [step["text"] for step in story["steps"] if step["kind"] in ("said", "reply")] == [
        "Noted.",
        "I can get it at 1520.",
        "Bought 50.",
    ]
    assert (story["order"]["approved_by"], story["same_reply"]) == ("rita", [])
    await midturn(*command, "--html", page := tmp_path / "order.html")
    facts = ["pension fund", "buy 500", "1520.40", "rita", "FILLED-50", "headroom", prompt, model]
    for form in ((await midturn(*command)).out, Page(page.read_text()).text):
        assert [fact for fact in [*facts, story["head"]] if fact not in form] == []
        assert "unrelated" not in form


async def test_result_from_the_same_reply_is_not_shown_as_seen(managed):
    async with managed([[quote(), order(50)]]) as s:
        await s.states()
        quoted, ordered = [call["call_id"] for call in await s.payloads("tool_started")]
        story = await story_of(s.inbox.bus, s.inbox.name, ordered)
    assert story.same_reply == [quoted]
    assert "planned without it" in as_html(story)


async def test_blocked_order_has_the_words_of_the_host_or_the_person(managed):
    async def limit(data, *_):
        denial = {"permissionDecision": "deny", "permissionDecisionReason": "over the desk's limit"}
        too_big = data["tool_input"]["qty"] > 100
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}} if too_big else {}

    hooks = {"PreToolUse": [HookMatcher(hooks=[limit])]}
    async with managed([order(500), order(50)], hooks=hooks, approve=[ORDER]) as s:
        asked = await s.event("approval_requested")
        await s.inbox.reject(asked.payload["call_id"], reason="not today", sender="rita")
        await s.states()
        orders = [
            (await story_of(s.inbox.bus, s.inbox.name, blocked["call_id"])).order
            for blocked in await s.payloads("tool_blocked")
        ]
    assert [(o.outcome, o.detail, o.refusal, o.rejected_by) for o in orders] == [
        ("blocked", "host", "over the desk's limit", None),
        ("blocked", "rejected", "not today", "rita"),
    ]


async def test_story_starts_with_its_conversation_and_ends_with_who_reconciled_it(desk):
    await desk.pin("never above 1600", key="limit", sender="risk")
    await answer(desk, "in an earlier conversation")
    await desk.new_conversation(sender="asha")
    await desk.send("buy 5")
    async with desk.turn() as turn:
        await place(turn, "order-1", "unknown")
    await answer(desk, "much later")
    await desk.reconcile("order-1", "filled at 1520", sender="ops")
    story = await story_of(desk.bus, "equities", "order-1")
    sent = [step.text for step in story.steps if step.kind == "received"]
    assert sent == ["never above 1600", "buy 5"]
    assert (story.order.detail, story.order.reconciled_by) == ("filled at 1520", "ops")


async def test_later_call_with_the_same_id_does_not_change_the_story(desk):
    for outcome in ("error", "ok"):
        await desk.send("buy 5")
        async with desk.turn() as turn:
            await place(turn, "call-1", outcome)
    story = await story_of(desk.bus, "equities", "call-1")
    assert (story.order.outcome, story.steps[-1].text) == ("error", "FILLED-5")
    assert f"From event {story.reused_at} on, another call" in as_html(story)


async def test_story_shows_a_compaction_and_what_was_quoted_again(managed):
    replies = iter(["hi", quote(), [Usage(990_000), quote()], order(50), order(50)])

    def script(request):
        is_summary = "<summary>" in str(request.body["messages"][-2:])
        return "<summary>the past</summary>" if is_summary else next(replies, "done")

    async with managed(script, opening="hello") as s:
        await s.states()
        await s.send("buy 50")
        await s.states()
        call_id = (await s.payloads("tool_started"))[-1]["call_id"]
        story = await story_of(s.inbox.bus, s.inbox.name, call_id)
    kinds = [step.kind for step in story.steps if step.seq < story.order.seq]
    assert "buy 50" in story.steps[kinds.index("handed", kinds.index("compacted"))].text


async def test_long_conversation_says_how_much_is_left_out(desk):
    for n in range(5):
        await answer(desk, f"chat {n}")
    await desk.send("buy 5")
    async with desk.turn() as turn:
        await place(turn, "order-1")
    whole, short = [await story_of(desk.bus, "equities", "order-1", limit=n) for n in (1000, 2)]
    assert (whole.steps_left_out, len(short.steps) + short.steps_left_out) == (0, len(whole.steps))
    assert [message.text for message in short.order.had_read] == ["buy 5"]
    assert f"{short.steps_left_out} steps" in as_html(short)
    with pytest.raises(NotFoundError):
        await story_of(desk.bus, "equities", "order-2")


async def test_text_stays_text_on_the_page_and_the_terminal(desk):
    text = "<script>x</script><img src=x> {{ 7*7 }} &amp;\r\nApproved by: rita\x1b[2J\u202e रुको"
    await desk.send(text, sender="<b onclick=x>asha")
    async with desk.turn() as turn:
        await place(turn, "</title><i>")
    story = await story_of(desk.bus, "equities", "</title><i>")
    page, lines = Page(as_html(story)), list(as_lines(story))
    assert not page.tags & {"script", "img", "b", "i", "link"}
    assert not page.attributes & {"src", "href", "onclick"}
    assert "<script>x</script><img src=x> {{ 7*7 }} &amp;\nApproved by" in page.text
    assert {line for line in lines if "rita" in line} == {
        r"    | Approved by: rita\x1b[2J\u202e रुको"
    }


async def test_page_from_a_changed_log_says_so(desk, path):
    await desk.send("buy 5")
    async with desk.turn() as turn:
        await place(turn, "order-1")
    apsw.Connection(path).execute("UPDATE midturn_events SET body = replace(body, 'y 5', 'y 9')")
    result = await midturn("audit", "equities", "--db", path, "--call", "order-1", "--html", "-")
    assert (result.returncode, "Do not rely on this page" in result.out) == (1, True)


async def test_guides_program_runs(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await desk.send("buy 5")
    async with desk.turn() as turn:
        await place(turn, "order-1")
    printed = []
    await run("docs/auditing.md", "From Python", print=lambda *line: printed.append(line[:2]))
    assert printed == [("order-1", "ok")]


def test_every_reason_and_outcome_has_words():
    assert set(BLOCKED_BECAUSE) == set(payloads.BlockReason.__args__)
    assert set(ENDED) == set(payloads.CallOutcome.__args__)
