/* The layout algebra's terms as Python objects. */
#ifndef MUNTIN_PYTHON_LAYOUT_H
#define MUNTIN_PYTHON_LAYOUT_H

#include "bridge.h"
#include "tensor.h"
#include <muntin/layout.h>

/* ---- term.c ---- */

typedef struct TermReader {
    Arena arena;
    int depth;
    Py_ssize_t count;  /* of the items in tuples */
    PyObject *culprit; /* what was DECLINED; borrowed */
} TermReader;

bool term_add(PyObject *module);
/* The term is valid while the object and the reader's arena are. */
Outcome term_read(TermReader *reader, PyObject *object, muntin_term *term);
/* Takes over a result of the library's. */
PyObject *term_to_object(muntin_term *result);
/* Likewise. */
PyObject *text_to_object(char *result);

/* ---- layout.c ---- */

bool layout_add(PyObject *module);
/* layout(coordinate): the offset, or the slice if the coordinate keeps some modes. */
PyObject *term_call(PyObject *self, PyObject *arguments, PyObject *keywords);
/* Calls a function of muntin._layout. */
#define CALL_LAYOUT(name, ...) call_function_of(layout_module, name, Py_BuildValue(__VA_ARGS__))
extern PyObject *layout_module;

/* ---- memref.c ---- */

bool memref_add(PyObject *module);

#endif
