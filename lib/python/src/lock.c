// SPDX-License-Identifier: MIT
/* marklock.RLock as an object: making, pickling and freeing. hold.c has its locking. */
#include "binding.h"

int check_repair(PyObject *repair)
{
	if (repair == Py_None || PyCallable_Check(repair))
		return 0;
	PyErr_Format(PyExc_TypeError, "repair must be callable or None, not %R", repair);
	return -1;
}

static int set_repair(struct lock *self, PyObject *repair, void *Py_UNUSED(ignored))
{
	PyObject *old = self->repair;

	if (repair && check_repair(repair))
		return -1;
	self->repair = repair == Py_None ? NULL : Py_XNewRef(repair);
	Py_XDECREF(old);
	return 0;
}

static PyObject *get_repair(struct lock *self, void *Py_UNUSED(ignored))
{
	return Py_NewRef(self->repair ?: Py_None);
}

struct lock *lock_at(struct region *region, Py_ssize_t offset, PyObject *repair)
{
	marklock_t *word = region_word(region, offset);
	struct lock *self = word ? (struct lock *)PyType_GenericAlloc(lock_type, 0) : NULL;

	if (!self)
		return NULL;
	self->base.lock = self;
	self->region = (struct region *)Py_NewRef((PyObject *)region);
	self->word = word;
	if (set_repair(self, repair, NULL))
		Py_CLEAR(self);
	return self;
}

struct lock *lock_new(PyObject *repair)
{
	struct region *arena = arena_current();
	struct cell *cell = arena ? arena_allocate(arena) : NULL;
	struct lock *self = cell ? lock_at(arena, region_offset(arena, cell), repair) : NULL;

	Py_XDECREF((PyObject *)arena);
	return self;
}

static struct lock *lock_construct(PyTypeObject *Py_UNUSED(type), PyObject *args,
				   PyObject *keywords)
{
	static char *names[] = { "repair", NULL };
	PyObject *repair = Py_None;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$O:RLock", names, &repair))
		return NULL;
	return lock_new(repair);
}

static int lock_traverse(struct lock *self, visitproc visit, void *arg)
{
	Py_VISIT(Py_TYPE((PyObject *)self));
	Py_VISIT(self->repair);
	return 0;
}

static int lock_clear(struct lock *self)
{
	return set_repair(self, NULL, NULL);
}

static void lock_dealloc(struct lock *self)
{
	PyObject_GC_UnTrack(self);
	PyObject_ClearWeakRefs((PyObject *)self);
	lock_clear(self);
	Py_DECREF(self->region);
	free_object((PyObject *)self);
}

/* The repair function goes as state, which pickle sets last, since it may refer to the lock. */
static PyObject *lock_reduce(struct lock *self, PyObject *Py_UNUSED(ignored))
{
	if (check_spawning((PyObject *)self) || region_check_open(self->region))
		return NULL;
	return Py_BuildValue("N(On)(O{sN})",
			     PyObject_GetAttrString((PyObject *)region_type, "lock"), self->region,
			     region_offset(self->region, self->word), Py_None, "repair",
			     get_repair(self, NULL));
}

static PyObject *lock_repr(struct lock *self)
{
	char state[512] = "its region is closed";

	if (self->region->handle)
		marklock_describe(self->word, state, sizeof(state));
	return PyUnicode_FromFormat("<marklock.RLock(%s)>", state);
}

static PyMethodDef lock_methods[] = {
	HOLD_METHODS,
	METHOD("__reduce__", lock_reduce, METH_NOARGS, NULL),
	{ 0 },
};

static PyGetSetDef lock_attributes[] = {
	{ "repair", (getter)get_repair, (setter)set_repair,
	  "What this process calls, with the lock held, after a holder's death; or None.", NULL },
	{ 0 },
};

PyMemberDef lockable_members[] = { WEAK_REFERENCES(struct lockable, weak_references), { 0 } };

static PyType_Slot lock_slots[] = {
	{ Py_tp_doc, DOC("RLock(*, repair=None)",
			 "A reentrant lock between processes that survives its holder's death.") },
	{ Py_tp_new, lock_construct },
	{ Py_tp_dealloc, lock_dealloc },
	{ Py_tp_traverse, lock_traverse },
	{ Py_tp_clear, lock_clear },
	{ Py_tp_repr, lock_repr },
	{ Py_tp_methods, lock_methods },
	{ Py_tp_getset, lock_attributes },
	{ Py_tp_members, lockable_members },
	{ 0 },
};

PyType_Spec lock_spec = { "marklock.RLock", sizeof(struct lock), 0, TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
			  lock_slots };

/* An object of another @type that stands for @lock. */
struct lockable *lockable_new(PyTypeObject *type, struct lock *lock)
{
	struct lockable *self = (struct lockable *)PyType_GenericAlloc(type, 0);

	if (self)
		self->lock = (struct lock *)Py_NewRef((PyObject *)lock);
	return self;
}

int lockable_traverse(struct lockable *self, visitproc visit, void *arg)
{
	Py_VISIT(Py_TYPE((PyObject *)self));
	Py_VISIT(self->lock);
	return 0;
}

void lockable_dealloc(struct lockable *self)
{
	PyObject_GC_UnTrack(self);
	PyObject_ClearWeakRefs((PyObject *)self);
	Py_DECREF(self->lock);
	free_object((PyObject *)self);
}

static PyMethodDef shared_methods[] = {
	METHOD("__enter__", hold_enter_shared, METH_NOARGS, NULL),
	METHOD("__exit__", hold_exit_shared, METH_FASTCALL, NULL),
	{ 0 },
};

static PyType_Slot shared_slots[] = {
	{ Py_tp_dealloc, lockable_dealloc },
	{ Py_tp_traverse, lockable_traverse },
	{ Py_tp_methods, shared_methods },
	{ Py_tp_members, lockable_members },
	{ 0 },
};

PyType_Spec shared_spec = { "marklock._Shared", sizeof(struct lockable), 0,
			    TYPE_FLAGS | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
			    shared_slots };
