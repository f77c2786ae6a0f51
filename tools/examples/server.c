// SPDX-License-Identifier: MIT
/*
 * A pre-fork server that survives kill -9 and shuts down on SIGTERM. Its workers move money between
 * two accounts. One is killed halfway through a transfer, and the repairer undoes that, so no other
 * code knows of deaths. SIGTERM then ends one worker that waits for a request, and one that waits
 * for the lock.
 */
#include <errno.h>
#include <marklock.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TOTAL	 1000
#define REQUESTS 100

struct bank {
	marklock_t lock;
	int from, to;
	int requests;
	int repairs;
	bool crashed;
	_Atomic marklock_thread_t newest_worker;
};

static marklock_region_t *region;
static struct bank *bank;
static marklock_thread_t self;

static void check(int err)
{
	if (err) {
		fprintf(stderr, "server: %s: %s\n", strerror(err), marklock_error());
		exit(1);
	}
}

/* A transfer counts once the money has arrived. */
static int repair(marklock_t *lock __attribute__((unused)), void *arg)
{
	struct bank *torn = arg;

	torn->from = TOTAL - torn->to;
	torn->repairs++;
	return 0;
}

static void transfer(void)
{
	bank->from--;
	if (bank->to == REQUESTS / 2 && !bank->crashed) {
		bank->crashed = true;
		raise(SIGKILL);
	}
	bank->to++;
}

/* Returns 0 after one request, or EINTR when it is time to end. */
static int serve(void)
{
	int err = marklock_enter_interruptible(&bank->lock, NULL);

	if (err)
		return err;
	while (!err && bank->to == bank->requests)
		err = marklock_wait_interruptible(&bank->lock, NULL);
	if (!err) {
		transfer();
		err = marklock_notify_all(&bank->lock);
	}
	marklock_exit(&bank->lock);
	return err;
}

static void on_sigterm(int signal __attribute__((unused)))
{
	marklock_interrupt(region, self);
}

static void work(void)
{
	int err;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	check(marklock_self(region, &self));
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_sigterm }, NULL);
	bank->newest_worker = self;
	while (!(err = serve()))
		;
	check(err == EINTR ? 0 : err);
	_exit(0);
}

/* Returns once the new worker is blocked. */
static pid_t start_worker(void)
{
	enum marklock_activity activity = MARKLOCK_RUNNING;
	pid_t pid;

	bank->newest_worker = 0;
	pid = fork();
	check(pid < 0 ? errno : 0);
	if (!pid)
		work();
	while (marklock_activity(region, bank->newest_worker, &activity) ||
	       activity == MARKLOCK_RUNNING)
		usleep(1000);
	return pid;
}

/* Whether the worker ends in good order. */
static bool shut_down(pid_t worker)
{
	int status;

	kill(worker, SIGTERM);
	return waitpid(worker, &status, 0) == worker && !status;
}

static void request_and_await(void)
{
	MARKLOCK_SYNCHRONIZED(&bank->lock);

	bank->requests = REQUESTS;
	check(marklock_notify_all(&bank->lock));
	while (bank->to < REQUESTS)
		check(marklock_wait(&bank->lock));
}

int main(void)
{
	const struct marklock_region_options options = { .size = sizeof(*bank) };
	pid_t first, second;
	int ended;

	check(marklock_region_open_with(NULL, &options, &region));
	bank = marklock_region_data(region);
	bank->from = TOTAL;
	marklock_set_repair(region, repair, bank);

	first = start_worker();
	second = start_worker();
	request_and_await();
	ended = shut_down(first) + shut_down(second);

	MARKLOCK_SYNCHRONIZED(&bank->lock);

	ended += shut_down(start_worker());
	printf("%d + %d in the accounts after %d repair; SIGTERM ended %d blocked workers\n",
	       bank->from, bank->to, bank->repairs, ended);
	return bank->from + bank->to != TOTAL || ended != 2;
}
