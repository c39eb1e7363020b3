"""Storing a message once, however often it is sent."""

import asyncio
from collections.abc import Callable
from functools import partial

from midturn.bus import archive
from midturn.bus.bus import EventBus, logs_of
from midturn.rules import accepting
from midturn.rules.accepting import Post
from midturn.rules.draft import Draft
from midturn.values.capacity import check_attachments
from midturn.values.views import Receipt

Accept = Callable[[Draft, Post], Receipt]


async def store(bus: EventBus, desk: str, post: Post, accept: Accept, *, fresh: bool) -> Receipt:
    """Commit a post by the rule `accept`. A `fresh` one has an id that nobody has seen."""
    journal, trigger, blobs = logs_of(bus).journal(desk), post.trigger, None
    if trigger.attachments:
        await journal.run(lambda d: accepting.check_limits(trigger, d.settings))
        await asyncio.to_thread(check_attachments, trigger.attachments)
        files = zip(post.received["attachments"], trigger.attachments, strict=True)
        blobs = {file["sha256"]: attachment.data for file, attachment in files}
    if fresh:
        return await journal.run(lambda d: accept(d, post), blobs)

    def unless_repeated(searched: int, d: Draft) -> Receipt | None:
        return None if accepting.may_repeat(d.desk, post, searched) else accept(d, post)

    searched = 0
    while not (receipt := await journal.run(partial(unless_repeated, searched), blobs)):
        searched = journal.state.seq
        found = await asyncio.gather(*(archive.events_about(bus, desk, i) for i in post.ids))
        if earlier := accepting.original(post, (event for some in found for event in some)):
            return await archive.receipt(bus, desk, *earlier)
    return receipt
