// SPDX-License-Identifier: MIT
/*
 * A region's descriptor, and the locks on it. The program may close that descriptor at any time, and
 * use its number for another file. Then the library opens the file again, or does without.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "region/filelock.h"

/* Between two tries for the gate, while other openers are in it. */
#define FIRST_PAUSE   (20 * NSEC_PER_USEC)
#define LONGEST_PAUSE (10 * NSEC_PER_MSEC)

/* fcntl(2) with a lock of @type on some bytes. Returns 0 or an errno. */
int ml_lock_bytes(int fd, int command, short type, u64 start, u64 length)
{
	struct flock lock = { .l_type = type, .l_start = (off_t)start, .l_len = (off_t)length };
	ML_SAVE_ERRNO_NO_CANCEL;

	while (fcntl(fd, command, &lock)) {
		if (errno != EINTR)
			return errno;
	}
	return 0;
}

static int lock_byte(int fd, short type, u64 byte)
{
	return ml_lock_bytes(fd, F_OFD_SETLK, type, byte, 1);
}

static int refused(int err)
{
	return ml_fail(err, "the region's file cannot be locked: %s", strerror(err));
}

static bool is_ours(const struct marklock_region *region, int fd)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	return fd >= 0 && lseek(fd, 0, SEEK_CUR) == (off_t)region->tag;
}

/* Make @fd, a new description of the file, the region's descriptor. */
void ml_filelock_adopt(struct marklock_region *region, int fd)
{
	if (!region->tag)
		region->tag = ml_hash(ml_random(), 30) | 1U << 30;
	lseek(fd, (off_t)region->tag, SEEK_SET);
	region->forks_when_opened = load_relaxed(&ml_nr_forks);
	store_relaxed(&region->fd, fd);
}

static int lock_as_user(const struct marklock_region *region, int fd)
{
	int err = lock_byte(fd, F_RDLCK, ML_BYTE_USERS);

	if (!err && region->data_key)
		err = lock_byte(fd, F_RDLCK, ML_BYTE_DATA + region->data_key);
	return err;
}

/* Lock @pin through @fd, and keep that description open in place of the last. */
static int pin_through(struct marklock_region *region, int fd, u64 pin)
{
	int err = lock_byte(fd, F_RDLCK, ML_BYTE_PINS + pin);
	void *page, *old = region->pin_page;

	if (err)
		return err;
	page = mmap(NULL, 1, PROT_NONE, MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (page == MAP_FAILED)
		return errno;

	region->process.pin = pin;
	region->pin_page = page;
	if (old)
		munmap(old, region->huge_page ?: 1);
	return 0;
}

static u64 new_number(const struct marklock_region *region)
{
	return __atomic_add_fetch(&region->domain.header->nr_processes, 1, __ATOMIC_RELAXED) %
	       ML_NUMBERS;
}

/* Give the process its number and its pin, in a region that it has just mapped. */
int ml_filelock_pin(struct marklock_region *region)
{
	int err;

	region->process.number = new_number(region);
	err = pin_through(region, region->fd, region->process.number);
	return err ? refused(err) : 0;
}

/* A new description with the process's locks and @pin, or -1. */
static int open_with_locks(struct marklock_region *region, u64 pin)
{
	int fd = ml_path_reopen(region);

	if (fd < 0)
		return -1;
	if (!region->is_user || (!lock_as_user(region, fd) && !pin_through(region, fd, pin)))
		return fd;
	ml_close(fd);
	return -1;
}

/* The region's descriptor, or -1 if the program has closed it and the file does not open again. */
int ml_filelock_fd(struct marklock_region *region)
{
	int fd = load_relaxed(&region->fd);
	ML_SAVE_ERRNO_NO_CANCEL;

	if (is_ours(region, fd))
		return fd;
	if (region->domain.closed || !cas32(&region->reopening, 0, 1))
		return -1;

	if (!is_ours(region, region->fd)) {
		store_relaxed(&region->fd, -1);
		fd = open_with_locks(region, region->process.pin);
		if (fd >= 0)
			ml_filelock_adopt(region, fd);
	}
	fd = region->fd;
	/* Pairs with the compare-and-swap above. */
	store_release(&region->reopening, 0);
	return fd;
}

/* Take or drop the process's ACTIVE lock. Others do without it if that fails. */
void ml_filelock_set_active(struct marklock_region *region, bool active)
{
	int fd = ml_filelock_fd(region);

	if (fd >= 0)
		ml_lock_bytes(fd, F_SETLK, active ? F_WRLCK : F_UNLCK,
			      ML_BYTE_ACTIVE + region->process.number, 1);
}

/* In the child of a fork: trade the parent's description for a new one, or else share it. */
void ml_filelock_forked(struct marklock_region *region)
{
	int fd, old = region->fd;

	region->reopening = 0;
	if (!region->is_user)
		return;

	region->process.number = new_number(region);
	fd = open_with_locks(region, region->process.number);
	if (fd < 0)
		return;
	if (is_ours(region, old))
		close(old);
	ml_filelock_adopt(region, fd);
}

/*
 * Stop being a user. The description's locks go with its last reference, which a child of
 * posix_spawn() has until its exec. So they are released at once, unless a forked child may be
 * counting on them.
 */
void ml_filelock_close(struct marklock_region *region)
{
	void *page = region->pin_page;
	int fd = region->fd;

	region->fd = -1;
	region->pin_page = NULL;
	if (is_ours(region, fd)) {
		if (!ml_forked_since(region->forks_when_opened))
			ml_lock_bytes(fd, F_OFD_SETLK, F_UNLCK, 0, 0);
		close(fd);
	}
	if (page)
		munmap(page, region->huge_page ?: 1);
}

/* F_GETLK sees the locks of every description, and F_OFD_GETLK those of every process. */
static enum ml_sighting find(struct marklock_region *region, int command, u64 start, u64 length,
			     pid_t *pid)
{
	int fd = load_relaxed(&region->fd);
	ML_SAVE_ERRNO_NO_CANCEL;

	for (int tries = 0; tries < 2; tries++) {
		struct flock lock = { .l_type = F_WRLCK,
				      .l_start = (off_t)start,
				      .l_len = (off_t)length };
		bool failed = fcntl(fd, command, &lock);

		*pid = lock.l_pid;
		/* No other file has such a lock, so this answer needs no check of the descriptor. */
		if (!failed && lock.l_type != F_UNLCK && lock.l_len == 1)
			return ML_PRESENT;
		if (is_ours(region, fd))
			return failed		      ? ML_UNKNOWN :
			       lock.l_type == F_UNLCK ? ML_ABSENT :
							ML_PRESENT;
		fd = ml_filelock_fd(region);
	}
	return ML_UNKNOWN;
}

/* Whether any description, the caller's included, has a lock on @byte. */
enum ml_sighting ml_filelock_find(struct marklock_region *region, u64 byte)
{
	pid_t pid;

	return find(region, F_GETLK, byte, 1, &pid);
}

/*
 * Whether one of @count processes from the number @first has its ACTIVE lock. If so, @pid is that
 * process as the caller's PID namespace knows it, or not above 0.
 */
enum ml_sighting ml_filelock_find_active(struct marklock_region *region, u64 first, u64 count,
					 pid_t *pid)
{
	return find(region, F_OFD_GETLK, ML_BYTE_ACTIVE + first % ML_NUMBERS, count, pid);
}

/* Returns 0 with the gate, shared or for @alone exclusive. EAGAIN if another opener is in the way. */
static int try_gate(struct marklock_region *region, bool *alone)
{
	int err = ml_lock_bytes(region->fd, F_OFD_SETLKW, F_RDLCK, ML_BYTE_GATE, 1);

	if (err || ml_filelock_find(region, ML_BYTE_USERS) == ML_PRESENT)
		return err;

	/* Waiting here could end behind a stopped opener of a region that is in use by then. */
	err = lock_byte(region->fd, F_WRLCK, ML_BYTE_GATE);
	*alone = !err && ml_filelock_find(region, ML_BYTE_USERS) == ML_ABSENT;
	return err == EACCES ? EAGAIN : err;
}

/* Become a user. If @alone, nobody else can until ml_gate_leave(). */
int ml_gate_enter(struct marklock_region *region, bool *alone)
{
	u64 pause = FIRST_PAUSE;
	int err;

	*alone = false;
	while ((err = try_gate(region, alone)) == EAGAIN) {
		ml_gate_leave(region);
		ml_pause(pause / 2 + ml_random() % pause);
		pause = min_u64(2 * pause, LONGEST_PAUSE);
	}
	if (!err)
		err = lock_as_user(region, region->fd);
	region->is_user = !err;
	if (!*alone)
		ml_gate_leave(region);
	return err ? refused(err) : 0;
}

/*
 * Trade the description for a new one, under the same number, which other threads may be using.
 * Relatives that shared the old one then show as other users.
 */
static bool renew(struct marklock_region *region)
{
	u32 forks = load_relaxed(&ml_nr_forks);
	int fd = open_with_locks(region, region->process.pin);
	bool renewed;

	if (fd < 0)
		return false;
	lseek(fd, (off_t)region->tag, SEEK_SET);
	renewed = dup3(fd, region->fd, O_CLOEXEC) >= 0;
	if (renewed)
		region->forks_when_opened = forks;
	close(fd);
	return renewed;
}

/*
 * For a user: take the gate, if it is surely the only one. Never waits. A first opener has the gate
 * already. This may drop the ACTIVE lock. Returns 0 or EBUSY, and either way the gate may be taken.
 */
int ml_gate_enter_again(struct marklock_region *region)
{
	pid_t pid;

	if (ml_filelock_fd(region) < 0 ||
	    (ml_forked_since(region->forks_when_opened) && (region->opening || !renew(region))))
		return ml_fail(
			EBUSY,
			"the region cannot grow past its max_size of %llu: its file cannot be opened anew, so it may have other users",
			region->domain.capacity);
	/* The first look keeps a caller that cannot succeed out of the way of openers. */
	if (find(region, F_OFD_GETLK, ML_BYTE_USERS, 1, &pid) != ML_ABSENT ||
	    lock_byte(region->fd, F_WRLCK, ML_BYTE_GATE) ||
	    find(region, F_OFD_GETLK, ML_BYTE_USERS, 1, &pid) != ML_ABSENT ||
	    ml_region_has_strangers(region))
		return ml_fail(
			EBUSY,
			"the region cannot grow past its max_size of %llu while another process has it open",
			region->domain.capacity);
	return 0;
}

void ml_gate_leave(struct marklock_region *region)
{
	if (is_ours(region, region->fd))
		lock_byte(region->fd, F_UNLCK, ML_BYTE_GATE);
}

/* For a first opener that has failed: whoever comes next finds no user. */
void ml_gate_give_up(struct marklock_region *region)
{
	if (is_ours(region, region->fd))
		lock_byte(region->fd, F_UNLCK, ML_BYTE_USERS);
	ml_gate_leave(region);
}
