// SPDX-License-Identifier: MIT
/*
 * Ending a blocked call when Python has a signal handler to run.
 *
 * Python's C handler only notes a signal, for the main thread to act on, and the library sleeps
 * through signals. So for as long as the main thread is blocked, each signal that Python handles
 * goes to forward(), which calls Python's handler and then interrupts that thread.
 */
#include "binding.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

/* call_getsignal(getsignal_self, numbers[n]) is Python's handler of signal n. */
static PyCFunction call_getsignal;
static PyObject *getsignal_self, *numbers[NSIG];

static pthread_t main_thread;

/* Only the main thread writes these. forward() reads them in any thread. */
static struct sigaction originals[NSIG];
static marklock_region_t *blocked_in; /* NULL unless armed */
static marklock_thread_t blocked;

static int diverted[NSIG], nr_diverted;
static unsigned int forwarding; /* threads that may be using blocked_in */

static void forward(int number, siginfo_t *info, void *context)
{
	marklock_region_t *region;

	if (originals[number].sa_flags & SA_SIGINFO)
		originals[number].sa_sigaction(number, info, context);
	else
		originals[number].sa_handler(number);

	/* Pairs with signals_disarm(): either that waits for this, or this finds no region. */
	__atomic_add_fetch(&forwarding, 1, __ATOMIC_SEQ_CST);
	region = __atomic_load_n(&blocked_in, __ATOMIC_SEQ_CST);
	if (region)
		marklock_interrupt(region, blocked);
	__atomic_sub_fetch(&forwarding, 1, __ATOMIC_SEQ_CST);
}

static bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/* Each wait does this, so it takes one system call if the action is what it was the last time. */
static void divert(int number)
{
	struct sigaction *original = &originals[number];

	if (!has_handler(original))
		sigaction(number, NULL, original);
	while (has_handler(original)) {
		struct sigaction ours = *original, found;

		ours.sa_sigaction = forward;
		ours.sa_flags |= SA_SIGINFO;
		diverted[nr_diverted++] = number;
		if (sigaction(number, &ours, &found) || found.sa_sigaction == forward ||
		    (found.sa_handler == original->sa_handler &&
		     found.sa_flags == original->sa_flags))
			return;
		sigaction(number, &found, NULL);
		nr_diverted--;
		*original = found;
	}
}

static int divert_all(void)
{
	for (int number = 1; number < NSIG; number++) {
		PyObject *handler = call_getsignal(getsignal_self, numbers[number]);

		if (!handler)
			return -1;
		if (!PyLong_CheckExact(handler) && PyCallable_Check(handler))
			divert(number);
		Py_DECREF(handler);
	}
	return 0;
}

/* A handler that has been set meanwhile stays. */
static void restore_all(void)
{
	for (; nr_diverted; nr_diverted--) {
		int number = diverted[nr_diverted - 1];
		struct sigaction found;

		if (!sigaction(number, &originals[number], &found) && found.sa_sigaction != forward)
			sigaction(number, &found, NULL);
	}
}

/* Whether the caller is the thread in which Python runs handlers. */
bool handles_signals(void)
{
	return pthread_equal(pthread_self(), main_thread);
}

/* Run the handlers that are due. Then, until signals_disarm(), a signal interrupts the caller. */
int signals_arm(marklock_region_t *region)
{
	if (!handles_signals())
		return 0;
	/* A handler that runs here may block in its turn, and so disarm. */
	do {
		int err;

		signals_disarm();
		err = marklock_self(region, &blocked);
		if (err)
			return fail(err);
		__atomic_store_n(&blocked_in, region, __ATOMIC_SEQ_CST);
		if (divert_all() || PyErr_CheckSignals()) {
			signals_disarm();
			return -1;
		}
	} while (!blocked_in);
	return 0;
}

void signals_disarm(void)
{
	marklock_region_t *region = blocked_in;

	if (!region || !handles_signals())
		return;
	restore_all();
	__atomic_store_n(&blocked_in, NULL, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&forwarding, __ATOMIC_SEQ_CST))
		sched_yield();
	marklock_interrupted(region);
}

/* The thread that forked is the child's main thread, and is not blocked. */
static void forked(void)
{
	main_thread = pthread_self();
	blocked_in = NULL;
	forwarding = 0;
	restore_all();
}

static PyObject *call_with(PyObject *function, PyObject *argument)
{
	return PyObject_CallFunctionObjArgs(function, argument, NULL);
}

/* Each wait asks about every signal, so go past the wrapper in `signal`, and past Python's call. */
static int find_getsignal(void)
{
	PyObject *function = import_from("_signal", "getsignal"); /* kept for good */

	if (!function)
		return -1;
	if (PyCFunction_Check(function) && PyCFunction_GetFlags(function) == METH_O) {
		call_getsignal = PyCFunction_GetFunction(function);
		getsignal_self = PyCFunction_GetSelf(function);
	} else {
		call_getsignal = call_with;
		getsignal_self = function;
	}
	for (int number = 1; number < NSIG; number++) {
		numbers[number] = PyLong_FromLong(number);
		if (!numbers[number])
			return -1;
	}
	return 0;
}

int signals_init(void)
{
	PyObject *find = import_from("threading", "main_thread");
	PyObject *thread = find ? PyObject_CallNoArgs(find) : NULL;
	PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;

	if (ident)
		main_thread = (pthread_t)PyLong_AsUnsignedLong(ident);
	Py_XDECREF(find);
	Py_XDECREF(thread);
	Py_XDECREF(ident);
	if (PyErr_Occurred())
		return -1;
	if (pthread_atfork(NULL, NULL, forked)) {
		PyErr_NoMemory();
		return -1;
	}
	return find_getsignal();
}
