# SPDX-License-Identifier: GPL-2.0
"""The likeness to multiprocessing, the shared mode, and bad input."""

import gc
import multiprocessing
import os
import pickle
import sys
import time
import unittest
import weakref

import marklock
from support import (FORK, PATIENCE, finish, in_thread, is_free, start,
                     start_holder, until)


def count_waiters(condition, asleep, woken):
    with condition:
        asleep.value += 1
        assert condition.wait() is True
        woken.value += 1


class Likeness:
    """Cases that multiprocessing must pass too."""

    def test_reentry(self):
        lock = self.module.RLock()
        with lock as entered:
            self.assertIs(entered, True)
            self.assertIs(lock.acquire(block=False), True)
            self.assertIsNone(lock.release())
            self.assertFalse(is_free(lock))
        self.assertTrue(is_free(lock))

    def test_timeouts(self):
        lock = self.module.RLock()
        start_holder(lock.acquire)
        self.assertIs(lock.acquire(False), False)
        self.assertIs(lock.acquire(False, 1000), False)
        self.assertIs(lock.acquire(timeout=-1), False)
        began = time.monotonic()
        self.assertIs(lock.acquire(True, timeout=0.05), False)
        self.assertGreaterEqual(time.monotonic() - began, 0.049)

    def test_errors(self):
        lock, condition = self.module.RLock(), self.module.Condition()
        for call in (lock.release, condition.release, condition.wait,
                     condition.notify, condition.notify_all):
            self.assertRaises(AssertionError, call)
        self.assertRaises(TypeError, lock.acquire, True, "1")
        self.assertRaises(TypeError, lock.acquire, True, 1, 2)
        self.assertRaises(TypeError, lock.acquire, True, block=True)
        self.assertRaises(TypeError, lock.acquire, blocking=True)
        for thing in lock, condition:
            with self.assertRaisesRegex(RuntimeError, "inheritance"):
                pickle.dumps(thing)
        with lock:
            self.assertRaises(AssertionError, in_thread, lock.release)

    def test_waits_that_time_out(self):
        condition = self.module.Condition()
        with condition, condition:
            self.assertIs(condition.wait(0.01), False)
            self.assertIs(condition.wait(timeout=-1), False)
            self.assertEqual(condition.wait_for(list, 0.01), [])
            self.assertEqual(condition.wait_for(lambda: 7), 7)
        self.assertTrue(is_free(condition))

    def test_notify_wakes_so_many_of_its_own_waiters(self):
        lock = self.module.RLock()
        ours, other = self.module.Condition(lock), self.module.Condition(lock)
        asleep, woken = FORK.RawValue("i"), FORK.RawValue("i")
        waiters = []
        for condition in other, ours, ours, ours, ours:
            waiters.append(start(FORK, count_waiters, condition, asleep,
                                 woken))
            until(lambda: asleep.value == len(waiters))
        for count, total in (0, 0), (2, 2), (1, 3), (sys.maxsize, 4):
            with lock:
                ours.notify(count)
            until(lambda: woken.value >= total)
            with lock:
                self.assertFalse(ours.wait(0.02))
                self.assertEqual(woken.value, total)
        with lock:
            other.notify_all()
        for waiter in waiters:
            finish(waiter)


class Theirs(Likeness, unittest.TestCase):
    module = multiprocessing


class Ours(Likeness, unittest.TestCase):
    module = marklock

    def test_bad_arguments(self):
        lock = marklock.RLock()
        self.assertRaises(TypeError, marklock.RLock, repair=1)
        self.assertRaises(TypeError, lock.recover, 1)
        self.assertRaises(TypeError, marklock.Condition, FORK.RLock())
        self.assertRaises(TypeError, marklock.Condition, lock, repair=print)
        self.assertRaises(TypeError, marklock.Condition, lock, offset=8)
        self.assertRaises(ValueError, lock.acquire, True, float("nan"))
        self.assertTrue(lock.acquire(timeout=float("inf")))
        lock.release()

    def test_readers_admit_readers_and_no_writer(self):
        lock = marklock.RLock()
        reader = start_holder(lock.acquire_shared)
        self.assertFalse(lock.acquire(timeout=0.03))
        with lock.shared():
            self.assertRaisesRegex(RuntimeError, "itself", lock.acquire)
        self.assertRaises(AssertionError, lock.release_shared)
        reader.kill()
        self.assertTrue(lock.acquire(timeout=PATIENCE))
        self.assertFalse(in_thread(lock.acquire_shared, True, 0.03))
        lock.release()

    def test_many_locks_take_few_descriptors_and_give_them_back(self):
        before = len(os.listdir("/proc/self/fd"))
        locks = [marklock.RLock() for _ in range(300_000)]
        self.assertLessEqual(len(os.listdir("/proc/self/fd")), before + 8)
        with marklock.Condition(locks[0]), locks[-1]:
            self.assertFalse(is_free(locks[0]))
            self.assertTrue(is_free(locks[1]))
        del locks
        self.assertLessEqual(len(os.listdir("/proc/self/fd")), before + 2)

    def test_a_lock_that_a_child_made_or_has_is_not_given_out_again(self):
        lock = marklock.RLock()

        def take(inherited=lock):
            inherited.acquire()
            marklock.RLock().acquire()

        start_holder(take)
        del lock, take
        self.assertTrue(all(is_free(marklock.RLock()) for _ in range(20)))

    def test_a_cycle_through_repair_is_collected(self):
        condition = marklock.Condition()
        condition.lock.repair = condition.notify_all
        reference = weakref.ref(condition)
        del condition
        gc.collect()
        self.assertIsNone(reference())
