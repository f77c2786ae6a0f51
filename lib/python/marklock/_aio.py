# SPDX-License-Identifier: MIT
"""The coroutines of Condition.

A lock belongs to a thread, which all the tasks of a loop have in common.
So nothing here holds one across an await.
"""

import asyncio
import math
import os
from collections import abc
from contextlib import contextmanager
from typing import TypeVar

from ._marklock import Condition

_T = TypeVar("_T")

# No descriptor tells of a release, so a busy lock is tried again after a
# pause that doubles from the first to the longest, in seconds.
_FIRST_PAUSE = 0.0005
_LONGEST_PAUSE = 0.02


class _Watcher:
    """One descriptor for all the tasks of a loop that await a condition."""

    def __init__(self, condition: Condition) -> None:
        self.fd = condition._watch()
        self.events: set[asyncio.Event] = set()

    def deliver(self) -> None:
        try:
            os.read(self.fd, 8)
        except BlockingIOError:
            return
        for event in self.events:
            event.set()


_watchers: dict[tuple[asyncio.AbstractEventLoop, Condition], _Watcher] = {}


@contextmanager
def _watching(condition: Condition) -> abc.Iterator[asyncio.Event]:
    """Give an event that each notify from now on sets."""
    if condition._is_owned():
        raise RuntimeError(
            "release the lock before awaiting its condition; "
            "wait_for_async() takes it for the predicate"
        )
    loop = asyncio.get_running_loop()
    watcher = _watchers.get((loop, condition))
    if watcher is None:
        watcher = _watchers[loop, condition] = _Watcher(condition)
        loop.add_reader(watcher.fd, watcher.deliver)
    else:
        watcher.deliver()  # earlier notifies are for the earlier tasks

    event = asyncio.Event()
    watcher.events.add(event)
    try:
        yield event
    finally:
        watcher.events.remove(event)
        if not watcher.events:
            del _watchers[loop, condition]
            loop.remove_reader(watcher.fd)
            condition._unwatch(watcher.fd)


def _deadline(timeout: float | None) -> float | None:
    if timeout is None:
        return None
    if math.isnan(timeout):
        raise ValueError("the timeout is NaN")
    return asyncio.get_running_loop().time() + timeout


async def _set_in_time(event: asyncio.Event, deadline: float | None) -> bool:
    try:
        async with asyncio.timeout_at(deadline):
            await event.wait()
    except TimeoutError:
        pass
    return event.is_set()


async def _call_locked(
    condition: Condition, call: abc.Callable[[], _T]
) -> _T:
    pause = _FIRST_PAUSE
    while not condition.acquire(False):
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    try:
        return call()
    finally:
        condition.release()


async def wait_async(
    condition: Condition, timeout: float | None = None
) -> bool:
    with _watching(condition) as notified:
        return await _set_in_time(notified, _deadline(timeout))


async def wait_for_async(
    condition: Condition,
    predicate: abc.Callable[[], _T],
    timeout: float | None = None,
) -> _T:
    deadline = _deadline(timeout)
    now = asyncio.get_running_loop().time
    with _watching(condition) as notified:
        while True:
            notified.clear()
            result = await _call_locked(condition, predicate)
            if result or (deadline is not None and now() >= deadline):
                return result
            await _set_in_time(notified, deadline)
