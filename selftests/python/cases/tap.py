# SPDX-License-Identifier: GPL-2.0
"""Runs the cases of the test_*.py files beside it, and reports in TAP."""

import faulthandler
import multiprocessing
import os
import sys
import unittest

from support import PATIENCE


def cases_of(suite):
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases_of(test)
        else:
            yield test


def main():
    suite = unittest.defaultTestLoader.discover(os.path.dirname(__file__))
    cases = list(cases_of(suite))
    failed = False
    print(f"1..{len(cases)}", flush=True)
    for number, case in enumerate(cases, 1):
        result = unittest.TestResult()
        faulthandler.dump_traceback_later(2 * PATIENCE, exit=True)
        case.run(result)
        for child in multiprocessing.active_children():
            child.kill()
            child.join()
        faults = result.errors + result.failures + result.skipped
        for test, text in faults:
            for line in f"{test}\n{text}".splitlines():
                print("#", line)
        print("not ok" if faults else "ok", number, case.id(), flush=True)
        failed |= bool(faults)
    return failed


if __name__ == "__main__":
    sys.exit(main())
