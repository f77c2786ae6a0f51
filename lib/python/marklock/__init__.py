# SPDX-License-Identifier: MIT
"""Locks for multiprocessing that survive the death of their holder."""

from ._marklock import Condition, OwnerDied, Region, RLock

__all__ = ["Condition", "OwnerDied", "RLock", "Region"]
