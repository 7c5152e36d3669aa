#include "bridge.h"

Bridge bridge;

PyObject *call_function_of(PyObject *module, const char *name, PyObject *arguments) {
    PyObject *result = arguments ? PyObject_CallMethod(module, name, "O", arguments) : NULL;
    Py_XDECREF(arguments);
    return result;
}

PyObject *take_exception(void) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback) PyException_SetTraceback(exception, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

PyObject *raise_exception(PyObject *exception) {
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

static PyObject *decode(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *raise_error(const muntin_error *error) {
    if (error->status == MUNTIN_INTERRUPTED) return NULL; /* a signal's handler has raised */
    return raise_exception(CALL_BRIDGE("from_record", "iNNNNIIN", (int)error->status,
                                       decode(error->cause), decode(error->note),
                                       decode(error->help), PyUnicode_DecodeFSDefault(error->file),
                                       error->line, error->column, decode(error->text)));
}

PyObject *extents_to_tuple(const int64_t *extents, int32_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *item =
            extents[i] == MUNTIN_UNKNOWN ? Py_NewRef(Py_None) : PyLong_FromLongLong(extents[i]);
        PyTuple_SET_ITEM(tuple, i, item);
        if (!item) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *connect_bridge(PyObject *Py_UNUSED(self), PyObject *module) {
    bridge.module = Py_NewRef(module);
    bool found = (bridge.missing = PyObject_GetAttrString(module, "MISSING")) &&
                 (bridge.foreign = PyObject_GetAttrString(module, "FOREIGN")) &&
                 (bridge.dtypes = PyObject_GetAttrString(module, "DTYPES")) &&
                 (bridge.dtype_class = PyObject_GetAttrString(module, "DType")) &&
                 (bridge.expression_class = PyObject_GetAttrString(module, "Expression")) &&
                 (bridge.spec_class = PyObject_GetAttrString(module, "Spec")) &&
                 (bridge.exported_class = PyObject_GetAttrString(module, "Exported")) &&
                 (bridge.refusal_class = PyObject_GetAttrString(module, "Refusal")) &&
                 (bridge.names.code = PyUnicode_InternFromString("_code")) &&
                 (bridge.names.text = PyUnicode_InternFromString("_text")) &&
                 (bridge.names.operands = PyUnicode_InternFromString("_operands")) &&
                 (bridge.names.fields = PyUnicode_InternFromString("__muntin_fields__"));
    return found ? Py_NewRef(Py_None) : NULL;
}

static PyObject *list_names(const char *(*name_at)(size_t index)) {
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && name_at(i); i++) {
        PyObject *name = PyUnicode_FromString(name_at(i));
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static const char *dtype_name_at(size_t index) {
    return muntin_dtype_name((muntin_dtype)index);
}

static PyObject *builtin_names(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
    return list_names(muntin_builtin_name);
}

static PyObject *dtype_names(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
    return list_names(dtype_name_at);
}

static PyObject *parse_spec(PyObject *Py_UNUSED(self), PyObject *arguments) {
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s:spec", &text)) return NULL;
    muntin_spec spec;
    muntin_error error;
    if (muntin_spec_parse(text, &spec, &error) != MUNTIN_OK) return raise_error(&error);
    return Py_BuildValue("iNN", (int)spec.dtype, extents_to_tuple(spec.shape, spec.rank),
                         extents_to_tuple(spec.strides, spec.rank));
}

static PyObject *cache_folder(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    char *folder = muntin_cache_folder();
    PyObject *text = folder ? PyUnicode_DecodeFSDefault(folder) : Py_NewRef(Py_None);
    free(folder);
    return text;
}

bool bridge_add(PyObject *module) {
    static PyMethodDef functions[] = {
        {"connect", connect_bridge, METH_O},       {"builtin_names", builtin_names, METH_NOARGS},
        {"dtype_names", dtype_names, METH_NOARGS}, {"cache_folder", cache_folder, METH_NOARGS},
        {"parse_spec", parse_spec, METH_VARARGS},  {NULL},
    };
    return PyModule_AddFunctions(module, functions) == 0 &&
           PyModule_AddStringConstant(module, "version", muntin_version()) == 0;
}
