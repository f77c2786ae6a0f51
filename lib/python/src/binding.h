/* SPDX-License-Identifier: MIT */
/*
 * What the files of the Python extension share. Everything is under the GIL unless it says
 * otherwise. A function that returns -1 or NULL has set an exception.
 */
#ifndef ML_PYTHON_BINDING_H
#define ML_PYTHON_BINDING_H

#define Py_LIMITED_API 0x030b0000 /* the first with the buffer protocol */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <marklock.h>
#include <structmember.h>

#define METHOD(name, function, flags, doc)                                \
	{                                                                 \
		name, (PyCFunction)(void (*)(void))(function), flags, doc \
	}
#define WEAK_REFERENCES(type, field)                                                    \
	{                                                                               \
		"__weaklistoffset__", T_PYSSIZET, offsetof(type, field), READONLY, NULL \
	}
#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)

/* module.c */

extern PyTypeObject *region_type, *lock_type, *shared_type, *condition_type;
extern PyObject *owner_died;

int fail_because(int err, const char *cause);
int fail(int err);
PyObject *import_from(const char *module, const char *name);
int check_spawning(PyObject *object);
void free_object(PyObject *object);

/* deadline.c: nanoseconds on CLOCK_MONOTONIC */

#define NEVER	    INT64_MAX
#define MILLISECOND INT64_C(1000000)

int64_t now(void);
int deadline_after(PyObject *timeout, int64_t *deadline);
const struct timespec *as_timespec(int64_t deadline, struct timespec *buffer);

/* region.c */

struct region {
	PyObject ob_base;
	PyObject *weak_references;
	marklock_region_t *handle; /* NULL once closed */
	int fd;			   /* for children */
	bool is_arena;
	Py_ssize_t buffers; /* that are exported */
	Py_ssize_t callers; /* that let other Python code run in the middle of a call */
};

extern PyType_Spec region_spec;

struct region *region_anonymous(const struct marklock_region_options *options);
void *region_word(struct region *region, Py_ssize_t offset);
Py_ssize_t region_offset(const struct region *region, const void *word);

static inline int region_check_open(const struct region *region)
{
	if (region->handle)
		return 0;
	PyErr_SetString(PyExc_ValueError, "the region is closed");
	return -1;
}

/* arena.c */

/* A lock or a condition in an arena. It has a cache line to itself. */
struct cell {
	union {
		marklock_t lock;
		marklock_cond_t cond;
	};
	uint64_t notifies; /* of this wait set; under its lock */
} __attribute__((aligned(64)));

struct region *arena_current(void);
struct cell *arena_allocate(struct region *arena);

/* signals.c */

int signals_init(void);
bool handles_signals(void);
int signals_arm(marklock_region_t *region);
void signals_disarm(void);

/* lock.c */

/* How RLock, Condition and the result of shared() begin, so that they can have the same methods. */
struct lockable {
	PyObject ob_base;
	PyObject *weak_references;
	struct lock *lock; /* a reference, unless it is the object itself */
};

struct lock {
	struct lockable base;
	struct region *region;
	marklock_t *word;
	PyObject *repair; /* or NULL */
};

extern PyType_Spec lock_spec, shared_spec;
extern PyMemberDef lockable_members[];

int check_repair(PyObject *repair);
struct lock *lock_at(struct region *region, Py_ssize_t offset, PyObject *repair);
struct lock *lock_new(PyObject *repair);
struct lockable *lockable_new(PyTypeObject *type, struct lock *lock);
int lockable_traverse(struct lockable *self, visitproc visit, void *arg);
void lockable_dealloc(struct lockable *self);

/* hold.c */

int repair_lock(struct lock *lock, PyObject *repair);
PyObject *hold_acquire(struct lockable *self, PyObject *const *args, Py_ssize_t count,
		       PyObject *names);
PyObject *hold_acquire_shared(struct lockable *self, PyObject *const *args, Py_ssize_t count,
			      PyObject *names);
PyObject *hold_release(struct lockable *self, PyObject *);
PyObject *hold_release_shared(struct lockable *self, PyObject *);
PyObject *hold_enter(struct lockable *self, PyObject *);
PyObject *hold_enter_shared(struct lockable *self, PyObject *);
PyObject *hold_exit(struct lockable *self, PyObject *const *, Py_ssize_t);
PyObject *hold_exit_shared(struct lockable *self, PyObject *const *, Py_ssize_t);
PyObject *hold_shared(struct lockable *self, PyObject *);
PyObject *hold_recover(struct lockable *self, PyObject *args, PyObject *keywords);
PyObject *hold_is_owned(struct lockable *self, PyObject *);

#define DOC(signature, text) signature "\n--\n\n" text

/* clang-format off */
#define HOLD_METHODS								\
	METHOD("acquire", hold_acquire, METH_FASTCALL | METH_KEYWORDS,		\
	       DOC("acquire($self, /, block=True, timeout=None)",		\
		   "Take the lock, and tell whether that was done in time.")),	\
	METHOD("acquire_shared", hold_acquire_shared, METH_FASTCALL | METH_KEYWORDS, \
	       DOC("acquire_shared($self, /, block=True, timeout=None)",	\
		   "Like acquire(), but beside other readers.")),		\
	METHOD("release", hold_release, METH_NOARGS,				\
	       DOC("release($self, /)", "Undo one acquire().")),		\
	METHOD("release_shared", hold_release_shared, METH_NOARGS,		\
	       DOC("release_shared($self, /)", "Undo one acquire_shared().")),	\
	METHOD("shared", hold_shared, METH_NOARGS,				\
	       DOC("shared($self, /)", "A context manager that holds the lock as a reader.")), \
	METHOD("recover", hold_recover, METH_VARARGS | METH_KEYWORDS,		\
	       DOC("recover($self, /, repair=None)",				\
		   "Make the lock usable after a death, and tell whether there was one.")), \
	METHOD("_is_owned", hold_is_owned, METH_NOARGS, NULL),			\
	METHOD("__enter__", hold_enter, METH_NOARGS, NULL),			\
	METHOD("__exit__", hold_exit, METH_FASTCALL, NULL)
/* clang-format on */

/* condition.c */

extern PyType_Spec condition_spec;

#endif /* ML_PYTHON_BINDING_H */
