"""Keeps one engine's threads out of the next one's turn."""

import time

_LONGEST_SPIN = 0.3


def let_threads_rest() -> None:
    """Waits until the last engine's threads have stopped spinning."""
    end, pause = time.perf_counter() + _LONGEST_SPIN, 0.01
    while time.perf_counter() < end:
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return
