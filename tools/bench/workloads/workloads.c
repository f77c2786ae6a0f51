// SPDX-License-Identifier: MIT
#include "workloads.h"

#include <string.h>

#include "../util.h"

/* One thread's time settles quickly. Several need many scheduler slices each. */
#define ALONE_MS    10
#define TOGETHER_MS 100
/* Long enough for each of 64 threads to have several turns. */
#define TURNS_MS    200
/* Shares are promised over a second. */
#define FAIR_MS	    1000
/* Many short pairs of runs tell more than a few long ones. */
#define PAIRED_MS   50

/* Within 3% of the fastest peer. */
#define LEVEL 0.97

#define UNCONTENDED(label, text, function, ...)                                            \
	{                                                                                  \
		.name = (label), .summary = (text), .run = (function), .need = NEED_PLAIN, \
		.headline = true, .shaped = true, .goal = 3, .added_goal = 30,             \
		.duration_ms = ALONE_MS, __VA_ARGS__                                       \
	}

#define CALLS(label, text, function)                                                       \
	{                                                                                  \
		.name = (label), .summary = (text), .run = (function), .need = NEED_PLAIN, \
		.headline = true, .rivals = RIVALS_EMPTY, .min_repetitions = 11,           \
		.quick_repetitions = 11, .duration_ms = ALONE_MS                           \
	}

#define WORK(label, text, function, ...)                                                   \
	{                                                                                  \
		.name = (label), .summary = (text), .run = (function), .need = NEED_PLAIN, \
		.headline = true, .goal = LEVEL, .duration_ms = TOGETHER_MS,               \
		.sizes = { 2, 4, 16 }, .threaded = true, __VA_ARGS__                       \
	}

#define IN_SETTING(label, text, where, function, ...)                                              \
	{                                                                                          \
		.name = (label), .summary = (text), .run = (function), .need = NEED_PLAIN,         \
		.glibc_goal = 1, .rivals = RIVALS_GLIBC, .setting = (where), .max_repetitions = 3, \
		.duration_ms = TOGETHER_MS, __VA_ARGS__                                            \
	}

/* A workload twice more, short of CPUs. */
#define CRAMPED(base, ...)                                                                   \
	IN_SETTING("pinned-" base, base ", pinned to one CPU", SETTING_PINNED, __VA_ARGS__), \
		IN_SETTING("hog-" base, base ", beside a CPU hog", SETTING_HOG, __VA_ARGS__)

/* A real program may be 3% slower under the preload. */
#define NO_SLOWER 0.97

#define PROGRAM(label, text, function, ...)                                                \
	{                                                                                  \
		.name = (label), .summary = (text), .run = (function), .need = NEED_PLAIN, \
		.group = GROUP_PROGRAMS, .rivals = RIVALS_PRELOAD, .min_repetitions = 11,  \
		__VA_ARGS__                                                                \
	}

/* A program in ../programs, which has the name of its row. */
#define JOB(label, text) PROGRAM(label, text, run_job, .preload_goal = 1, .headline = true)

#define COUNTERS(base, function, ...)                                                              \
	{                                                                                          \
		.name = "counters-" base,                                                          \
		.summary = base ", with and without counters and probes", .run = (function),       \
		.need = NEED_PLAIN, .rivals = RIVALS_UNCOUNTED, .min_repetitions = 21, __VA_ARGS__ \
	}

#define SLEEPERS_IN(where, label, text, function, ...)                                          \
	{                                                                                       \
		.name = (label), .summary = (text), .group = GROUP_SLEEPERS, .run = (function), \
		.need = (where), .rivals = RIVALS_GLIBC, __VA_ARGS__                            \
	}

/* In private memory, with the preload too, and in a region. */
#define SLEEPERS(base, text, function, ...)                                                \
	SLEEPERS_IN(NEED_PLAIN, base, text, function, __VA_ARGS__),                        \
		SLEEPERS_IN(NEED_REGION, "region-" base, "the same in a region", function, \
			    __VA_ARGS__)

#define READERS(label, text, function, ...)                                                    \
	{                                                                                      \
		.name = (label), .summary = (text), .group = GROUP_READERS, .run = (function), \
		.duration_ms = PAIRED_MS, __VA_ARGS__                                          \
	}

#define AS_GLIBC .glibc_goal = 1, .preload_goal = 1, .max_repetitions = 3

const struct workload workloads[] = {
	UNCONTENDED("own", "one thread, its own lock", run_own, .in_java = true),
	UNCONTENDED("after-two", "uncontended, after two threads have used the lock", run_after_two,
		    .in_java = true),
	UNCONTENDED("after-contention", "uncontended, after four threads have fought over the lock",
		    run_after_contention),
	CALLS("calls", "own, exported and preloaded, beside two empty calls into a library",
	      run_own),
	CALLS("calls-after-two", "the same for after-two", run_after_two),
	{
		.name = "try",
		.summary = "one thread, its own lock, entered by try",
		.run = run_try,
		.need = NEED_PLAIN,
		.goal = 1,
		.duration_ms = ALONE_MS,
	},
	{
		.name = "deadline",
		.summary = "one thread, its own lock, entered with a deadline",
		.run = run_deadline,
		.need = NEED_DEADLINE,
		.goal = 1,
		.duration_ms = ALONE_MS,
	},
	{
		.name = "first-lock",
		.summary = "a new thread's first enter and exit",
		.run = run_first_lock,
		.need = NEED_PLAIN,
		.goal = 1,
	},
	{
		.name = "nested",
		.summary = "N distinct locks held at once",
		.run = run_nested,
		.need = NEED_PLAIN,
		.goal = 1,
		.duration_ms = ALONE_MS,
		.sizes = { 2, 8, 64 },
	},
	{
		.name = "recursive",
		.summary = "one lock held N times; glibc's mutex is recursive",
		.run = run_recursive,
		.need = NEED_REENTRANT,
		.goal = 1,
		.duration_ms = ALONE_MS,
		.sizes = { 2, 8, 64 },
		.in_java = true,
	},
	{
		.name = "hash",
		.summary = "reading an object's identity hash",
		.run = run_hash,
		.need = NEED_HASH,
		.duration_ms = ALONE_MS,
	},
	{
		.name = "look-in",
		.summary = "one thread works, and another takes the lock every millisecond",
		.run = run_look_in,
		.need = NEED_PLAIN,
		.headline = true,
		.goal = 2,
		.duration_ms = TOGETHER_MS,
	},
	{
		.name = "saturated",
		.summary = "N threads, one lock, a tiny critical section",
		.run = run_saturated,
		.need = NEED_PLAIN,
		.headline = true,
		.goal = 3,
		.size_goals = { 3, 3, 2.5 },
		.preload_goal = 2,
		.duration_ms = TURNS_MS,
		.sizes = { 2, 8, 64 },
		.threaded = true,
		.in_java = true,
	},
	{
		.name = "fairness",
		.summary = "saturated for a second, with each thread's share, waits and tenures",
		.run = run_fairness,
		.need = NEED_PLAIN,
		.headline = true,
		.share_goal = 80,
		.overdue_goal = 3,
		.rivals = RIVALS_FAIR,
		.max_repetitions = 3,
		.quick_repetitions = 1,
		.duration_ms = FAIR_MS,
		.sizes = { 2, 8, 64 },
		.threaded = true,
	},
	{
		.name = "relay",
		.summary = "two running threads; the lock changes thread after every N holds",
		.run = run_relay,
		.need = NEED_PLAIN,
		.headline = true,
		.goal = 1,
		.duration_ms = PAIRED_MS,
		.sizes = { 1, 10, 100, 300, 1000, 1500, 2500, 5000, 10000, 40000, 100000 },
		.two_cpus = true,
	},
	WORK("work-short", "N threads, short work inside and outside the lock", run_work_short),
	WORK("work", "N threads, work inside the lock and four times as much outside", run_work,
	     .in_java = true),
	WORK("work-long", "N threads, long work inside and outside the lock", run_work_long),
	{
		.name = "pipeline",
		.summary = "a maker locks new objects, and hands them to a consumer N at a time",
		.run = run_pipeline,
		.need = NEED_PLAIN,
		.headline = true,
		.goal = 1,
		.sizes = { 1, 64 },
		.two_cpus = true,
	},
	{
		.name = "random",
		.summary = "one thread, two million objects in random order",
		.run = run_random,
		.need = NEED_PLAIN,
		.headline = true,
		.goal = 0.9,
		.duration_ms = ALONE_MS,
	},
	{
		.name = "handover",
		.summary = "a million objects, each locked by its maker, then another thread",
		.run = run_handover,
		.need = NEED_PLAIN,
		.goal = 1,
	},
	{
		.name = "handover-class",
		.summary = "the same, with marklock's locks in a declared class",
		.run = run_handover,
		.need = NEED_CLASS,
		.goal = 1,
	},
	{
		.name = "own-after-handover",
		.summary = "one thread, its own lock, after a hand-over of other objects",
		.run = run_own_after_handover,
		.need = NEED_PLAIN,
		.goal = 2,
		.duration_ms = ALONE_MS,
	},
	{
		.name = "ping-pong",
		.summary = "two threads take turns by wait and notify; time per turn",
		.run = run_ping_pong,
		.need = NEED_PLAIN,
		.headline = true,
		.goal = 10,
		.duration_ms = TOGETHER_MS,
		.in_java = true,
	},
	{
		.name = "queue",
		.summary = "N producers, N consumers, 16 slots, notify-all; time per item",
		.run = run_queue,
		.need = NEED_PLAIN,
		.headline = true,
		.goal = 5,
		.duration_ms = TOGETHER_MS,
		.sizes = { 4 },
		.threaded = true,
		.in_java = true,
	},
	READERS("read", "N threads read one lock", run_read, .need = NEED_READERS, .headline = true,
		.goal = 2, .sizes = { 1, 2 }, .size_goals = { 2, 10 }, .threaded = true),
	READERS("mixed", "two threads read, and one operation in N writes", run_mixed,
		.need = NEED_READERS, .headline = true, .goal = 1,
		.sizes = { 10000, 1000, 100, 10 }, .size_goals = { 5, 2.5, 1.5, 1 }),
	READERS("mixed-16", "the same with 16 threads", run_mixed_many, .need = NEED_READERS,
		.goal = 2.5, .sizes = { 1000 }),
	READERS("mixed-idle", "one thread, one write in ten, beside N idle threads that read once",
		run_mixed_idle, .need = NEED_READERS, .goal = 1, .max_repetitions = 3,
		.sizes = { 1, 1000 }, .threaded = true),
	READERS("region-read", "N processes read one lock in a region; glibc's rwlock is shared",
		run_read, .need = NEED_REGION, .goal = 3, .sizes = { 2 }, .threaded = true),
	{
		.name = "crowd",
		.summary = "N threads on 10,000 locks in random order",
		.run = run_crowd,
		.need = NEED_PLAIN,
		.goal = 1,
		.max_repetitions = 3,
		.duration_ms = 500,
		.sizes = { 1000 },
		.threaded = true,
	},
	{
		.name = "blocked",
		.summary = "CPU time of a thread that is blocked for one second",
		.run = run_blocked,
		.need = NEED_PLAIN,
		.limit_ns = NSEC_PER_MSEC,
		.max_repetitions = 1,
	},
	CRAMPED("saturated", run_saturated, .sizes = { 2, 8 }, .threaded = true),
	CRAMPED("work", run_work, .sizes = { 2, 16 }, .threaded = true),
	CRAMPED("ping-pong", run_ping_pong),
	CRAMPED("queue", run_queue, .sizes = { 4 }, .threaded = true),
	{
		.name = "region-own",
		.summary = "one process, its own lock in a region; glibc's mutex is robust",
		.run = run_own,
		.need = NEED_REGION,
		.headline = true,
		.goal = 2.5,
		.module_goal = 5,
		.duration_ms = ALONE_MS,
	},
	{
		.name = "region-after-two",
		.summary = "the same, after two processes have used the lock",
		.run = run_after_two,
		.need = NEED_REGION,
		.goal = 2.5,
		.module_goal = 5,
		.duration_ms = ALONE_MS,
	},
	{
		.name = "region-saturated",
		.summary = "N processes, one lock in a region, a tiny critical section",
		.run = run_saturated,
		.need = NEED_REGION,
		.headline = true,
		.goal = 5,
		.duration_ms = TURNS_MS,
		.sizes = { 4 },
		.threaded = true,
	},
	{
		.name = "region-open",
		.summary = "making a region, up to the first exit from a lock in it",
		.run = run_region_open,
		.need = NEED_REGION,
		.goal = 1,
	},
	{
		.name = "region-death",
		.summary = "from a holder's death to the next holder, who was asleep",
		.run = run_death,
		.need = NEED_REGION,
		.limit_ns = NSEC_PER_MSEC,
	},
	{
		.name = "region-recovery",
		.summary = "from the death of a holder of N locks, time to recover each",
		.run = run_recovery,
		.need = NEED_REGION,
		.rivals = RIVALS_NONE,
		.sizes = { 1000, 10000, 100000 },
	},
	SLEEPERS("event-loop", "two epoll loops wake each other by watchers; glibc's by eventfds",
		 run_event_loop, .glibc_goal = 0.5, .duration_ms = TOGETHER_MS),
	SLEEPERS("pool", "one job and one notify at a time, for N idle waiters", run_pool, AS_GLIBC,
		 .judged = METRIC_CPU, .duration_ms = TOGETHER_MS, .sizes = { 8, 1000, 10000 },
		 .threaded = true),
	SLEEPERS("notify-all", "one notify-all, until each of N waiters has had the lock",
		 run_notify_all, AS_GLIBC, .duration_ms = PAIRED_MS, .sizes = { 8, 100, 5000 },
		 .threaded = true),
	SLEEPERS("idle", "CPU time and wake-ups of N waiters in a second with no notify", run_idle,
		 .max_repetitions = 1, .duration_ms = 1000, .sizes = { 8, 5000 }, .threaded = true),
	SLEEPERS("paced", "a consumer's CPU time for events that are N microseconds apart",
		 run_paced, .glibc_goal = 0.5, .preload_goal = 0.5, .max_repetitions = 3,
		 .judged = METRIC_CPU, .duration_ms = PAIRED_MS, .sizes = { 2, 10, 30, 100, 300 },
		 .two_cpus = true),
	SLEEPERS("stopped", "from an exit to a sleeper's enter, behind N stopped contenders",
		 run_stopped, AS_GLIBC, .sizes = { 1, 8 }),
	SLEEPERS("stopped-again", "from an exit to the same thread's next enter, likewise",
		 run_stopped_again, AS_GLIBC, .sizes = { 1, 8 }),
	SLEEPERS("starved", "as stopped, but a real-time hog has the N contenders' CPU",
		 run_starved, AS_GLIBC, .sizes = { 1, 8 }, .realtime = true, .two_cpus = true),
	SLEEPERS("starved-again", "as stopped-again, with that hog", run_starved_again, AS_GLIBC,
		 .sizes = { 1, 8 }, .realtime = true, .two_cpus = true),
	SLEEPERS("inversion", "a real-time thread behind a chain of N low holders, and a hog",
		 run_inversion, AS_GLIBC, .setting = SETTING_PINNED, .sizes = { 1, 2, 8 },
		 .realtime = true),
	SLEEPERS_IN(NEED_REGION, "regions", "one thread, a lock in each of N open regions, in turn",
		    run_regions, .glibc_goal = 1, .max_repetitions = 3, .duration_ms = ALONE_MS,
		    .sizes = { 1, 2, 10, 100, 1000 }),
	COUNTERS("own", run_own, .duration_ms = ALONE_MS),
	COUNTERS("after-two", run_after_two, .duration_ms = ALONE_MS),
	COUNTERS("handover", run_handover),
	COUNTERS("saturated", run_saturated, .duration_ms = PAIRED_MS, .sizes = { 8 },
		 .threaded = true),
	COUNTERS("work", run_work, .duration_ms = PAIRED_MS, .sizes = { 16 }, .threaded = true),
	COUNTERS("ping-pong", run_ping_pong, .duration_ms = PAIRED_MS),
	COUNTERS("queue", run_queue, .duration_ms = PAIRED_MS, .sizes = { 4 }, .threaded = true),
	JOB("asio", "one thread posts handlers to an Asio pool of four"),
	JOB("perl", "one Perl thread feeds four through a Thread::Queue"),
	JOB("python", "four Python threads write and read pipes"),
	JOB("node", "Node reads small files on its pool of four threads"),
	JOB("leveldb", "four threads put and get keys in one LevelDB database"),
	JOB("spdlog", "four threads write to one spdlog file logger"),
	JOB("sqlite", "four threads query one SQLite file, each on its own connection"),
	PROGRAM("kyoto", "four threads set and get keys in one Kyoto Cabinet database", run_job,
		.preload_goal = NO_SLOWER),
	PROGRAM("openssl", "four threads sign short messages with OpenSSL's HMAC", run_job,
		.preload_goal = NO_SLOWER),
	PROGRAM("sqlite-serialized", "N threads read from SQLite, each on its own connection",
		run_sqlite_serialized, .preload_goal = 1, .duration_ms = TOGETHER_MS,
		.sizes = { 1, 2 }, .threaded = true),
	PROGRAM("sqlite-nomutex", "the same with SQLITE_OPEN_NOMUTEX, which is the ceiling",
		run_sqlite_nomutex, .preload_goal = NO_SLOWER, .duration_ms = TOGETHER_MS,
		.sizes = { 1, 2 }, .threaded = true),
	PROGRAM("memcached", "N clients set and get on loopback; four server threads",
		run_memcached, .preload_goal = NO_SLOWER, .duration_ms = 500, .sizes = { 4 },
		.threaded = true),
	PROGRAM("sysbench-mutex", "sysbench mutex, with N threads", run_sysbench_mutex,
		.preload_goal = NO_SLOWER, .sizes = { 8 }, .threaded = true),
	PROGRAM("sysbench-threads", "sysbench threads, with N threads", run_sysbench_threads,
		.preload_goal = NO_SLOWER, .sizes = { 8 }, .threaded = true),
	PROGRAM("stress-ng", "stress-ng's pthread stressor", run_stress_ng,
		.preload_goal = NO_SLOWER),
	PROGRAM("xz", "xz compresses this program, with N threads", run_xz,
		.preload_goal = NO_SLOWER, .sizes = { 4 }, .threaded = true),
	PROGRAM("start", "starting true(1): what loading the preload costs a process", run_start,
		.duration_ms = TOGETHER_MS),
};

const size_t workload_count = ARRAY_SIZE(workloads);

bool workload_in_group(const struct workload *workload, const char *group)
{
	if (!strcmp(group, GROUP_ALL))
		return true;
	if (!strcmp(group, GROUP_HEADLINE))
		return workload->headline;
	return workload->group && !strcmp(workload->group, group);
}
