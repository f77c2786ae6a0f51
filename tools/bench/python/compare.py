# SPDX-License-Identifier: MIT
"""Times marklock's RLock and Condition beside multiprocessing's."""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import marklock

ROUNDS = 7
context = multiprocessing.get_context("fork")


def in_processes(count: int, work: Callable[[int], None]) -> float:
    """Seconds from the first start of work(index) to its last end."""
    ready = context.Barrier(count)
    starts: Any = context.RawArray("d", count)
    ends: Any = context.RawArray("d", count)

    def run(index: int) -> None:
        ready.wait()
        starts[index] = time.monotonic()
        work(index)
        ends[index] = time.monotonic()

    workers = [context.Process(target=run, args=(i,)) for i in range(count)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        if worker.exitcode:
            raise SystemExit(f"a worker ended with {worker.exitcode}")
    return float(max(ends) - min(starts))


def with_statement(module: ModuleType) -> float:
    lock, times = module.RLock(), 300_000

    def work(index: int) -> None:
        for _ in range(times):
            with lock:
                pass

    return in_processes(1, work) / times


def acquire_release(module: ModuleType) -> float:
    lock, times = module.RLock(), 500_000

    def work(index: int) -> None:
        acquire, release = lock.acquire, lock.release
        for _ in range(times):
            acquire()
            release()

    return in_processes(1, work) / times


def contended(module: ModuleType, count: int) -> float:
    lock, times = module.RLock(), 200_000
    total: Any = context.RawValue("q")

    def work(index: int) -> None:
        for _ in range(times // count):
            with lock:
                total.value += 1

    seconds = in_processes(count, work)
    if total.value != times:
        raise SystemExit(f"{module.__name__} counted {total.value} of {times}")
    return seconds / times


def ping_pong(module: ModuleType) -> float:
    condition, times = module.Condition(), 3_000
    turn: Any = context.RawValue("i")

    def work(index: int) -> None:
        for _ in range(times):
            with condition:
                while turn.value != index:
                    condition.wait()
                turn.value = 1 - index
                condition.notify()

    return in_processes(2, work) / times


# Each has the speed-up that is its goal.
ROWS: list[tuple[str, Callable[[ModuleType], float], int]] = [
    ("uncontended: with", with_statement, 1),
    ("uncontended: acquire, release", acquire_release, 1),
    ("contended: 2 processes", lambda module: contended(module, 2), 2),
    ("contended: 4 processes", lambda module: contended(module, 4), 2),
    ("ping-pong: a round trip", ping_pong, 2),
]


def main() -> None:
    print(f"Python: nanoseconds an operation, median of {ROUNDS} rounds")
    print(f"{'':30}{'multiprocessing':>16}{'marklock':>10}{'speed-up':>10}"
          f"{'goal':>6}")
    for name, measure, goal in ROWS:
        rounds = [
            (measure(multiprocessing), measure(marklock))
            for _ in range(ROUNDS)
        ]
        theirs, ours = (1e9 * statistics.median(s) for s in zip(*rounds))
        verdict = "met" if theirs / ours >= goal else "missed"
        print(f"{name:30}{theirs:16.0f}{ours:10.0f}{theirs / ours:9.2f}x"
              f"{goal:5}x  {verdict}")


if __name__ == "__main__":
    main()
