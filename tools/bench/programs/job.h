/* SPDX-License-Identifier: MIT */
/* The threads of the jobs that are written in C. */
#ifndef BENCH_PROGRAMS_JOB_H
#define BENCH_PROGRAMS_JOB_H

#include <err.h>
#include <pthread.h>
#include <string.h>

#define THREADS 4

/* Run @work in each thread, with a pointer to its number as an unsigned int, and wait for all. */
static inline void run_threads(void *(*work)(void *))
{
	unsigned int numbers[THREADS];
	pthread_t threads[THREADS];

	for (unsigned int i = 0; i < THREADS; i++) {
		int error;

		numbers[i] = i;
		error = pthread_create(&threads[i], NULL, work, &numbers[i]);
		if (error)
			errx(1, "pthread_create: %s", strerror(error));
	}
	for (unsigned int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

#endif
