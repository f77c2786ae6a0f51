/* SPDX-License-Identifier: MIT */
/* Java's synchronized. Its loops are in hotspot/HotSpot.java, and run in a JVM. */
#ifndef BENCH_HOTSPOT_H
#define BENCH_HOTSPOT_H

#include "../cell.h"

workload_fn run_hotspot, run_hotspot_biased;

#endif
