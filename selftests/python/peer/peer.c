// SPDX-License-Identifier: GPL-2.0
/*
 * usage: python-peer PATH answer|die|abandon
 *
 *	answer	wait for a question, and give its double by the condition
 *	die	be killed with the lock, in the middle of a write
 *	abandon	find that a holder has died, and leave the lock unrecoverable
 */
#include <err.h>
#include <errno.h>
#include <marklock.h>
#include <signal.h>
#include <string.h>

struct shared {
	marklock_t lock;
	marklock_cond_t answered;
	int64_t question;
	int64_t answer;
};

static void check(int err)
{
	if (err)
		errx(1, "%s", marklock_error());
}

int main(int argc, char **argv)
{
	marklock_region_t *region;
	struct shared *shared;
	int entered;

	if (argc != 3)
		errx(2, "usage: python-peer PATH answer|die|abandon");
	check(marklock_region_open(argv[1], sizeof(*shared), &region));
	shared = marklock_region_data(region);
	entered = marklock_enter(&shared->lock);

	if (!strcmp(argv[2], "abandon")) {
		if (entered != EOWNERDEAD)
			errx(1, "no holder had died");
	} else if (!strcmp(argv[2], "die")) {
		check(entered);
		shared->answer = -1;
		raise(SIGKILL);
	} else {
		check(entered);
		shared->answer = 1; /* tells that it waits */
		while (!shared->question)
			check(marklock_wait(&shared->lock));
		shared->answer = 2 * shared->question;
		check(marklock_cond_notify(&shared->answered));
	}
	check(marklock_exit(&shared->lock));
	check(marklock_region_close(region));
	return 0;
}
