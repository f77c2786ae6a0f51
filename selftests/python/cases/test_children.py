# SPDX-License-Identifier: GPL-2.0
"""Passing locks to children, and their deaths, under each start method."""

import functools
import multiprocessing
import os
import signal
import unittest

import marklock
from support import (FORK, PATIENCE, die_holding, finish, is_free,
                     kill_a_holder, notify, start, start_holder, until,
                     until_blocked)


def add(value, array, locks):
    for _ in range(2000):
        with value.get_lock(), locks[-1]:
            value.value += 1
            array[0] += 1


def adopt(value):
    global shared
    shared = value


def tear():
    with shared.get_lock():
        shared.value = -1
        os.kill(os.getpid(), signal.SIGKILL)


def read():
    return shared.value


def mend(value):
    value.value = 7


def write(region):
    with region.lock():
        region.buf[8] = 9


class Children:
    def test_value_and_array(self):
        value = self.context.Value("i", lock=marklock.RLock())
        array = self.context.Array("i", 1, lock=marklock.RLock())
        locks = [marklock.RLock() for _ in range(3000)]
        for child in [start(self.context, add, value, array, locks)
                      for _ in range(2)]:
            finish(child)
        self.assertEqual((value.value, array[0]), (4000, 4000))

    def test_conditions(self):
        value = self.context.RawValue("i")
        for condition in (marklock.Condition(),
                          marklock.Condition(marklock.RLock())):
            with condition:
                child = start(self.context, notify, condition, value)
                self.assertTrue(condition.wait(PATIENCE))
            finish(child)

    def test_region(self):
        with marklock.Region(size=16) as region:
            finish(start(self.context, write, region))
            self.assertEqual(region.buf[8], 9)

    def test_a_kill_raises_until_recover(self):
        lock = marklock.RLock()
        kill_a_holder(lock, self.context)
        for manager in lock, lock.shared(), lock:
            with self.assertRaises(marklock.OwnerDied), manager:
                self.fail("entered")
            self.assertRaises(marklock.OwnerDied, is_free, lock)
        self.assertIs(lock.recover(), True)
        self.assertIs(lock.recover(), False)
        self.assertTrue(is_free(lock))

    def test_a_pool_goes_on_after_a_kill(self):
        lock = marklock.RLock()
        value = self.context.Value("i", lock=lock)
        lock.repair = functools.partial(mend, value)
        with self.context.Pool(1, adopt, (value,)) as pool:
            pool.apply_async(tear)
            self.assertEqual(pool.apply_async(read).get(PATIENCE), 7)


class Fork(Children, unittest.TestCase):
    context = FORK


class Spawn(Children, unittest.TestCase):
    context = multiprocessing.get_context("spawn")


class Forkserver(Children, unittest.TestCase):
    context = multiprocessing.get_context("forkserver")


class Deaths(unittest.TestCase):
    def test_a_lock_is_in_no_file(self):
        def files():
            with open("/proc/self/maps") as maps:
                return {line.split(None, 5)[5] for line in maps
                        if line.split()[1].endswith("s")}

        before = files()
        locks = [marklock.RLock() for _ in range(140_000)]
        with locks[-1]:
            memfd = "/memfd:marklock (deleted)\n"
            self.assertIn(memfd, files())
            self.assertLessEqual(files() - before, {memfd})

    def test_a_blocked_contender_repairs(self):
        repairs = FORK.RawValue("i")
        lock = marklock.RLock(repair=functools.partial(mend, repairs))
        holder = start_holder(lock.acquire)
        contender = start(FORK, lambda: lock.acquire() and lock.release())
        until_blocked(lock, 1, "entering")
        holder.kill()
        finish(contender)
        self.assertEqual(repairs.value, 7)
        self.assertTrue(is_free(lock))

    def test_a_failed_repair_is_tried_again(self):
        lock = marklock.RLock(repair=lambda: 1 / 0)
        kill_a_holder(lock)
        self.assertRaises(ZeroDivisionError, lock.acquire)
        self.assertRaises(ZeroDivisionError, is_free, lock)
        self.assertRaises(ZeroDivisionError, lock.recover)
        seen = []
        lock.repair = lambda: seen.append(is_free(lock))
        with lock.shared(), lock.shared():
            self.assertEqual(seen, [False])
        self.assertTrue(is_free(lock))

    def wait_for_a_death(self, condition):
        child = start(FORK, die_holding, condition.acquire)
        self.addCleanup(finish, child, -signal.SIGKILL)
        return condition.wait()

    def test_a_wait_repairs(self):
        repairs = []
        condition = marklock.Condition(repair=lambda: repairs.append(1))
        with condition:
            self.assertTrue(self.wait_for_a_death(condition))
        self.assertEqual(repairs, [1])

    def test_a_wait_raises_and_the_block_releases(self):
        condition = marklock.Condition(marklock.RLock())
        with self.assertRaises(marklock.OwnerDied), condition, condition:
            self.wait_for_a_death(condition)
        self.assertRaises(marklock.OwnerDied, is_free, condition)
        self.assertTrue(condition.recover())

    def test_recover_inside_the_block(self):
        condition, repairs = marklock.Condition(), []
        with condition:
            with self.assertRaises(marklock.OwnerDied):
                self.wait_for_a_death(condition)
            self.assertTrue(condition.recover(lambda: repairs.append(1)))
        self.assertEqual(repairs, [1])
        self.assertTrue(is_free(condition))

    def test_a_dead_waiter_takes_no_notify(self):
        condition, asleep = marklock.Condition(), FORK.RawValue("i")

        def wait():
            with condition:
                asleep.value += 1
                condition.wait()

        first = start(FORK, wait)
        until(lambda: asleep.value == 1)
        second = start(FORK, wait)
        until(lambda: asleep.value == 2)
        with condition:
            first.kill()
            first.join()
            condition.notify()
        finish(second)
