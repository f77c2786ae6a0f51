// SPDX-License-Identifier: MIT
/* marklock.Region. */
#include "binding.h"

#include <fcntl.h>
#include <sys/mman.h>

#define FIRST_FD 3 /* a child replaces its standard descriptors */

static struct region *os_error(struct region *self, const char *path)
{
	PyErr_SetFromErrnoWithFilename(PyExc_OSError, path);
	Py_XDECREF((PyObject *)self);
	return NULL;
}

/* Open @path, or if that is NULL the file of @fd, which stays the caller's. */
static struct region *region_open(const char *path, int fd,
				  const struct marklock_region_options *options)
{
	struct region *self = (struct region *)PyType_GenericAlloc(region_type, 0);
	PyThreadState *thread;
	int err, opened = -1;

	if (!self)
		return NULL;
	self->fd = -1;
	thread = PyEval_SaveThread();
	err = path ? marklock_region_open_with(path, options, &self->handle) :
		     marklock_region_open_fd(fd, options, &self->handle);
	PyEval_RestoreThread(thread);
	if (err) {
		fail(err);
		Py_DECREF(self);
		return NULL;
	}

	if (path) {
		fd = opened = open(path, O_RDWR | O_CLOEXEC);
		if (fd < 0)
			return os_error(self, path);
	}
	self->fd = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_FD);
	if (self->fd < 0)
		self = os_error(self, path);
	if (path)
		close(opened);
	return self;
}

struct region *region_anonymous(const struct marklock_region_options *options)
{
	int fd = memfd_create("marklock", MFD_CLOEXEC);
	struct region *self;

	if (fd < 0)
		return os_error(NULL, NULL);
	self = region_open(NULL, fd, options);
	close(fd);
	return self;
}

static struct region *region_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords)
{
	static char *names[] = { "file", "size", "mode", NULL };
	struct marklock_region_options options = { .mode = 0600 };
	PyObject *file = Py_None, *path;
	struct region *self;
	Py_ssize_t size = 0;
	int fd;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|On$I:Region", names, &file, &size,
					 &options.mode))
		return NULL;
	if (size < 0 || (!size && file == Py_None)) {
		PyErr_Format(PyExc_ValueError, "a new region needs a positive size, not %zd", size);
		return NULL;
	}
	options.size = size;
	if (file == Py_None)
		return region_anonymous(&options);
	if (PyLong_Check(file))
		return PyArg_Parse(file, "i", &fd) ? region_open(NULL, fd, &options) : NULL;

	if (!PyUnicode_FSConverter(file, &path))
		return NULL;
	self = region_open(PyBytes_AsString(path), -1, &options);
	Py_DECREF(path);
	return self;
}

static void region_dealloc(struct region *self)
{
	PyObject_ClearWeakRefs((PyObject *)self);
	/* This fails if a lock there is still held. It then stays so, until its thread ends. */
	if (self->handle)
		marklock_region_close(self->handle);
	if (self->fd >= 0)
		close(self->fd);
	free_object((PyObject *)self);
}

static PyObject *region_close(struct region *self, PyObject *Py_UNUSED(ignored))
{
	marklock_region_t *handle = self->handle;
	PyThreadState *thread;
	int err;

	if (!handle)
		Py_RETURN_NONE;
	if (self->buffers)
		return PyErr_Format(PyExc_BufferError,
				    "a view of the region has not been released");
	if (self->callers) {
		fail_because(EBUSY, "a thread is blocked on a lock of the region");
		return NULL;
	}

	self->handle = NULL;
	thread = PyEval_SaveThread();
	err = marklock_region_close(handle);
	PyEval_RestoreThread(thread);
	if (err) {
		self->handle = handle;
		fail(err);
		return NULL;
	}
	close(self->fd);
	self->fd = -1;
	Py_RETURN_NONE;
}

/* The lock or the condition at @offset. */
void *region_word(struct region *region, Py_ssize_t offset)
{
	size_t size;

	if (region_check_open(region))
		return NULL;
	size = marklock_region_size(region->handle);
	if (offset < 0 || (size_t)offset + sizeof(marklock_t) > size)
		return PyErr_Format(PyExc_ValueError,
				    "8 bytes at offset %zd are outside the region's %zu", offset,
				    size);
	if (offset % sizeof(marklock_t))
		return PyErr_Format(PyExc_ValueError, "offset %zd is not a multiple of 8", offset);
	return (char *)marklock_region_data(region->handle) + offset;
}

Py_ssize_t region_offset(const struct region *region, const void *word)
{
	return (const char *)word - (const char *)marklock_region_data(region->handle);
}

static struct lock *region_lock(struct region *self, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "offset", "repair", NULL };
	PyObject *repair = Py_None;
	Py_ssize_t offset = 0;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|n$O:lock", names, &offset, &repair))
		return NULL;
	return lock_at(self, offset, repair);
}

static PyObject *region_fileno(struct region *self, PyObject *Py_UNUSED(ignored))
{
	return region_check_open(self) ? NULL : PyLong_FromLong(self->fd);
}

static PyObject *region_enter(struct region *self, PyObject *Py_UNUSED(ignored))
{
	return region_check_open(self) ? NULL : Py_NewRef((PyObject *)self);
}

/* Pickle writes each object once, so a child gets one descriptor for all the region's locks. */
static PyObject *region_reduce(struct region *self, PyObject *Py_UNUSED(ignored))
{
	PyObject *wrap, *sent;

	if (check_spawning((PyObject *)self) || region_check_open(self))
		return NULL;
	wrap = import_from("multiprocessing.reduction", "DupFd");
	sent = wrap ? PyObject_CallFunction(wrap, "i", self->fd) : NULL;
	Py_XDECREF(wrap);
	if (!sent)
		return NULL;
	return Py_BuildValue("N(Ni)", PyObject_GetAttrString((PyObject *)region_type, "_rebuild"),
			     sent, self->is_arena);
}

static struct region *region_rebuild(PyObject *Py_UNUSED(type), PyObject *args)
{
	PyObject *sent, *number;
	struct region *self;
	int fd, is_arena;

	if (!PyArg_ParseTuple(args, "Op", &sent, &is_arena))
		return NULL;
	number = PyObject_CallMethod(sent, "detach", NULL);
	fd = number ? PyObject_AsFileDescriptor(number) : -1;
	Py_XDECREF(number);
	if (fd < 0)
		return NULL;
	self = region_open(NULL, fd, &(struct marklock_region_options){ 0 });
	close(fd);
	if (self)
		self->is_arena = is_arena;
	return self;
}

static int region_get_buffer(struct region *self, Py_buffer *view, int flags)
{
	view->obj = NULL;
	if (region_check_open(self) ||
	    PyBuffer_FillInfo(view, (PyObject *)self, marklock_region_data(self->handle),
			      marklock_region_size(self->handle), false, flags))
		return -1;
	self->buffers++;
	return 0;
}

static void region_release_buffer(struct region *self, Py_buffer *Py_UNUSED(view))
{
	self->buffers--;
}

static PyObject *region_buf(PyObject *self, void *Py_UNUSED(ignored))
{
	return PyMemoryView_FromObject(self);
}

static PyObject *region_size(struct region *self, void *Py_UNUSED(ignored))
{
	return region_check_open(self) ? NULL :
					 PyLong_FromSize_t(marklock_region_size(self->handle));
}

static PyMethodDef methods[] = {
	METHOD("lock", region_lock, METH_VARARGS | METH_KEYWORDS,
	       DOC("lock($self, /, offset=0, *, repair=None)", "The marklock_t at an offset.")),
	METHOD("fileno", region_fileno, METH_NOARGS,
	       DOC("fileno($self, /)", "A descriptor for marklock_region_open_fd().")),
	METHOD("close", region_close, METH_NOARGS,
	       DOC("close($self, /)", "Unmap the region. Its file stays.")),
	METHOD("__enter__", region_enter, METH_NOARGS, NULL),
	METHOD("__exit__", region_close, METH_VARARGS, NULL),
	METHOD("__reduce__", region_reduce, METH_NOARGS, NULL),
	METHOD("_rebuild", region_rebuild, METH_VARARGS | METH_CLASS, NULL),
	{ 0 },
};

static PyGetSetDef attributes[] = {
	{ "buf", region_buf, NULL, "A new memoryview of the data.", NULL },
	{ "size", (getter)region_size, NULL, "The size of the data, in bytes.", NULL },
	{ 0 },
};

static PyMemberDef members[] = { WEAK_REFERENCES(struct region, weak_references), { 0 } };

static PyType_Slot slots[] = {
	{ Py_tp_doc, DOC("Region(file=None, size=0, *, mode=0o600)",
			 "Shared memory with locks in it, in a file or anonymous.") },
	{ Py_tp_new, region_new },
	{ Py_tp_dealloc, region_dealloc },
	{ Py_tp_methods, methods },
	{ Py_tp_getset, attributes },
	{ Py_tp_members, members },
	{ Py_bf_getbuffer, region_get_buffer },
	{ Py_bf_releasebuffer, region_release_buffer },
	{ 0 },
};

PyType_Spec region_spec = { "marklock.Region", sizeof(struct region), 0, TYPE_FLAGS, slots };
