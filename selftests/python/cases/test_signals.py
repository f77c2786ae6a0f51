# SPDX-License-Identifier: GPL-2.0
"""Signals and other threads, while the main thread is blocked."""

import os
import signal
import threading
import unittest

import marklock
from support import (FORK, PATIENCE, finish, is_free, start, start_holder,
                     until, until_blocked)


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


class Signals(unittest.TestCase):
    def handle(self, number, handler):
        self.addCleanup(signal.signal, number, signal.signal(number, handler))

    def setUp(self):
        # A background job starts with SIGINT ignored.
        self.handle(signal.SIGINT, signal.default_int_handler)

    def once_blocked(self, lock, role, action):
        """Act in a thread, which can only run if the GIL is released."""
        def run():
            until_blocked(lock, 1, role)
            action()

        thread = threading.Thread(target=run)
        thread.start()
        self.addCleanup(thread.join)

    def test_ctrl_c_ends_an_acquire(self):
        lock = marklock.RLock()
        start_holder(lock.acquire)
        for acquire in lock.acquire, lock.acquire_shared:
            with self.assertRaises(KeyboardInterrupt):
                self.once_blocked(lock, "entering", interrupt)
                acquire()

    def test_handlers_run_throughout_an_acquire(self):
        lock, calls = marklock.RLock(), []
        start_holder(lock.acquire)

        def tick(*_):
            calls.append(1)
            if len(calls) == 3:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.05)

        self.handle(signal.SIGALRM, tick)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        self.assertRaises(TimeoutError, lock.acquire)

    def test_ctrl_c_ends_a_wait(self):
        for condition in (marklock.Condition(),
                          marklock.Condition(marklock.RLock())):
            with self.assertRaises(KeyboardInterrupt), condition:
                self.once_blocked(condition, "waiting", interrupt)
                condition.wait()
            self.assertTrue(is_free(condition))

    def test_a_signal_to_another_thread_ends_a_wait(self):
        condition = marklock.Condition()
        with self.assertRaises(KeyboardInterrupt), condition:
            self.once_blocked(condition, "waiting",
                              lambda: signal.raise_signal(signal.SIGINT))
            condition.wait()

    def test_a_wait_goes_on_after_a_handler(self):
        condition, calls = marklock.Condition(), []
        self.handle(signal.SIGINT, lambda *_: calls.append(1))

        def interrupt_then_notify():
            interrupt()
            until(lambda: calls)
            until_blocked(condition, 1, "waiting")
            self.assertEqual(calls, [1])
            with condition:
                calls.append(2)
                condition.notify()

        with condition:
            self.once_blocked(condition, "waiting", interrupt_then_notify)
            self.assertTrue(condition.wait(PATIENCE))
            self.assertEqual(calls, [1, 2])

    def test_a_notify_just_after_a_signal_is_not_lost(self):
        self.handle(signal.SIGINT, lambda *_: None)
        region = marklock.Region(size=8)
        for condition in (marklock.Condition(),
                          marklock.Condition(region.lock())):
            def interrupt_and_notify():
                with condition:
                    interrupt()
                    until_blocked(condition, 1, "entering")
                    condition.notify()

            with condition:
                self.once_blocked(condition, "waiting", interrupt_and_notify)
                self.assertTrue(condition.wait(PATIENCE))

    def test_a_handler_that_was_set_anew_is_seen(self):
        condition = marklock.Condition()
        for restarts in False, True, False:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.siginterrupt(signal.SIGINT, not restarts)
            with self.assertRaises(KeyboardInterrupt), condition:
                self.once_blocked(condition, "waiting", interrupt)
                condition.wait()

    def test_a_handler_may_notify(self):
        condition = marklock.Condition()
        self.handle(signal.SIGINT, lambda *_: condition.notify())
        with condition:
            self.once_blocked(condition, "waiting", interrupt)
            self.assertTrue(condition.wait(PATIENCE))

    def test_a_child_that_a_thread_forked_gets_ctrl_c(self):
        ours, theirs = marklock.Condition(), marklock.Condition()
        children = []

        def wait():
            with self.assertRaises(KeyboardInterrupt), theirs:
                theirs.wait()

        def fork():
            children.append(start(FORK, wait))
            with ours:
                ours.notify()

        with ours:
            self.once_blocked(ours, "waiting", fork)
            ours.wait()
        until_blocked(theirs, 1, "waiting")
        os.kill(children[0].pid, signal.SIGINT)
        finish(children[0])
