// SPDX-License-Identifier: MIT
/*
 * An event loop takes messages from another process, with no thread of its own blocked in a wait.
 * The sender dies with the lock held, and the same descriptor tells of that.
 */
#include <errno.h>
#include <marklock.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MESSAGES 100

struct mailbox {
	marklock_t lock;
	marklock_cond_t emptied;
	int message; /* or 0 */
};

static void check(int err)
{
	if (err) {
		fprintf(stderr, "eventloop: error %d: %s\n", err, marklock_error());
		exit(1);
	}
}

static void send_and_die(struct mailbox *box)
{
	check(marklock_enter(&box->lock));
	for (int message = 1; message <= MESSAGES; message++) {
		box->message = message;
		check(marklock_notify(&box->lock));
		while (box->message)
			check(marklock_cond_wait(&box->emptied, &box->lock));
	}
	raise(SIGKILL);
}

/* Returns false once the sender has died. */
static bool receive(struct mailbox *box, int *received)
{
	int err = marklock_enter(&box->lock);

	check(err == EOWNERDEAD ? marklock_consistent(&box->lock) : err);
	if (box->message) {
		*received += box->message == *received + 1;
		box->message = 0;
		check(marklock_cond_notify(&box->emptied));
	}
	check(marklock_exit(&box->lock));
	return !err;
}

int main(void)
{
	struct pollfd events = { .events = POLLIN };
	marklock_region_t *region;
	struct mailbox *box;
	int received = 0;
	char path[64];
	pid_t sender;

	snprintf(path, sizeof(path), "/dev/shm/eventloop.%d", getpid());
	check(marklock_region_open(path, sizeof(*box), &region));
	unlink(path);
	box = marklock_region_data(region);

	sender = fork();
	check(sender < 0 ? errno : 0);
	if (!sender)
		send_and_die(box);

	/* Watch before the first look, and clear before each later one: then nothing is missed. */
	check(marklock_watch(&box->lock, &events.fd));
	while (receive(box, &received)) {
		uint64_t count;

		if (poll(&events, 1, -1) < 0 || read(events.fd, &count, sizeof(count)) < 0)
			check(errno);
	}

	check(marklock_unwatch(events.fd));
	waitpid(sender, NULL, 0);
	check(marklock_region_close(region));
	printf("%d of %d messages in order, and then the sender's death\n", received, MESSAGES);
	return received != MESSAGES;
}
