// SPDX-License-Identifier: GPL-2.0
/*
 * usage: write FOLDER
 *
 * Wrote the fixtures in this folder. It needs marklock 0.1.0 (commit 3f4fc4c), so no rule builds it.
 * Run it once on futexes, and once with that version's module.
 */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "contents.h"

#define TABLES "/dev/shm/marklock-format1"
#define DATA   TABLES ".data"

static const char *folder;
static struct contents *data;
static marklock_region_t *region;

static void pack(const char *from, const char *name)
{
	static const char zeros[16];
	struct run run = { 0 };
	char path[PATH_MAX], *bytes;
	int fd = open(from, O_RDONLY);
	uint32_t size = (uint32_t)lseek(fd, 0, SEEK_END);
	FILE *out;

	snprintf(path, sizeof(path), "%s/%s-%s.runs", folder, marklock_region_backend(region),
		 name);
	out = fopen(path, "w");
	bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	assert(out && bytes != MAP_FAILED && size % 8 == 0);
	for (; run.offset < size; run.offset += run.length ?: 8) {
		for (run.length = 0; run.offset + run.length < size &&
				     memcmp(bytes + run.offset + run.length, zeros, 8) != 0;)
			run.length += 8;
		if (run.length) {
			fwrite(&run, sizeof(run), 1, out);
			fwrite(bytes + run.offset, run.length, 1, out);
		}
	}
	fwrite(&(struct run){ size, 0 }, sizeof(run), 1, out);
	assert(!fclose(out));
}

/* A process that has run @fn and stopped. */
static pid_t start(void (*fn)(void))
{
	pid_t child = fork();
	int status;

	if (!child) {
		fn();
		raise(SIGSTOP);
	}
	assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	return child;
}

static void end(pid_t child)
{
	assert(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
}

static void touch(marklock_t *lock)
{
	assert(!marklock_enter(lock) && !marklock_exit(lock));
}

static void join(void)
{
	marklock_thread_t self;

	assert(!marklock_self(region, &self));
}

static void hold_first(void)
{
	assert(!marklock_enter(&data->orphaned) && !marklock_enter(&data->unrecoverable));
}

static void hold_last(void)
{
	data->holder_pid = getpid();
	touch(&data->revoked);
	assert(!marklock_enter(&data->held) && !marklock_enter(&data->held));
	assert(marklock_notify(&data->held_inflated) == EPERM);
	assert(!marklock_enter(&data->held_inflated) && !marklock_enter(&data->held_revoked));
	assert(!marklock_enter(&data->held_revoked_hashed));
	for (int i = 0; i < NR_SPILLED; i++)
		assert(!marklock_enter(&data->spilled[i]));
}

/* Returns the last holder. */
static pid_t fill(void *mapping)
{
	const struct marklock_region_options options = { .size = sizeof(*data),
							 .data = mapping,
							 .max_threads = 8,
							 .max_holds = 1024,
							 .max_classes = 8 };
	marklock_class_t *klass;
	pid_t holder;

	unlink(TABLES);
	assert(!marklock_region_open_with(TABLES, &options, &region));
	data = marklock_region_data(region);
	strcpy(data->text, TEXT);
	assert(!marklock_hash(&data->hashed, &data->hash));
	assert(!marklock_set_name(&data->hashed, "hashed"));
	for (int i = 0; i < 3; i++)
		assert(!marklock_grow_older(&data->hashed, NULL));
	assert(!marklock_class_open(region, "Account", &klass));
	assert(!marklock_init(&data->classed, klass));
	touch(&data->classed);

	end(start(hold_first));
	assert(marklock_enter(&data->unrecoverable) == EOWNERDEAD);
	assert(!marklock_exit(&data->unrecoverable));
	/* The last holder gets a generation that format 2 keeps for private memory. */
	for (int i = 0; i < 40; i++)
		end(start(join));

	holder = start(hold_last);
	touch(&data->revoked);
	assert(marklock_try_enter(&data->held_revoked) == EBUSY);
	assert(!marklock_hash(&data->held_revoked_hashed, &data->revoked_hash));
	return holder;
}

static void write_crashed(void)
{
	pid_t holder = fill(NULL);

	pack(TABLES, "copied");
	end(holder);
	pack(TABLES, "crashed");
}

static void write_closed(void)
{
	end(fill(NULL));
	assert(!marklock_region_close(region));
	assert(!marklock_region_open_with(
		TABLES, &(struct marklock_region_options){ .read_only = true }, &region));
	pack(TABLES, "closed");
}

static void write_own(void)
{
	int fd = open(DATA, O_RDWR | O_CREAT | O_TRUNC, 0600);

	assert(fd >= 0 && !ftruncate(fd, sizeof(*data)));
	end(fill(mmap(NULL, sizeof(*data), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)));
	pack(TABLES, "own");
	pack(DATA, "own-data");
}

int main(int argc, char **argv)
{
	assert(argc == 2);
	folder = argv[1];
	end(start(write_crashed));
	end(start(write_closed));
	end(start(write_own));
	return unlink(TABLES) || unlink(DATA);
}
