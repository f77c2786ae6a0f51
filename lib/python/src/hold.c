// SPDX-License-Identifier: MIT
/* Taking, repairing and releasing a lock: the methods that RLock and Condition have in common. */
#include "binding.h"

/* Most enters end within this time, and so do not pay for signals_arm(). */
#define UNARMED_TIME  (10 * MILLISECOND)
/* The library cannot interrupt a reader's enter, so the main thread looks for signals this often. */
#define READER_PERIOD (50 * MILLISECOND)

enum mode {
	EXCLUSIVE,
	SHARED
};

static int enter_without_gil(struct lock *lock, enum mode mode, int64_t deadline)
{
	struct timespec buffer;
	const struct timespec *until = as_timespec(deadline, &buffer);
	PyThreadState *thread = PyEval_SaveThread();
	int err;

	if (mode == EXCLUSIVE)
		err = marklock_enter_interruptible(lock->word, until);
	else if (until)
		err = marklock_enter_shared_until(lock->word, until);
	else
		err = marklock_enter_shared(lock->word);
	PyEval_RestoreThread(thread);
	return err;
}

/* Block until @deadline, and run signal handlers meanwhile. Returns 0, an errno, or -1. */
static int contend(struct lock *lock, enum mode mode, int64_t deadline)
{
	for (bool first = true;; first = false) {
		bool arms = !first && mode == EXCLUSIVE;
		int64_t until = deadline;
		int err;

		if (arms ? signals_arm(lock->region->handle) : PyErr_CheckSignals())
			return -1;
		if (!arms && handles_signals()) {
			until = now() + (first ? UNARMED_TIME : READER_PERIOD);
			until = Py_MIN(until, deadline);
		}
		err = enter_without_gil(lock, mode, until);
		signals_disarm();
		if (err != EINTR && (err != ETIMEDOUT || until == deadline))
			return err;
	}
}

/* Returns 0, an errno, or -1. A @deadline of 0 only tries. */
static inline int enter(struct lock *lock, enum mode mode, int64_t deadline)
{
	int err;

	if (region_check_open(lock->region))
		return -1;
	err = mode == SHARED ? marklock_try_enter_shared(lock->word) :
			       marklock_try_enter(lock->word);
	if (err != EBUSY || !deadline)
		return err;
	lock->region->callers++;
	err = contend(lock, mode, deadline);
	lock->region->callers--;
	return err;
}

static inline int leave(struct lock *lock, enum mode mode)
{
	return mode == SHARED ? marklock_exit_shared(lock->word) : marklock_exit(lock->word);
}

/* Call @repair unless it is None, and make the lock consistent. */
static int make_consistent(struct lock *lock, PyObject *repair)
{
	int err;

	if (repair != Py_None) {
		PyObject *result;

		Py_INCREF(repair); /* it may change lock.repair */
		result = PyObject_CallNoArgs(repair);
		Py_DECREF(repair);
		if (!result)
			return -1;
		Py_DECREF(result);
		if (region_check_open(lock->region))
			return -1;
	}
	err = marklock_consistent(lock->word);
	return err ? fail(err) : 0;
}

/*
 * After EOWNERDEAD. A NULL @repair raises OwnerDied. The caller keeps the lock in any case, and if
 * this fails, its release leaves the repair to the next holder.
 */
int repair_lock(struct lock *lock, PyObject *repair)
{
	marklock_keep_repairable();
	if (repair)
		return make_consistent(lock, repair);
	PyErr_SetString(owner_died,
			"a holder died with this lock, and its data may be half written; "
			"call the lock's recover(), or give it a repair function");
	return -1;
}

/* Finish an enter that gave @err, which is not 0. Returns 1 with the lock; or 0 or -1 without. */
static int settle(struct lock *lock, enum mode mode, int err, PyObject *repair)
{
	switch (err) {
	case -1:
		return -1;
	case EBUSY:
	case ETIMEDOUT:
		return 0;
	case EDEADLK:
		PyErr_SetString(PyExc_RuntimeError,
				"this thread holds the lock shared, and would wait for itself");
		return -1;
	case EOWNERDEAD:
		if (!repair_lock(lock, repair))
			return 1;
		if (lock->region->handle)
			leave(lock, mode);
		return -1;
	default:
		return fail(err);
	}
}

static inline PyObject *acquire(struct lock *lock, enum mode mode, int64_t deadline)
{
	int err = enter(lock, mode, deadline);
	int held = err ? settle(lock, mode, err, lock->repair) : 1;

	return held < 0 ? NULL : Py_NewRef(held ? Py_True : Py_False);
}

/* Parse (block=True, timeout=None). The stable ABI has no parser for a fast call. */
static int parse_deadline(PyObject *const *args, Py_ssize_t count, PyObject *names,
			  int64_t *deadline)
{
	static const char *const parameters[] = { "block", "timeout" };
	Py_ssize_t nr_names = names ? PyTuple_Size(names) : 0;
	PyObject *values[2] = { NULL, NULL };
	int block;

	if (count > 2) {
		PyErr_Format(PyExc_TypeError, "expected at most 2 arguments, got %zd", count);
		return -1;
	}
	for (Py_ssize_t i = 0; i < count; i++)
		values[i] = args[i];
	for (Py_ssize_t i = 0; i < nr_names; i++) {
		PyObject *name = PyTuple_GetItem(names, i);
		int place = 1;

		while (place >= 0 && PyUnicode_CompareWithASCIIString(name, parameters[place]))
			place--;
		if (place < 0 || values[place]) {
			PyErr_Format(PyExc_TypeError, "%s argument %R",
				     place < 0 ? "unexpected keyword" : "two values for", name);
			return -1;
		}
		values[place] = args[count + i];
	}

	block = values[0] ? PyObject_IsTrue(values[0]) : true;
	if (block < 0 || deadline_after(values[1] ?: Py_None, deadline))
		return -1;
	if (!block)
		*deadline = 0;
	return 0;
}

static inline PyObject *acquire_with(struct lock *lock, enum mode mode, PyObject *const *args,
				     Py_ssize_t count, PyObject *names)
{
	int64_t deadline = NEVER;

	if ((count || names) && parse_deadline(args, count, names, &deadline))
		return NULL;
	return acquire(lock, mode, deadline);
}

static inline PyObject *release(struct lock *lock, enum mode mode)
{
	int err;

	if (region_check_open(lock->region))
		return NULL;
	err = leave(lock, mode);
	if (!err)
		Py_RETURN_NONE;
	if (err == EPERM) /* the type that multiprocessing raises */
		return PyErr_Format(PyExc_AssertionError, "the lock is not owned%s by this thread",
				    mode == SHARED ? " as a reader" : "");
	fail(err);
	return NULL;
}

PyObject *hold_acquire(struct lockable *self, PyObject *const *args, Py_ssize_t count,
		       PyObject *names)
{
	return acquire_with(self->lock, EXCLUSIVE, args, count, names);
}

PyObject *hold_acquire_shared(struct lockable *self, PyObject *const *args, Py_ssize_t count,
			      PyObject *names)
{
	return acquire_with(self->lock, SHARED, args, count, names);
}

PyObject *hold_enter(struct lockable *self, PyObject *Py_UNUSED(ignored))
{
	return acquire(self->lock, EXCLUSIVE, NEVER);
}

PyObject *hold_enter_shared(struct lockable *self, PyObject *Py_UNUSED(ignored))
{
	return acquire(self->lock, SHARED, NEVER);
}

PyObject *hold_release(struct lockable *self, PyObject *Py_UNUSED(ignored))
{
	return release(self->lock, EXCLUSIVE);
}

PyObject *hold_release_shared(struct lockable *self, PyObject *Py_UNUSED(ignored))
{
	return release(self->lock, SHARED);
}

PyObject *hold_exit(struct lockable *self, PyObject *const *Py_UNUSED(args),
		    Py_ssize_t Py_UNUSED(count))
{
	return release(self->lock, EXCLUSIVE);
}

PyObject *hold_exit_shared(struct lockable *self, PyObject *const *Py_UNUSED(args),
			   Py_ssize_t Py_UNUSED(count))
{
	return release(self->lock, SHARED);
}

PyObject *hold_shared(struct lockable *self, PyObject *Py_UNUSED(ignored))
{
	return (PyObject *)lockable_new(shared_type, self->lock);
}

PyObject *hold_is_owned(struct lockable *self, PyObject *Py_UNUSED(ignored))
{
	if (region_check_open(self->lock->region))
		return NULL;
	return PyBool_FromLong(marklock_depth(self->lock->word));
}

PyObject *hold_recover(struct lockable *self, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "repair", NULL };
	struct lock *lock = self->lock;
	PyObject *repair = Py_None;
	struct marklock_info info;
	int err;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:recover", names, &repair) ||
	    check_repair(repair))
		return NULL;
	/* Only a C program leaves a lock so. If the reset fails, another thread has done it. */
	while ((err = enter(lock, EXCLUSIVE, NEVER)) == ENOTRECOVERABLE)
		marklock_reset(lock->word);
	/* A nested enter, as after a wait that has raised OwnerDied, does not tell. */
	if (!err && !marklock_inspect(lock->word, &info) && info.inconsistent)
		err = EOWNERDEAD;

	if (repair == Py_None && lock->repair)
		repair = lock->repair;
	if (err && settle(lock, EXCLUSIVE, err, repair) < 0)
		return NULL;
	leave(lock, EXCLUSIVE);
	return PyBool_FromLong(err);
}
