"""Where a store was opened. Its threads and sockets answer nowhere else, so a call would hang."""

import asyncio
import os


class Home:
    def __init__(self) -> None:
        self._pid, self._loop = os.getpid(), asyncio.get_running_loop()

    def check(self) -> None:
        if os.getpid() != self._pid:
            raise RuntimeError("This EventBus was opened before a fork. Open one in each process.")
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError(
                "This EventBus was opened on another event loop. "
                "Open one on each loop, or use a BlockingBus."
            )
