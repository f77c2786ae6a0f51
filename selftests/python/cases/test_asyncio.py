# SPDX-License-Identifier: GPL-2.0
"""Awaiting a condition."""

import asyncio
import os
import unittest

import marklock
from support import (FORK, PATIENCE, finish, is_free, kill_a_holder, notify,
                     start, start_holder)


async def begun(coroutine):
    """A task that has run up to its first await."""
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    return task


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)

    async def test_a_notify_by_a_child_wakes_thousands_of_tasks(self):
        for condition in (marklock.Condition(),
                          marklock.Condition(marklock.RLock())):
            value = FORK.RawValue("i")
            tasks = [await begun(condition.wait_for_async(lambda: value.value))
                     for _ in range(2000)]
            plain = await begun(condition.wait_async(timeout=PATIENCE))
            self.assertFalse(plain.done() or tasks[0].done())
            finish(start(FORK, notify, condition, value))
            self.assertIs(await plain, True)
            self.assertEqual(await asyncio.gather(*tasks), [1] * 2000)

    async def test_timeouts(self):
        condition = marklock.Condition()
        self.assertIs(await condition.wait_async(0.01), False)
        self.assertEqual(await condition.wait_for_async(list, 0.01), [])
        self.assertFalse(await condition.wait_for_async(
            lambda: is_free(condition), timeout=0))

    async def test_a_busy_lock_blocks_no_loop_and_cancelling_cleans_up(self):
        condition = marklock.Condition()
        start_holder(condition.acquire)
        before = set(os.listdir("/proc/self/fd"))
        task = await begun(condition.wait_for_async(lambda: True))
        self.assertFalse(task.done())
        task.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await task
        self.assertLessEqual(len(os.listdir("/proc/self/fd")), len(before))

    async def test_a_death_raises(self):
        condition = marklock.Condition()
        task = await begun(condition.wait_for_async(lambda: False))
        kill_a_holder(condition)
        with self.assertRaises(marklock.OwnerDied):
            await task

    async def test_awaiting_with_the_lock_is_refused(self):
        condition = marklock.Condition()
        with condition, self.assertRaisesRegex(RuntimeError, "release"):
            await condition.wait_async()
