// SPDX-License-Identifier: MIT
/* The module marklock._marklock, and what all its types need. */
#include "binding.h"

PyTypeObject *region_type, *lock_type, *shared_type, *condition_type;
PyObject *owner_died;

/* Raise the OSError for @err. */
int fail_because(int err, const char *cause)
{
	PyObject *args = Py_BuildValue("iN", err, PyUnicode_DecodeFSDefault(cause));

	if (args)
		PyErr_SetObject(PyExc_OSError, args);
	Py_XDECREF(args);
	return -1;
}

/* Raise the failure of the caller's last call to the library. */
int fail(int err)
{
	return fail_because(err, marklock_error());
}

PyObject *import_from(const char *module, const char *name)
{
	PyObject *imported = PyImport_ImportModule(module);
	PyObject *value = imported ? PyObject_GetAttrString(imported, name) : NULL;

	Py_XDECREF(imported);
	return value;
}

/* Refuse to pickle @object, as multiprocessing does, other than for a child that is starting. */
int check_spawning(PyObject *object)
{
	PyObject *check = import_from("multiprocessing.context", "assert_spawning");
	PyObject *result = check ? PyObject_CallFunctionObjArgs(check, object, NULL) : NULL;

	Py_XDECREF(check);
	Py_XDECREF(result);
	return result ? 0 : -1;
}

/* The last step of a destructor. */
void free_object(PyObject *object)
{
	PyTypeObject *type = Py_TYPE(object);

	((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
	Py_DECREF(type);
}

static int add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type)
{
	*type = (PyTypeObject *)PyType_FromSpec(spec);
	return *type ? PyModule_AddType(module, *type) : -1;
}

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "marklock._marklock",
	.m_size = -1,
};

PyMODINIT_FUNC PyInit__marklock(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (!module)
		return NULL;
	owner_died = PyErr_NewExceptionWithDoc(
		"marklock.OwnerDied",
		"A holder died with the lock, and nobody has repaired its data.",
		PyExc_RuntimeError, NULL);
	if (!owner_died || PyModule_AddObjectRef(module, "OwnerDied", owner_died) ||
	    add_type(module, &region_spec, &region_type) ||
	    add_type(module, &lock_spec, &lock_type) ||
	    add_type(module, &shared_spec, &shared_type) ||
	    add_type(module, &condition_spec, &condition_type) || signals_init())
		Py_CLEAR(module);
	return module;
}
