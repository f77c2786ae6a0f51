// SPDX-License-Identifier: MIT
/*
 * A job queue that survives its workers. A producer and pre-forked workers share one file, guarded
 * by one 8-byte lock. One worker is killed halfway through an update, with the lock held. The next
 * holder is told, repairs the queue, and every job is still done exactly once.
 */
#include <errno.h>
#include <marklock.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS	  4
#define JOBS	  20000U
#define CAPACITY  64U
#define FATAL_JOB (JOBS / 2)

struct queue {
	marklock_t lock;
	uint32_t produced; /* jobs are numbered in order, and those from done up to here wait */
	uint32_t done;
	uint32_t repairs;
	_Atomic pid_t victim;
	uint32_t done_by[WORKERS];
	uint8_t times_done[JOBS];
};

static void check(int err)
{
	if (err) {
		fprintf(stderr, "jobqueue: %s: %s\n", strerror(err), marklock_error());
		exit(1);
	}
}

static void show(const char *when, const marklock_t *lock)
{
	struct marklock_info info;
	char text[512];

	check(marklock_inspect(lock, &info));
	check(marklock_describe(lock, text, sizeof(text)));
	printf("  %-24s %016llx  %s\n", when, (unsigned long long)info.word, text);
}

/* A job counts once done has passed it, so whatever was recorded beyond that is undone. */
static void survive(struct queue *queue, int err)
{
	if (err != EOWNERDEAD) {
		check(err);
		return;
	}
	show("after EOWNERDEAD", &queue->lock);
	if (queue->done < JOBS)
		queue->times_done[queue->done] = 0;
	queue->repairs++;
	check(marklock_consistent(&queue->lock));
}

static void do_job(struct queue *queue, int worker)
{
	queue->times_done[queue->done]++;

	if (queue->done == FATAL_JOB && !queue->victim) {
		queue->victim = getpid();
		show("a worker is killed", &queue->lock);
		raise(SIGKILL);
	}

	/* A kill can come between any two stores, so the compiler must keep their order. */
	atomic_signal_fence(memory_order_seq_cst);
	queue->done++;
	queue->done_by[worker]++;
}

static void work(struct queue *queue, int worker)
{
	for (bool more = true; more;) {
		survive(queue, marklock_enter(&queue->lock));
		while (queue->done == queue->produced && queue->done < JOBS)
			survive(queue, marklock_wait(&queue->lock));

		more = queue->done < JOBS;
		if (more)
			do_job(queue, worker);
		check(marklock_notify_all(&queue->lock));
		check(marklock_exit(&queue->lock));
	}
}

static void produce(struct queue *queue)
{
	for (uint32_t job = 0; job < JOBS; job++) {
		survive(queue, marklock_enter(&queue->lock));
		while (queue->produced - queue->done == CAPACITY)
			survive(queue, marklock_wait(&queue->lock));
		queue->produced++;
		check(marklock_notify_all(&queue->lock));
		check(marklock_exit(&queue->lock));
	}
}

static void *visit(void *lock)
{
	MARKLOCK_SYNCHRONIZED(lock);
	show("a second thread enters", lock);
	return NULL;
}

static void *contend(void *lock)
{
	MARKLOCK_SYNCHRONIZED(lock);
	return NULL;
}

/* Take one word through its three states. */
static void climb(marklock_t *lock)
{
	struct marklock_info info;
	pthread_t thread;

	show("all zero", lock);
	{
		MARKLOCK_SYNCHRONIZED(lock);
		show("one thread enters", lock);
	}
	check(pthread_create(&thread, NULL, visit, lock));
	check(pthread_join(thread, NULL));
	{
		MARKLOCK_SYNCHRONIZED(lock);
		check(pthread_create(&thread, NULL, contend, lock));
		do
			check(marklock_inspect(lock, &info));
		while (info.state != MARKLOCK_INFLATED);
		show("two threads contend", lock);
	}
	check(pthread_join(thread, NULL));
}

static marklock_region_t *open_queue(void)
{
	char path[] = "/dev/shm/marklock-jobqueue-XXXXXX";
	marklock_region_t *region;
	int fd = mkstemp(path);
	int err;

	if (fd < 0) {
		perror(path);
		exit(1);
	}
	close(fd);
	err = marklock_region_open(path, sizeof(struct queue), &region);
	unlink(path);
	check(err);
	printf("Region %s, back end: %s\n\n", path, marklock_region_backend(region));
	return region;
}

static void start_worker(struct queue *queue, int worker)
{
	pid_t pid = fork();

	check(pid < 0 ? errno : 0);
	if (pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	work(queue, worker);
	_exit(0);
}

static bool report(const struct queue *queue)
{
	uint32_t once = 0, killed = 0, failed = 0;
	int status;

	while (wait(&status) > 0) {
		if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
			killed++;
		else if (status)
			failed++;
	}
	for (uint32_t job = 0; job < JOBS; job++)
		once += queue->times_done[job] == 1;

	printf("\nJobs by worker:");
	for (int worker = 0; worker < WORKERS; worker++)
		printf(" %u", queue->done_by[worker]);
	printf("\n%u of %u jobs done exactly once; %u worker killed, %u repair\n", once, JOBS,
	       killed, queue->repairs);
	return once == JOBS && killed == 1 && !failed && queue->repairs == 1;
}

int main(void)
{
	marklock_region_t *region;
	struct queue *queue;
	bool right;

	setvbuf(stdout, NULL, _IOLBF, 0);
	region = open_queue();
	queue = marklock_region_data(region);

	if (!strcmp(marklock_region_backend(region), "module")) {
		printf("The queue's lock, from biased to thin to inflated:\n");
		climb(&queue->lock);
	} else {
		static marklock_t private_lock;

		printf("A private lock, from biased to thin to inflated (a region's bias needs the module):\n");
		climb(&private_lock);
	}

	printf("\n%d workers take %u jobs from a producer:\n", WORKERS, JOBS);
	for (int worker = 0; worker < WORKERS; worker++)
		start_worker(queue, worker);
	produce(queue);

	right = report(queue);
	check(marklock_region_close(region));
	return !right;
}
