// SPDX-License-Identifier: GPL-2.0
/*
 * usage: loader unload PLUGIN... | loader share PLUGIN PLUGIN REGION
 *
 * A program that knows the library only through its plugins.
 */
#define MARKLOCK_NO_INLINE
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin.h"

static const struct plugin *load(const char *path, void **handle)
{
	*handle = dlopen(path, RTLD_NOW);
	if (!*handle)
		errx(1, "%s", dlerror());
	return dlsym(*handle, "plugin");
}

/* The thread ends after its plugins have gone, each with a message and a slot to free. */
static void *use_and_unload(void *paths)
{
	for (char **path = paths; *path; path++) {
		void *handle;
		const struct plugin *loaded = load(*path, &handle);
		marklock_t lock = { 0 };
		bool works = !loaded->try_enter(&lock) && !loaded->exit(&lock) &&
			     loaded->exit(&lock) == EPERM;

		if (!works || dlclose(handle))
			errx(1, "%s does not work", *path);
	}
	return NULL;
}

static int unload(char **paths)
{
	pthread_t thread;
	int status = 1;

	if (pthread_create(&thread, NULL, use_and_unload, paths) || pthread_join(thread, NULL))
		return 1;
	if (!fork())
		_exit(0);
	wait(&status);
	return status != 0;
}

static void expect(int expected, int result)
{
	if (result != expected)
		errx(1, "got \"%s\" where %d was right", strerror(result), expected);
}

static int share(char **args)
{
	void *handle;
	const struct plugin *one = load(args[0], &handle), *other = load(args[1], &handle);
	marklock_t biased = { 0 }, thin = { 0 }, *mine, *theirs;
	marklock_region_t *region;
	uint32_t hash;

	expect(0, one->try_enter(&biased));
	expect(EXDEV, other->try_enter(&biased));
	expect(0, one->hash(&thin, &hash) ?: one->try_enter(&thin));
	expect(EXDEV, other->try_enter(&thin));
	expect(EPERM, other->exit(&thin));
	expect(0, one->exit(&thin) ?: one->exit(&biased));

	/* In a region that both have opened, they exclude each other like two processes. */
	expect(0, one->region_open(args[2], 8, &region));
	mine = one->region_data(region);
	expect(0, other->region_open(args[2], 8, &region));
	theirs = other->region_data(region);
	expect(0, one->try_enter(mine));
	expect(EBUSY, other->try_enter(theirs));
	expect(EXDEV, other->try_enter(mine));
	expect(0, one->exit(mine) ?: other->try_enter(theirs));
	return 0;
}

int main(int argc, char **argv)
{
	if (argc == 5 && !strcmp(argv[1], "share"))
		return share(argv + 2);
	return argc < 3 || unload(argv + 2);
}
