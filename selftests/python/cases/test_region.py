# SPDX-License-Identifier: GPL-2.0
"""Regions, and sharing one with peer.c."""

import errno
import os
import pathlib
import signal
import struct
import subprocess
import tempfile
import unittest

import marklock
from support import PATIENCE, is_free, until

SIZE, ANSWERED, QUESTION, ANSWER = 32, 8, 16, 24


class Regions(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.path = pathlib.Path(folder, "region")
        self.region = self.enterContext(marklock.Region(self.path, SIZE))

    def peer(self, action):
        peer = subprocess.Popen([os.environ["PEER"], self.path, action])
        self.addCleanup(peer.wait)
        self.addCleanup(peer.kill)
        return peer

    def answer(self):
        return struct.unpack_from("q", self.region, ANSWER)[0]

    def test_notifies_go_both_ways(self):
        lock, peer = self.region.lock(), self.peer("answer")
        answered = marklock.Condition(lock, offset=ANSWERED)
        until(self.answer)
        with lock:
            struct.pack_into("q", self.region.buf, QUESTION, 21)
            marklock.Condition(lock).notify()
            self.assertTrue(answered.wait(PATIENCE))
            self.assertEqual(self.answer(), 42)
        self.assertEqual(peer.wait(PATIENCE), 0)

    def test_python_repairs_after_c(self):
        seen = []
        self.assertEqual(self.peer("die").wait(PATIENCE), -signal.SIGKILL)
        with self.region.lock(repair=lambda: seen.append(self.answer())):
            self.assertEqual(seen, [-1])

    def test_c_is_told_of_a_death_that_python_did_not_repair(self):
        lock = self.region.lock()
        self.peer("die").wait(PATIENCE)
        self.assertRaises(marklock.OwnerDied, lock.acquire)
        self.assertEqual(self.peer("abandon").wait(PATIENCE), 0)
        with self.assertRaises(OSError) as caught:
            lock.acquire()
        self.assertEqual(caught.exception.errno, errno.ENOTRECOVERABLE)
        self.assertTrue(lock.recover())
        self.assertTrue(is_free(lock))

    def test_joining_by_path_and_by_descriptor(self):
        self.region.buf[ANSWER] = 5
        for file in str(self.path), self.region.fileno():
            with marklock.Region(file) as other:
                self.assertEqual((other.size, other.buf[ANSWER]), (SIZE, 5))

    def test_bad_input(self):
        for offset in -8, 4, SIZE:
            with self.assertRaisesRegex(ValueError, f"offset {offset} "):
                self.region.lock(offset)
        with self.assertRaisesRegex(ValueError, "that of the lock"):
            marklock.Condition(self.region.lock(), offset=0)
        self.assertRaises(ValueError, marklock.Region)
        self.assertRaises(ValueError, marklock.Region, self.path, -1)
        self.assertRaises(OSError, marklock.Region, self.path, 2 * SIZE)
        self.assertRaises(OSError, marklock.Region, -1)
        self.assertRaises(FileNotFoundError, marklock.Region,
                          self.path.with_name("absent"))

    def test_close(self):
        lock = self.region.lock()
        condition = marklock.Condition(lock)
        with self.region.buf:
            self.assertRaises(BufferError, self.region.close)
        with lock:
            self.assertRaises(OSError, self.region.close)
        self.region.close()
        for call in (lock.acquire, lock.release, lock.recover, condition.wait,
                     condition.notify, self.region.lock, self.region.fileno,
                     lambda: self.region.buf):
            self.assertRaisesRegex(ValueError, "closed", call)
