// SPDX-License-Identifier: GPL-2.0
/* A workload for another ABI: its first thread holds `orders`, and the others want it. */
#include <marklock.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

/* Their slots lie in several segments. */
#define CONTENDERS 8

static marklock_t orders;

static void *contend(void *arg)
{
	return marklock_enter(&orders) ? NULL : arg;
}

int main(void)
{
	pthread_t thread;

	if (marklock_set_name(&orders, "orders") || marklock_enter(&orders))
		return 1;
	for (int i = 0; i < CONTENDERS; i++) {
		if (pthread_create(&thread, NULL, contend, NULL))
			return 1;
	}
	printf("main_pid=%d\norders_address=%p\nready=1\n", getpid(), (void *)&orders);
	fflush(stdout);
	for (;;)
		pause();
}
