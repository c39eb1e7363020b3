"""The webhook bot of the examples, against its mock chat service."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_bot_answers_each_thread_once_through_retries_bursts_edits_and_files(tmp_path):
    command = [sys.executable, EXAMPLES / "chat_service.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        url = service.stdout.readline().split()[-1]
        with subprocess.Popen([sys.executable, EXAMPLES / "chat_bot.py", url], cwd=tmp_path) as bot:
            try:
                *replies, refusal = service.communicate(timeout=90)[0].splitlines()
            finally:
                service.kill()
                bot.terminate()
    assert replies == [
        "-100200:7: (scripted) I have read: sell 20 TCS; buy 50 INFY",
        "-100200:8: (scripted) I have read: WIPRO,70",
        "-100200:7: (scripted) I have read: sell 20 TCS; buy 50 INFY; sell 2 TCS",
    ]
    assert refusal.startswith("-100200:8: Not sent.")
    assert "photo.png" in refusal
    assert bot.returncode == 0
    assert len((EXAMPLES / "chat_bot.py").read_text().splitlines()) < 80
