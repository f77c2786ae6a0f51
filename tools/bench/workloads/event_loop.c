// SPDX-License-Identifier: MIT
/*
 * Two event loops wake each other in turn, each by a notify of the lock that the other watches. Any
 * other kind of lock has an eventfd beside it instead.
 */
#include <errno.h>
#include <marklock.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "objects.h"
#include "team.h"
#include "workloads.h"

struct loops_in_turn {
	void *objects; /* one for each side */
	int eventfds[2];
	sem_t second_listens;
	atomic_bool over;
};

static marklock_t *lock_of(const struct cell *cell, const struct loops_in_turn *turns,
			   unsigned int side)
{
	return (marklock_t *)((uint64_t *)object_at(cell, turns->objects, side) + 1);
}

static bool has_watchers(const struct cell *cell)
{
	return cell->peer->backend;
}

static void wake(const struct cell *cell, const struct loops_in_turn *turns, unsigned int side)
{
	void *object = object_at(cell, turns->objects, side);

	cell->peer->loops->hold(object);
	if (has_watchers(cell))
		must(marklock_notify(lock_of(cell, turns, side)), "marklock_notify");
	else if (eventfd_write(turns->eventfds[side], 1))
		die_errno(errno, "eventfd_write");
	cell->peer->loops->release(object);
}

static void await(int loop, int fd)
{
	struct epoll_event event;
	eventfd_t count;

	if (epoll_wait(loop, &event, 1, -1) != 1 || eventfd_read(fd, &count))
		die_errno(errno, "epoll_wait or read");
}

static struct tally take_turns(const struct worker *worker)
{
	struct loops_in_turn *turns = worker->team->context;
	const struct cell *cell = worker->team->cell;
	int fd = turns->eventfds[worker->index], loop = epoll_create1(0);
	struct tally tally = { 0 };

	if (has_watchers(cell))
		must(marklock_watch(lock_of(cell, turns, worker->index), &fd), "marklock_watch");
	if (epoll_ctl(loop, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }))
		die_errno(errno, "epoll_ctl");

	if (worker->index) {
		sem_post(&turns->second_listens);
		for (await(loop, fd); !turns->over; await(loop, fd), tally.count++)
			wake(cell, turns, 0);
		return tally;
	}

	semaphore_wait(&turns->second_listens);
	do {
		wake(cell, turns, 1);
		await(loop, fd);
		tally.count++;
	} while (!team_stopping(worker->team));
	turns->over = true;
	wake(cell, turns, 1);
	return tally;
}

void run_event_loop(const struct cell *cell, struct sample *sample)
{
	struct loops_in_turn *turns = map_zeroed(sizeof(*turns), MAP_SHARED);
	struct team *team;
	uint64_t wakeups;

	turns->objects = objects_new(cell, 2);
	turns->eventfds[0] = eventfd(0, EFD_NONBLOCK);
	turns->eventfds[1] = eventfd(0, EFD_NONBLOCK);
	semaphore_init(&turns->second_listens);

	team = team_start(cell, 2, take_turns, turns);
	sleep_ns(cell->duration_ns);
	wakeups = team_join(team);
	expect_equal("the second loop's turns", team->workers[1].tally.count,
		     team->workers[0].tally.count);
	team_record_times(team, wakeups, sample);
}
