/* Python objects to muntin_values. The kinds that a fast call passes are read here; the bridge
 * translates any other object into one of them, or refuses it. */
#include "values.h"

#include "bridge.h"

/* These stop a container that holds itself, or one that holds the same containers many times. */
enum { DEPTH_LIMIT = 200, VALUE_LIMIT = 1 << 20 };

static Outcome outcome_of(bool success) {
    return success ? DONE : FAILED;
}

/* After a call that may have raised the `expected` exception, which only means no. */
static Outcome decline_on(PyObject *expected) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(expected)) return FAILED;
    PyErr_Clear();
    return DECLINED;
}

static Outcome read_integer(PyObject *object, muntin_value *value) {
    int overflow;
    value->kind = MUNTIN_INTEGER;
    value->integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) return DONE;
    value->kind = MUNTIN_UNSIGNED;
    value->unsigned_integer = PyLong_AsUnsignedLongLong(object);
    return PyErr_Occurred() ? decline_on(PyExc_OverflowError) : DONE;
}

static Outcome read_string(PyObject *object, muntin_value *value) {
    Py_ssize_t length;
    value->kind = MUNTIN_STRING;
    value->string = PyUnicode_AsUTF8AndSize(object, &length);
    if (value->string && strlen(value->string) == (size_t)length) return DONE;
    return decline_on(PyExc_UnicodeError);
}

static Outcome read_dtype(PyObject *object, muntin_value *value) {
    value->kind = MUNTIN_DTYPE;
    return outcome_of(dtype_of_object(object, &value->dtype));
}

/* ---- Groups ---- */

static muntin_value *start_group(Conversion *conversion, muntin_kind kind, Py_ssize_t count,
                                 muntin_value *value) {
    conversion->count += (size_t)count;
    if (conversion->count > VALUE_LIMIT) {
        raise_exception(CALL_BRIDGE("too_large", "i", VALUE_LIMIT));
        return NULL;
    }
    muntin_value *items = arena_allocate(conversion->arena, (size_t)count * sizeof *items);
    *value = (muntin_value){.kind = kind, .group = {.items = items, .count = (size_t)count}};
    return items;
}

static bool read_items(Conversion *conversion, muntin_kind kind, PyObject *tuple,
                       muntin_value *value) {
    muntin_value *items = start_group(conversion, kind, PyTuple_GET_SIZE(tuple), value);
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(tuple); i++)
        if (!convert(conversion, PyTuple_GET_ITEM(tuple, i), &items[i])) return false;
    return items;
}

/* The snapshot keeps the items alive, whatever another thread does to the container. */
static bool read_container(Conversion *conversion, muntin_kind kind, PyObject *container,
                           muntin_value *value) {
    PyObject *snapshot = arena_hold(conversion->arena, container_snapshot(container));
    if (!snapshot) return false;
    if (conversion->purpose == FOR_CAPTURE &&
        !watch_container(&conversion->scope->watches, container, snapshot))
        return false;
    return read_items(conversion, kind, snapshot, value);
}

static PyObject *hold_attribute(Conversion *conversion, PyObject *object, PyObject *name) {
    return arena_hold(conversion->arena, PyObject_GetAttr(object, name));
}

static bool read_fields(Conversion *conversion, muntin_kind kind, PyObject *object, PyObject *names,
                        muntin_value *value) {
    muntin_value *items = start_group(conversion, kind, PyTuple_GET_SIZE(names), value);
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *field = hold_attribute(conversion, object, PyTuple_GET_ITEM(names, i));
        if (!field || !convert(conversion, field, &items[i])) return false;
        items[i].name = PyUnicode_AsUTF8(PyTuple_GET_ITEM(names, i));
        if (!items[i].name) return false;
    }
    return items;
}

static Outcome read_struct(Conversion *conversion, PyObject *object, muntin_value *value) {
    PyTypeObject *type = Py_TYPE(object);
    if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) return DECLINED;
    PyObject *names = PyDict_GetItem(type->tp_dict, bridge.names.fields);
    if (!names || !PyTuple_Check(names)) return DECLINED;
    return outcome_of(read_fields(conversion, MUNTIN_RECORD, object, names, value) &&
                      (value->group.type = scope_foreign(conversion->scope, (PyObject *)type)));
}

static Outcome read_named_tuple(Conversion *conversion, PyObject *object, muntin_value *value) {
    PyObject *names = arena_hold(conversion->arena, PyObject_GetAttrString(object, "_fields"));
    if (names && PyTuple_Check(names))
        return outcome_of(read_fields(conversion, MUNTIN_TUPLE, object, names, value));
    if (decline_on(PyExc_AttributeError) == FAILED) return FAILED;
    return outcome_of(read_items(conversion, MUNTIN_TUPLE, object, value));
}

static bool read_expression(Conversion *conversion, PyObject *object, muntin_value *value) {
    PyObject *text = hold_attribute(conversion, object, bridge.names.text);
    PyObject *operands = text ? hold_attribute(conversion, object, bridge.names.operands) : NULL;
    operands = operands ? arena_hold(conversion->arena, PySequence_Tuple(operands)) : NULL;
    return operands && read_items(conversion, MUNTIN_EXPRESSION, operands, value) &&
           (value->group.text = PyUnicode_AsUTF8(text));
}

/* ---- Any object ---- */

static Outcome read_exported(Conversion *conversion, PyObject *exported, Tensor **tensor) {
    conversion->has_exported = true;
    return exported_read(conversion->arena, exported, tensor);
}

static inline Outcome read_tensor(Conversion *conversion, PyObject *object, muntin_value *value) {
    Tensor *tensor = NULL;
    Outcome outcome = DECLINED;
    if (Py_IS_TYPE(object, numpy_array_type))
        outcome = numpy_read(conversion->arena, object, &tensor);
    else if (is_torch_tensor(object))
        outcome = torch_read(conversion->arena, object, &tensor);
    else if (Py_IS_TYPE(object, (PyTypeObject *)bridge.exported_class))
        outcome = read_exported(conversion, object, &tensor);
    else if (Py_IS_TYPE(object, (PyTypeObject *)bridge.spec_class) &&
             conversion->purpose == FOR_COMPILE)
        outcome = spec_read(conversion->arena, object, &tensor);
    if (outcome != DONE) return outcome;
    value->kind = MUNTIN_TENSOR;
    value->tensor.view = &tensor->view;
    value->tensor.flags = tensor->flags;
    value->tensor.owner = tensor;
    if (!conversion->first) conversion->first = tensor;
    return DONE;
}

static Outcome read_scalar(PyObject *object, muntin_value *value) {
    if (PyLong_CheckExact(object)) return read_integer(object, value);
    if (PyUnicode_CheckExact(object)) return read_string(object, value);
    if (Py_IS_TYPE(object, (PyTypeObject *)bridge.dtype_class)) return read_dtype(object, value);
    if (PyFloat_CheckExact(object))
        *value = (muntin_value){.kind = MUNTIN_FLOAT, .real = PyFloat_AS_DOUBLE(object)};
    else if (PyBool_Check(object))
        *value = (muntin_value){.kind = MUNTIN_BOOLEAN, .boolean = object == Py_True};
    else if (object == Py_None)
        *value = (muntin_value){.kind = MUNTIN_NONE};
    else
        return numpy_read_scalar(object, value);
    return DONE;
}

static Outcome read_group(Conversion *conversion, PyObject *object, muntin_value *value) {
    if (PyTuple_CheckExact(object))
        return outcome_of(read_items(conversion, MUNTIN_TUPLE, object, value));
    if (Py_IS_TYPE(object, (PyTypeObject *)bridge.spec_class)) return DECLINED;
    if (PyTuple_Check(object)) return read_named_tuple(conversion, object, value);
    if (PyList_Check(object))
        return outcome_of(read_container(conversion, MUNTIN_LIST, object, value));
    if (PyDict_CheckExact(object))
        return outcome_of(read_container(conversion, MUNTIN_DICT, object, value));
    if (Py_IS_TYPE(object, (PyTypeObject *)bridge.expression_class))
        return outcome_of(read_expression(conversion, object, value));
    return read_struct(conversion, object, value);
}

static bool translate(Conversion *conversion, PyObject *object, muntin_value *value) {
    PyObject *watcher =
        conversion->purpose == FOR_CAPTURE ? (PyObject *)conversion->scope : Py_None;
    PyObject *simpler =
        arena_hold(conversion->arena, CALL_BRIDGE("translate", "OO", object, watcher));
    if (!simpler) return false;
    if (simpler == bridge.foreign) {
        value->kind = MUNTIN_FOREIGN;
        return (value->foreign = scope_foreign(conversion->scope, object));
    }
    if (!convert(conversion, simpler, value)) return false;
    if (value->kind == MUNTIN_TENSOR) ((Tensor *)value->tensor.owner)->original = object;
    return true;
}

/* Translating takes microseconds, and a call may pass the same function or dtype each time. */
static bool translate_once(Conversion *conversion, PyObject *object, muntin_value *value) {
    Scope *scope = conversion->scope;
    for (size_t i = 0; i < scope->regular_count; i++) {
        if (scope->regulars[i].object != object) continue;
        *value = scope->regulars[i].value;
        return true;
    }
    if (!translate(conversion, object, value)) return false;
    bool lasts = value->kind == MUNTIN_DTYPE ||
                 (value->kind == MUNTIN_FOREIGN && foreign_object(value->foreign) == object);
    if (!lasts || conversion->purpose == FOR_CAPTURE || scope->regular_count == REGULAR_LIMIT)
        return true;
    if (!arena_hold(&scope->arena, Py_NewRef(object))) return false;
    scope->regulars[scope->regular_count++] = (Regular){object, *value};
    return true;
}

static bool convert_nested(Conversion *conversion, PyObject *object, muntin_value *value) {
    if (conversion->depth == DEPTH_LIMIT)
        return raise_exception(CALL_BRIDGE("too_deep", "i", DEPTH_LIMIT));
    conversion->depth++;
    Outcome outcome = read_group(conversion, object, value);
    if (outcome == DECLINED) outcome = outcome_of(translate_once(conversion, object, value));
    conversion->depth--;
    return outcome == DONE;
}

bool convert(Conversion *conversion, PyObject *object, muntin_value *value) {
    value->name = NULL;
    Outcome outcome =
        conversion->purpose == FOR_CAPTURE ? DECLINED : read_tensor(conversion, object, value);
    if (outcome == DECLINED) outcome = read_scalar(object, value);
    return outcome == DECLINED ? convert_nested(conversion, object, value) : outcome == DONE;
}

static muntin_value *blame(PyObject *definition, PyObject *argument, size_t position,
                           PyObject *keyword) {
    if (PyErr_ExceptionMatches(bridge.refusal_class))
        raise_exception(CALL_BRIDGE("blame_argument", "NOOnO", take_exception(), definition,
                                    argument, (Py_ssize_t)position, keyword ? keyword : Py_None));
    return NULL;
}

muntin_value *convert_arguments(Conversion *conversion, PyObject *definition,
                                PyObject *const *arguments, size_t count, PyObject *keywords) {
    size_t positional = count - (keywords ? (size_t)PyTuple_GET_SIZE(keywords) : 0);
    muntin_value *values = arena_allocate(conversion->arena, count * sizeof *values);
    for (size_t i = 0; values && i < count; i++) {
        PyObject *keyword = i < positional ? NULL : PyTuple_GET_ITEM(keywords, i - positional);
        if (!convert(conversion, arguments[i], &values[i]))
            return blame(definition, arguments[i], i, keyword);
        if (!keyword) continue;
        values[i].name = PyUnicode_AsUTF8(keyword);
        if (!values[i].name) return NULL;
    }
    return values;
}
