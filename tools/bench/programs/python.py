#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Four threads each send messages through a pipe of their own.

Each read and write gives up the interpreter's lock and takes it again.
"""
import os
from concurrent.futures import ThreadPoolExecutor

THREADS = 4
MESSAGES = 15_000


def echo(thread: int) -> None:
    """Write each message and read it back. Raise if it has changed."""
    reader, writer = os.pipe()
    for number in range(MESSAGES):
        message = f"message {number} of thread {thread}".encode()
        os.write(writer, message)
        if os.read(reader, 4096) != message:
            raise RuntimeError(f"{message!r} did not come back")
    os.close(reader)
    os.close(writer)


def main() -> None:
    """Run the threads, and raise the first error of any."""
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(echo, range(THREADS)))


if __name__ == "__main__":
    main()
