/* A built-in function for each of the library's layout operations. */
#include "layout.h"

PyObject *layout_module;

static const muntin_layout_operation *crd2idx, *slice;

/* Each function is bound to a module of its own, whose state says which operation it is. */
typedef struct Binding {
    const muntin_layout_operation *operation;
    PyObject *parameters; /* a tuple of their names */
    PyObject *documentation;
    PyMethodDef method;
} Binding;

enum { STACK_TERMS = 64 };

typedef struct Request {
    TermReader reader;
    muntin_term terms[MUNTIN_LAYOUT_MAX_PARAMETERS];
    muntin_term room[STACK_TERMS];
} Request;

static Outcome request_read(Request *request, PyObject *const *objects, size_t count) {
    request->reader = (TermReader){
        .arena = {.next = (char *)request->room, .end = (char *)(request->room + STACK_TERMS)}};
    Outcome outcome = DONE;
    for (size_t i = 0; outcome == DONE && i < count; i++)
        outcome = term_read(&request->reader, objects[i], &request->terms[i]);
    return outcome;
}

static PyObject *request_end(Request *request, PyObject *result) {
    if (request->reader.arena.blocks || request->reader.arena.held)
        arena_release(&request->reader.arena);
    return result;
}

static PyObject *objects_to_tuple(PyObject *const *objects, size_t count) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(objects[i]));
    return tuple;
}

/* Gives an expression if the culprit is one, and otherwise raises. */
static PyObject *decline(const Request *request, const char *name, PyObject *const *objects,
                         size_t count) {
    return CALL_LAYOUT("declined", "sNO", name, objects_to_tuple(objects, count),
                       request->reader.culprit);
}

static PyObject *apply_terms(const muntin_layout_operation *operation, const muntin_term *terms,
                             size_t count) {
    muntin_term *result;
    muntin_error error;
    return muntin_layout_apply(operation, terms, count, &result, &error) ? raise_error(&error)
                                                                         : term_to_object(result);
}

static PyObject *apply(const muntin_layout_operation *operation, PyObject *const *objects,
                       size_t count) {
    Request request;
    Outcome outcome = request_read(&request, objects, count);
    if (outcome == DONE) return request_end(&request, apply_terms(operation, request.terms, count));
    return request_end(
        &request, outcome == FAILED ? NULL : decline(&request, operation->name, objects, count));
}

static PyObject *call_operation(PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                                PyObject *keywords) {
    const Binding *binding = PyModule_GetState(self);
    const char *name = binding->operation->name;
    Py_ssize_t most = PyTuple_GET_SIZE(binding->parameters);
    if (count > most)
        return PyErr_Format(PyExc_TypeError, "%s() takes at most %zd arguments", name, most);
    if (!keywords) return apply(binding->operation, arguments, (size_t)count);

    PyObject *placed[MUNTIN_LAYOUT_MAX_PARAMETERS];
    for (Py_ssize_t i = 0; i < most; i++) placed[i] = i < count ? arguments[i] : Py_None;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, i);
        Py_ssize_t place = PySequence_Index(binding->parameters, keyword);
        if (place < 0 && !PyErr_ExceptionMatches(PyExc_ValueError)) return NULL;
        if (place < count)
            return PyErr_Format(PyExc_TypeError, "%s(%s) got %s argument '%U'", name,
                                binding->operation->parameters,
                                place < 0 ? "an unexpected keyword" : "multiple values for",
                                keyword);
        placed[place] = arguments[count + i];
    }
    return apply(binding->operation, placed, (size_t)most);
}

static bool keeps_a_mode(const muntin_term *coordinate) {
    for (int32_t i = 0; coordinate->kind == MUNTIN_TERM_TUPLE && i < coordinate->count; i++)
        if (keeps_a_mode(&coordinate->items[i])) return true;
    return coordinate->kind == MUNTIN_TERM_NONE;
}

PyObject *term_call(PyObject *self, PyObject *arguments, PyObject *keywords) {
    if (keywords && PyDict_GET_SIZE(keywords))
        return PyErr_Format(PyExc_TypeError, "a layout takes a coordinate, and no keywords");
    PyObject *objects[] = {
        PyTuple_GET_SIZE(arguments) == 1 ? PyTuple_GET_ITEM(arguments, 0) : arguments, self};
    Request request;
    Outcome outcome = request_read(&request, objects, 2);
    if (outcome != DONE)
        return request_end(&request,
                           outcome == FAILED ? NULL : decline(&request, "crd2idx", objects, 2));
    return request_end(
        &request, apply_terms(keeps_a_mode(request.terms) ? slice : crd2idx, request.terms, 2));
}

/* ---- What muntin._layout calls ---- */

static PyObject *list_operations(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
    PyObject *list = PyList_New(0);
    const muntin_layout_operation *operation;
    for (size_t i = 0; list && (operation = muntin_layout_operation_at(i)); i++) {
        PyObject *row =
            Py_BuildValue("sss", operation->name, operation->parameters, operation->summary);
        if (!row || PyList_Append(list, row) < 0) Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

/* The functions last as long as the process, so what a binding holds is never released. */
static PyObject *bind_operation(PyObject *Py_UNUSED(self), PyObject *arguments) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "muntin", .m_size = sizeof(Binding)};
    const char *name;
    PyObject *parameters, *documentation;
    if (!PyArg_ParseTuple(arguments, "sO!U", &name, &PyTuple_Type, &parameters, &documentation))
        return NULL;
    PyObject *holder = PyModule_Create(&definition);
    if (!holder) return NULL;
    Binding *binding = PyModule_GetState(holder);
    *binding = (Binding){muntin_layout_find(name), Py_NewRef(parameters), Py_NewRef(documentation)};
    binding->method =
        (PyMethodDef){binding->operation->name, (PyCFunction)(void (*)(void))call_operation,
                      METH_FASTCALL | METH_KEYWORDS, PyUnicode_AsUTF8(documentation)};
    return PyCFunction_NewEx(&binding->method, holder, PyModule_GetNameObject(holder));
}

static PyObject *evaluate(PyObject *Py_UNUSED(self), PyObject *arguments) {
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s:layout", &text)) return NULL;
    muntin_term *result;
    muntin_error error;
    return muntin_layout_evaluate(text, NULL, 0, &result, &error) ? raise_error(&error)
                                                                  : term_to_object(result);
}

static PyObject *draw_terms(const muntin_term *terms, muntin_picture picture) {
    picture.tile = &terms[1];
    char *text;
    muntin_error error;
    return muntin_layout_draw(terms, &picture, &text, &error) ? raise_error(&error)
                                                              : text_to_object(text);
}

static PyObject *draw(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *objects[2];
    int bytes, format;
    if (!PyArg_ParseTuple(arguments, "OOii:draw", &objects[0], &objects[1], &bytes, &format))
        return NULL;
    muntin_picture picture = {.format = (muntin_picture_format)format, .element_bytes = bytes};
    Request request;
    Outcome outcome = request_read(&request, objects, 2);
    if (outcome == DONE) return request_end(&request, draw_terms(request.terms, picture));
    return request_end(&request, outcome == FAILED
                                     ? NULL
                                     : CALL_LAYOUT("refuse", "sO", "draw", request.reader.culprit));
}

bool layout_add(PyObject *module) {
    static PyMethodDef functions[] = {
        {"list_operations", list_operations, METH_NOARGS},
        {"bind_operation", bind_operation, METH_VARARGS},
        {"evaluate_layout", evaluate, METH_VARARGS},
        {"draw_layout", draw, METH_VARARGS},
        {NULL},
    };
    crd2idx = muntin_layout_find("crd2idx");
    slice = muntin_layout_find("slice");
    return term_add(module) && memref_add(module) && PyModule_AddFunctions(module, functions) == 0;
}
