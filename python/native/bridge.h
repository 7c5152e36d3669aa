/* The Python half of the binding, muntin._bridge, which does all that need not be fast. */
#ifndef MUNTIN_PYTHON_BRIDGE_H
#define MUNTIN_PYTHON_BRIDGE_H

#include "module.h"

/* Set once, as the package is imported. Like NumPy, the extension serves one interpreter. */
typedef struct Bridge {
    PyObject *module;
    PyObject *missing; /* stands for a name that has no value */
    PyObject *foreign; /* what translate() gives for an object that crosses by identity */
    PyObject *dtypes;  /* a tuple, by muntin_dtype */
    PyObject *dtype_class, *expression_class, *spec_class, *exported_class, *refusal_class;
    struct {
        PyObject *code, *text, *operands, *fields;
    } names;
} Bridge;

extern Bridge bridge;

/* Takes over the arguments: a tuple of them, or only one, or NULL for an exception. They are built
 * first, since looking a function up may clear the exception of one that could not be made. */
PyObject *call_function_of(PyObject *module, const char *name, PyObject *arguments);

#define CALL_BRIDGE(name, ...) call_function_of(bridge.module, name, Py_BuildValue(__VA_ARGS__))

bool bridge_add(PyObject *module);

/* Clears the pending exception, and returns it. */
PyObject *take_exception(void);

/* Raises the exception, whose reference it takes over, and returns NULL. NULL passes through. */
PyObject *raise_exception(PyObject *exception);

/* A tuple of the integers, with None for MUNTIN_UNKNOWN. */
PyObject *extents_to_tuple(const int64_t *extents, int32_t count);

#endif
