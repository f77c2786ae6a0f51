// SPDX-License-Identifier: MIT
/* From Python's timeouts to the library's deadlines. */
#include "binding.h"

#define SECOND		(1000 * MILLISECOND)
/* Thirty years. A longer timeout is none, and so no deadline overflows a 32-bit time_t. */
#define LONGEST_TIMEOUT 1e9

int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

/* @timeout is in seconds, or None. One that is not positive gives the deadline 0. */
int deadline_after(PyObject *timeout, int64_t *deadline)
{
	double seconds;

	*deadline = NEVER;
	if (timeout == Py_None)
		return 0;
	seconds = PyFloat_AsDouble(timeout);
	if (seconds == -1 && PyErr_Occurred())
		return -1;
	if (isnan(seconds)) {
		PyErr_SetString(PyExc_ValueError, "the timeout is NaN");
		return -1;
	}
	if (seconds <= 0)
		*deadline = 0;
	else if (seconds <= LONGEST_TIMEOUT)
		*deadline = now() + (int64_t)(seconds * SECOND) + 1;
	return 0;
}

/* NULL for NEVER. Needs no GIL. */
const struct timespec *as_timespec(int64_t deadline, struct timespec *buffer)
{
	*buffer = (struct timespec){ .tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND };
	return deadline == NEVER ? NULL : buffer;
}
