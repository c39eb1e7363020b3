"""Voice notes, transcribed on this machine by Whisper.

pip install torch transformers      # and ffmpeg on the PATH; midturn needs none of them
python whisper_desk.py [MODEL]      # a name on the Hugging Face hub, or a folder

espeak-ng -w note.wav "Buy fifty shares"
midturn send equities --attach note.wav --db desks.db --wait
"""

import asyncio
import sys

from paper_desk import QUOTE, scripted_options
from transformers import pipeline

from midturn import Attachment, EventBus, SteeringInbox
from midturn.claude import Desk

MODEL = sys.argv[1] if len(sys.argv) > 1 else "openai/whisper-small"
whisper = pipeline("automatic-speech-recognition", model=MODEL)


async def transcribe(note: Attachment) -> str:
    # With timestamps, Whisper also takes notes of more than 30 seconds.
    heard = await asyncio.to_thread(whisper, note.data, return_timestamps=True)
    return heard["text"].strip()


async def main():
    async with EventBus("desks.db") as bus, scripted_options() as options:
        inbox = SteeringInbox(bus, "equities")
        await Desk(inbox, options, read_only=[QUOTE], transcribe=transcribe).run()


asyncio.run(main())
