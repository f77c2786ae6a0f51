// SPDX-License-Identifier: MIT
/* marklock.Condition. */
#include "binding.h"

#include "api/wait.h"

#define MOST_WAITERS 32767 /* the most threads that a region can have */

struct condition {
	struct lockable base;
	marklock_cond_t *cond; /* NULL for the lock's own wait set */
};

static struct condition *condition_of(struct lock *lock, marklock_cond_t *cond)
{
	struct condition *self = (struct condition *)lockable_new(condition_type, lock);

	if (self)
		self->cond = cond;
	return self;
}

/* The marklock_cond_t at @offset, or for None the lock's own wait set. */
static struct condition *condition_at(struct lock *lock, PyObject *offset)
{
	marklock_cond_t *cond;
	Py_ssize_t number;

	if (offset == Py_None)
		return condition_of(lock, NULL);
	if (!PyArg_Parse(offset, "n", &number))
		return NULL;
	cond = region_word(lock->region, number);
	if (cond == (void *)lock->word) {
		PyErr_Format(PyExc_ValueError, "offset %zd is that of the lock", number);
		return NULL;
	}
	return cond ? condition_of(lock, cond) : NULL;
}

static struct condition *condition_new(PyTypeObject *Py_UNUSED(type), PyObject *args,
				       PyObject *keywords)
{
	static char *names[] = { "lock", "repair", "offset", NULL };
	PyObject *given = Py_None, *repair = Py_None, *offset = Py_None;
	struct condition *self;
	struct lock *lock;
	struct cell *cell;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O$OO:Condition", names, &given, &repair,
					 &offset))
		return NULL;
	if (given != Py_None && !Py_IS_TYPE(given, lock_type)) {
		PyErr_Format(PyExc_TypeError, "the lock must be a marklock.RLock, not %R", given);
		return NULL;
	}
	lock = given == Py_None ? NULL : (struct lock *)given;
	if (lock && repair != Py_None) {
		PyErr_SetString(PyExc_TypeError, "give repair to the lock, not to its condition");
		return NULL;
	}
	if (lock && !lock->region->is_arena)
		return condition_at(lock, offset);
	if (offset != Py_None) {
		PyErr_SetString(PyExc_TypeError, "an offset needs a lock from Region.lock()");
		return NULL;
	}

	if (lock) {
		cell = arena_allocate(lock->region);
		return cell ? condition_of(lock, &cell->cond) : NULL;
	}
	lock = lock_new(repair);
	self = lock ? condition_of(lock, NULL) : NULL;
	Py_XDECREF((PyObject *)lock);
	return self;
}

static PyObject *condition_reduce(struct condition *self, PyObject *Py_UNUSED(ignored))
{
	struct lock *lock = self->base.lock;

	if (check_spawning((PyObject *)self) || region_check_open(lock->region))
		return NULL;
	return Py_BuildValue(
		"N(ON)", PyObject_GetAttrString((PyObject *)condition_type, "_rebuild"), lock,
		self->cond ? PyLong_FromSsize_t(region_offset(lock->region, self->cond)) :
			     Py_NewRef(Py_None));
}

static struct condition *condition_rebuild(PyObject *Py_UNUSED(type), PyObject *args)
{
	PyObject *offset;
	struct lock *lock;

	if (!PyArg_ParseTuple(args, "O!O", lock_type, &lock, &offset))
		return NULL;
	return condition_at(lock, offset);
}

/* NULL in a Region, which has no room for the count, and whose C programs would not keep it. */
static uint64_t *notifies(const struct condition *self)
{
	const struct lock *lock = self->base.lock;
	struct cell *cell = self->cond ? (void *)self->cond : (void *)lock->word;

	return lock->region->is_arena ? &cell->notifies : NULL;
}

static int check_owned(const struct condition *self, const char *call)
{
	if (region_check_open(self->base.lock->region))
		return -1;
	if (marklock_depth(self->base.lock->word))
		return 0;
	PyErr_Format(PyExc_AssertionError, "the lock is not owned: acquire() it before %s()", call);
	return -1;
}

/* Returns 0, an errno, or -1. */
static int wait_once(const struct condition *self, int64_t deadline)
{
	const uint64_t *count = notifies(self), before = count ? *count : 0;
	struct lock *lock = self->base.lock;
	struct timespec buffer;
	const struct timespec *until = as_timespec(deadline, &buffer);
	PyThreadState *thread;
	int err;

	if (signals_arm(lock->region->handle))
		return -1;
	thread = PyEval_SaveThread();
	if (count && *count != before) /* by a handler that has just run */
		err = 0;
	else if (self->cond)
		err = ml_cond_wait_interruptible(self->cond, lock->word, until);
	else
		err = marklock_wait_interruptible(lock->word, until);
	PyEval_RestoreThread(thread);
	signals_disarm();
	if (err != EINTR)
		return err;

	/*
	 * The thread left the wait set before it had the lock back, and a notify may have missed it
	 * since. So it waits on only if there has surely been none.
	 */
	if (PyErr_CheckSignals())
		return -1;
	return count && *count == before ? EINTR : 0;
}

/* Returns 1 when notified, 0 at the deadline, or -1. */
static int wait_until(const struct condition *self, int64_t deadline)
{
	struct lock *lock = self->base.lock;
	int err;

	if (check_owned(self, "wait"))
		return -1;
	lock->region->callers++;
	do
		err = wait_once(self, deadline);
	while (err == EINTR);
	lock->region->callers--;

	switch (err) {
	case -1:
		return -1;
	case 0:
		return 1;
	case ETIMEDOUT:
		return 0;
	case EOWNERDEAD: /* the dead holder may have owed a notify */
		return repair_lock(lock, lock->repair) ?: 1;
	default:
		return fail(err);
	}
}

static PyObject *condition_wait(struct condition *self, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "timeout", NULL };
	PyObject *timeout = Py_None;
	int64_t deadline;
	int notified;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:wait", names, &timeout) ||
	    deadline_after(timeout, &deadline))
		return NULL;
	notified = wait_until(self, deadline);
	return notified < 0 ? NULL : PyBool_FromLong(notified);
}

static PyObject *condition_wait_for(struct condition *self, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "predicate", "timeout", NULL };
	PyObject *predicate, *timeout = Py_None;
	int64_t deadline;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O:wait_for", names, &predicate,
					 &timeout) ||
	    deadline_after(timeout, &deadline))
		return NULL;
	for (;;) {
		PyObject *result = PyObject_CallNoArgs(predicate);
		int truth = result ? PyObject_IsTrue(result) : -1;

		if (truth > 0 || (!truth && deadline != NEVER && now() >= deadline))
			return result;
		Py_XDECREF(result);
		if (truth < 0 || wait_until(self, deadline) < 0)
			return NULL;
	}
}

static int notify_once(const struct condition *self, bool all)
{
	marklock_t *word = self->base.lock->word;

	if (self->cond)
		return all ? marklock_cond_notify_all(self->cond) :
			     marklock_cond_notify(self->cond);
	return all ? marklock_notify_all(word) : marklock_notify(word);
}

static PyObject *notify(const struct condition *self, Py_ssize_t n)
{
	bool all = n >= MOST_WAITERS;
	uint64_t *count;
	int err = 0;

	if (check_owned(self, "notify"))
		return NULL;
	count = notifies(self);
	if (count && n > 0)
		++*count;
	for (n = all ? 1 : n; n > 0 && !err; n--)
		err = notify_once(self, all);
	if (!err)
		Py_RETURN_NONE;
	fail(err);
	return NULL;
}

static PyObject *condition_notify(struct condition *self, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "n", NULL };
	Py_ssize_t n = 1;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|n:notify", names, &n))
		return NULL;
	return notify(self, n);
}

static PyObject *condition_notify_all(struct condition *self, PyObject *Py_UNUSED(ignored))
{
	return notify(self, MOST_WAITERS);
}

static PyObject *condition_watch(struct condition *self, PyObject *Py_UNUSED(ignored))
{
	struct lock *lock = self->base.lock;
	PyObject *number;
	int fd, err;

	if (region_check_open(lock->region))
		return NULL;
	err = self->cond ? marklock_cond_watch(self->cond, lock->word, &fd) :
			   marklock_watch(lock->word, &fd);
	if (err) {
		fail(err);
		return NULL;
	}
	number = PyLong_FromLong(fd);
	if (!number)
		marklock_unwatch(fd);
	return number;
}

static PyObject *condition_unwatch(PyObject *Py_UNUSED(self), PyObject *number)
{
	int fd = PyObject_AsFileDescriptor(number);
	int err = fd < 0 ? 0 : marklock_unwatch(fd);

	if (err)
		fail(err);
	return fd < 0 || err ? NULL : Py_NewRef(Py_None);
}

/* Call a coroutine function of _aio.py as a method. Only its users pay for importing asyncio. */
static PyObject *call_aio(const char *name, PyObject *self, PyObject *args, PyObject *keywords)
{
	PyObject *function = import_from("marklock._aio", name);
	PyObject *method = function ? PyObject_CallMethod(function, "__get__", "O", self) : NULL;
	PyObject *coroutine = method ? PyObject_Call(method, args, keywords) : NULL;

	Py_XDECREF(function);
	Py_XDECREF(method);
	return coroutine;
}

static PyObject *condition_wait_async(PyObject *self, PyObject *args, PyObject *keywords)
{
	return call_aio("wait_async", self, args, keywords);
}

static PyObject *condition_wait_for_async(PyObject *self, PyObject *args, PyObject *keywords)
{
	return call_aio("wait_for_async", self, args, keywords);
}

static PyObject *condition_lock(struct lockable *self, void *Py_UNUSED(ignored))
{
	return Py_NewRef((PyObject *)self->lock);
}

static PyObject *condition_repr(struct lockable *self)
{
	return PyUnicode_FromFormat("<marklock.Condition(%R)>", self->lock);
}

static PyMethodDef methods[] = {
	HOLD_METHODS,
	METHOD("wait", condition_wait, METH_VARARGS | METH_KEYWORDS,
	       DOC("wait($self, /, timeout=None)",
		   "Release the lock until a notify, and tell whether that came in time.")),
	METHOD("wait_for", condition_wait_for, METH_VARARGS | METH_KEYWORDS,
	       DOC("wait_for($self, /, predicate, timeout=None)",
		   "Wait until predicate() is true, and return its last result.")),
	METHOD("notify", condition_notify, METH_VARARGS | METH_KEYWORDS,
	       DOC("notify($self, /, n=1)", "Wake up to n waiters.")),
	METHOD("notify_all", condition_notify_all, METH_NOARGS,
	       DOC("notify_all($self, /)", "Wake every waiter.")),
	METHOD("wait_async", condition_wait_async, METH_VARARGS | METH_KEYWORDS,
	       DOC("wait_async($self, /, timeout=None)",
		   "Await the next notify or holder's death. Call it without the lock.")),
	METHOD("wait_for_async", condition_wait_for_async, METH_VARARGS | METH_KEYWORDS,
	       DOC("wait_for_async($self, /, predicate, timeout=None)",
		   "Await a true predicate(), which runs under the lock. Call it without the lock.")),
	METHOD("_watch", condition_watch, METH_NOARGS, NULL),
	METHOD("_unwatch", condition_unwatch, METH_O, NULL),
	METHOD("__reduce__", condition_reduce, METH_NOARGS, NULL),
	METHOD("_rebuild", condition_rebuild, METH_VARARGS | METH_CLASS, NULL),
	{ 0 },
};

static PyGetSetDef attributes[] = {
	{ "lock", (getter)condition_lock, NULL, "The condition's RLock.", NULL },
	{ 0 },
};

static PyType_Slot slots[] = {
	{ Py_tp_doc, DOC("Condition(lock=None, *, repair=None, offset=None)",
			 "A condition variable between processes that survives their deaths.") },
	{ Py_tp_new, condition_new },
	{ Py_tp_dealloc, lockable_dealloc },
	{ Py_tp_traverse, lockable_traverse },
	{ Py_tp_repr, condition_repr },
	{ Py_tp_methods, methods },
	{ Py_tp_getset, attributes },
	{ Py_tp_members, lockable_members },
	{ 0 },
};

PyType_Spec condition_spec = { "marklock.Condition", sizeof(struct condition), 0,
			       TYPE_FLAGS | Py_TPFLAGS_HAVE_GC, slots };
