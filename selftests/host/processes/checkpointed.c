// SPDX-License-Identifier: GPL-2.0
/*
 * usage: checkpointed REGION try | checkpointed REGION idle|holding|copying
 *
 * The first prints the result of a try. The second prints "ready", waits for SIGUSR1, takes the
 * lock, prints that result, and stays. When copying, it has read the region's file.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

int main(int argc, char **argv)
{
	marklock_region_t *region;
	marklock_t *lock;
	sigset_t signals;
	int number;

	require(argc == 3 && !marklock_region_open(argv[1], sizeof(*lock), &region));
	lock = marklock_region_data(region);
	setlinebuf(stdout);
	if (!strcmp(argv[2], "try"))
		return puts(strerrorname_np(marklock_try_enter(lock))) < 0;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	require(!(strcmp(argv[2], "idle") ? marklock_enter(lock) : touch(lock)));
	if (!strcmp(argv[2], "copying"))
		close(open(argv[1], O_RDONLY));
	puts("ready");

	sigwait(&signals, &number);
	printf("entered %d\n", marklock_enter(lock));
	return pause();
}
