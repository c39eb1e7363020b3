"""An agent loop without the SDK. It gets the hand-over and the finalizer, but has no gate."""

import asyncio

from midturn import EventBus, SteeringInbox


async def model(conversation):
    """A scripted stand-in for your model: it asks for one tool, and then answers."""
    if len(conversation) == 2:
        return "tool", "quote"
    return "reply", f"(scripted) Buying {50 if 'make it 50' in conversation[-1] else 500}."


async def main():
    async with EventBus("loop.db") as bus:
        inbox = SteeringInbox(bus, "equities")
        await inbox.send("buy 500 INFY", sender="asha")
        async with inbox.turn() as turn:
            conversation = [inbox.instructions, turn.prompt]
            while True:
                kind, text = await model(conversation)
                await inbox.confirm()  # the model has answered, so it has read what it was sent
                if kind == "reply":
                    turn.reply = text
                    break
                await inbox.send("make it 50", sender="asha")  # typed while the tool runs
                conversation.append("last 1520.40")
                if waiting := await inbox.take_text():
                    conversation.append(waiting)
        print(conversation[-1], turn.reply, sep="\n")


asyncio.run(main())
