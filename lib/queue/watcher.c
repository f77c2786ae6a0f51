// SPDX-License-Identifier: MIT
/*
 * The process's watchers, and their descriptors.
 *
 * The program may close a watcher's descriptor itself, even during a notify, and get its number for
 * another file. So the library writes to a copy of its own. The program may close that too, so a
 * watcher's file has a signature, for which each use of either number looks first.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "queue/watcher.h"

/* As the signal for O_ASYNC. A watcher sends none, and no program has a use for this one. */
#define SIGNATURE SIGSTOP

struct ml_watchers ml_watchers = { .lock = PTHREAD_MUTEX_INITIALIZER };

static int control(int fd, int command, int argument)
{
	return (int)ml_syscall(ML_NR_FCNTL, fd, command, argument, 0, 0, 0);
}

static bool is_watcher(int fd)
{
	return fd >= 0 && control(fd, F_GETSIG, 0) == SIGNATURE;
}

static void close_own(const struct ml_watcher *watcher)
{
	if (is_watcher(watcher->own))
		ml_close(watcher->own);
}

/* Unlock @previous, which is NULL at first. Returns the next watcher, locked; or NULL. */
struct ml_watcher *ml_watcher_next(struct ml_watcher *previous)
{
	u32 number = previous ? (u32)(previous - ml_watchers.table) + 1 : 0;

	if (previous)
		pthread_mutex_unlock(&previous->lock);
	/* Pairs with the release in free_place(). */
	for (; number < load_acquire(&ml_watchers.used); number++) {
		struct ml_watcher *watcher = &ml_watchers.table[number];

		pthread_mutex_lock(&watcher->lock);
		if (watcher->domain)
			return watcher;
		pthread_mutex_unlock(&watcher->lock);
	}
	return NULL;
}

/* Undo all but the program's descriptor. */
static void end(struct ml_watcher *watcher)
{
	ml_roster_release(watcher->domain, &watcher->listing);
	close_own(watcher);
	watcher->domain = NULL;
}

/* End @watcher if the program has closed its descriptor. Returns whether it goes on. */
bool ml_watcher_check(struct ml_watcher *watcher)
{
	if (!is_watcher(watcher->fd))
		end(watcher);
	return watcher->domain;
}

/* Make the descriptor readable, unless the program has closed it. */
void ml_watcher_write(struct ml_watcher *watcher)
{
	static const u64 one = 1;

	if (ml_watcher_check(watcher))
		ml_syscall(__NR_write, is_watcher(watcher->own) ? watcher->own : watcher->fd,
			   (long)&one, sizeof(one), 0, 0, 0);
}

static struct ml_watcher *free_place(void)
{
	struct ml_watcher *free = ml_watchers.table;

	ml_for_each_watcher(watcher)
		free += watcher == free;
	if (free == ml_watchers.table + MARKLOCK_WATCHERS)
		return NULL;
	if (free == ml_watchers.table + ml_watchers.used) {
		*free = (struct ml_watcher){ .lock = PTHREAD_MUTEX_INITIALIZER };
		store_release(&ml_watchers.used, ml_watchers.used + 1);
	}
	return free;
}

/* Find a free place for a watcher. */
int ml_watcher_reserve(struct ml_watcher **place)
{
	if (!ml_watchers.table)
		ml_watchers.table = ml_pages_alloc(MARKLOCK_WATCHERS * sizeof(**place));
	if (!ml_watchers.table)
		return ml_no_memory();

	*place = free_place();
	if (*place)
		return 0;
	ml_for_each_watcher(watcher)
		ml_watcher_check(watcher);
	*place = free_place();
	return *place ? 0 :
			ml_fail(EAGAIN, "the process has more watchers than the limit of %u",
				MARKLOCK_WATCHERS);
}

/* The kernel has just given out @fd and @own, so older watchers with those numbers have lost them. */
static void take_numbers(int fd, int own)
{
	ml_for_each_watcher(watcher) {
		if (watcher->own == fd || watcher->own == own)
			watcher->own = -1;
		if (watcher->fd == fd || watcher->fd == own)
			end(watcher);
	}
}

struct making {
	struct ml_member *me;
	const struct ml_listing *listing;
	bool hosted;
};

static int make_file(void *arg)
{
	struct making *making = arg;
	const struct ml_domain *domain = making->me->domain;
	int fd = -ENODEV;

	if (domain->backend->host)
		fd = domain->backend->host(making->me, ml_listing_id(domain, making->listing),
					   making->listing->entry);
	making->hosted = fd >= 0;
	if (making->hosted)
		return fd;
	fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return fd < 0 ? -errno : fd;
}

/* Give @new, which is listed, its descriptors. Returns 0 or a negative errno. */
static int open_descriptors(struct ml_watcher *new, struct ml_member *me)
{
	struct making making = { .me = me, .listing = &new->listing };
	int err;

	new->own = -1;
	new->fd = ml_open_by(make_file, &making);
	if (new->fd < 0)
		return new->fd;
	new->relayed = me->domain->region && !making.hosted;
	if (new->relayed || !me->domain->region) {
		new->own = control(new->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (new->own < 0) {
			ml_close(new->fd);
			return new->own;
		}
	}

	take_numbers(new->fd, new->own);
	err = control(new->fd, F_SETSIG, SIGNATURE);
	if (err) {
		ml_close(new->fd);
		ml_close(new->own);
	}
	return err;
}

/* Make a watcher in the free @place, all but publishing its entry. */
int ml_watcher_open(struct ml_watcher *place, struct ml_member *me, u64 lock, u64 set)
{
	struct ml_watcher new;
	int err = ml_roster_claim(me, lock, set, &new.listing);

	if (err)
		return err;
	err = -open_descriptors(&new, me);
	if (err) {
		ml_roster_release(me->domain, &new.listing);
		return ml_fail(err, "a watcher cannot have its descriptor: %s", strerror(err));
	}
	store_relaxed(&new.listing.entry->number, (u32)(place - ml_watchers.table));

	pthread_mutex_lock(&place->lock);
	place->listing = new.listing;
	place->fd = new.fd;
	place->own = new.own;
	place->relayed = new.relayed;
	place->raises = 0;
	place->mourned = 0;
	place->domain = me->domain;
	pthread_mutex_unlock(&place->lock);
	return 0;
}

/* End the watcher that has @fd, and close that. One that was inherited is only closed. */
int ml_watcher_close(int fd)
{
	bool valid = is_watcher(fd);

	ml_for_each_watcher(watcher) {
		if (watcher->fd == fd)
			end(watcher);
		else if (watcher->own == fd)
			valid = false;
	}
	if (!valid)
		return ml_fail(EBADF, "descriptor %d is no watcher", fd);
	ml_close(fd);
	return 0;
}

/* In the child of a fork, which keeps the program's descriptors and has no watcher. */
void ml_watchers_forked(void)
{
	for (u32 number = 0; number < ml_watchers.used; number++) {
		if (ml_watchers.table[number].domain)
			close_own(&ml_watchers.table[number]);
	}
	ml_watchers = (struct ml_watchers){ .lock = PTHREAD_MUTEX_INITIALIZER,
					    .table = ml_watchers.table };
	ml_roster_forked();
}
