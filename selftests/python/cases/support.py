# SPDX-License-Identifier: GPL-2.0
"""What the cases have in common."""

import concurrent.futures
import multiprocessing
import os
import signal
import time

PATIENCE = 60  # seconds after which a state counts as never reached
FORK = multiprocessing.get_context("fork")


def until(state):
    deadline = time.monotonic() + PATIENCE
    while not state():
        assert time.monotonic() < deadline, "the state was never reached"
        time.sleep(0.002)


def start(context, target, *args):
    process = context.Process(target=target, args=args)
    process.start()
    return process


def finish(process, status=0):
    process.join(PATIENCE)
    assert process.exitcode == status, process.exitcode


def in_thread(function, *args):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return pool.submit(function, *args).result()


def is_free(lock):
    def probe():
        return lock.acquire(False) and not lock.release()

    return in_thread(probe)


def until_blocked(lock, count, role):
    """Wait until the lock has so many threads "entering" or "waiting"."""
    until(lambda: f" {count} {role}" in repr(lock))


def die_holding(acquire):
    acquire()
    os.kill(os.getpid(), signal.SIGKILL)


def kill_a_holder(lock, context=FORK):
    finish(start(context, die_holding, lock.acquire), -signal.SIGKILL)


def hold(acquire, held):
    acquire()
    held.value = 1
    while True:
        signal.pause()


def start_holder(acquire, context=FORK):
    held = context.RawValue("i")
    process = start(context, hold, acquire, held)
    until(lambda: held.value)
    return process


def notify(condition, value):
    with condition:
        value.value += 1
        condition.notify()
