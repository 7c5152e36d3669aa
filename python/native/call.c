#include "call.h"

#include "bridge.h"
#include "function.h"
#include "torch_threads.h"
#include <unistd.h>

/* Enough for a dozen tensors of rank 4. */
enum { STACK_ARENA_SIZE = 2560 };

typedef struct Call {
    Conversion conversion;
    PyThreadState *thread; /* while the GIL is released */
    PyObject *exception;   /* the first that a hook met */
} Call;

/* Hooks cannot fail a call, and printing may be on a thread that is not the caller's. */
static void keep_exception(Call *call) {
    if (call->exception)
        PyErr_Clear();
    else
        call->exception = take_exception();
}

static bool allocate(void *user, muntin_dtype dtype, int32_t rank, const int64_t *shape,
                     void **data, void **owner) {
    Call *call = user;
    Tensor *tensor = *owner = tensor_allocate(call->conversion.first, dtype, rank, shape);
    /* Its library knows nothing of our stream, and would use the memory again too soon. */
    if (tensor && tensor_is_exported_from_gpu(tensor) &&
        !arena_hold(call->conversion.arena, Py_NewRef(tensor->base))) {
        tensor_free(tensor);
        tensor = NULL;
    }
    if (tensor)
        *data = (char *)tensor->view.data + tensor->view.byte_offset;
    else if (PyErr_ExceptionMatches(PyExc_MemoryError))
        PyErr_Clear(); /* the library's own error has the size and the source line */
    else
        keep_exception(call);
    return tensor;
}

static void release(void *Py_UNUSED(user), void *owner) {
    tensor_free(owner);
}

static void written(void *user, void *owner) {
    PyObject *object = ((const Tensor *)owner)->base;
    if (is_torch_tensor(object) && !torch_mark_written(object)) keep_exception(user);
}

static void release_gil(void *user) {
    ((Call *)user)->thread = PyEval_SaveThread();
}

static void retake_gil(void *user) {
    PyEval_RestoreThread(((Call *)user)->thread);
}

static void print_line(void *user, const char *line, size_t length) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *none = CALL_BRIDGE("print_line", "y#", line, (Py_ssize_t)length);
    if (!none) keep_exception(user);
    Py_XDECREF(none);
    PyGILState_Release(state);
}

static void warn(void *user, const char *text) {
    PyObject *none = CALL_BRIDGE("warn", "y", text);
    if (!none) keep_exception(user);
    Py_XDECREF(none);
}

static inline muntin_launch_context context_of(Call *call) {
    const Tensor *first = call->conversion.first;
    return (muntin_launch_context){
        .user = call,
        .allocate = allocate,
        .release = release,
        .parallel_for = first && is_torch_tensor(first->base) ? torch_parallel_for() : NULL,
        .written = torch_tensor_type ? written : NULL,
        .begin_long_launch = release_gil,
        .end_long_launch = retake_gil,
        .print = print_line,
        .warn = warn,
    };
}

static bool find_stream(const Conversion *conversion, void **stream) {
    DLDevice device = conversion->first->view.device;
    if (!conversion->has_exported) return torch_current_stream(device, stream);
    PyObject *number = CALL_BRIDGE("shared_stream", "i", device.device_id);
    *stream = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

/* Only PyTorch says which stream it works on. With any other library, the call waits for the GPU.
 */
static __attribute__((noinline)) muntin_status call_on_gpu(Call *call, const muntin_value *values,
                                                           size_t count, muntin_result **result,
                                                           muntin_error *error) {
    muntin_launch_context context = context_of(call);
    *result = NULL;
    if (!find_stream(&call->conversion, &context.stream)) return MUNTIN_LAUNCH_ERROR;
    muntin_status status =
        muntin_call(call->conversion.scope->function, values, count, &context, result, error);
    if (!call->conversion.has_exported) return status;
    muntin_error later;
    muntin_status waited = muntin_synchronize(&context, &later);
    if (!waited || (status && waited != MUNTIN_KERNEL_FAULT)) return status;
    *error = later;
    return waited;
}

static inline __attribute__((always_inline)) PyObject *
run(Call *call, const muntin_value *values, size_t count,
    PyObject *(*to_object)(const muntin_value *)) {
    const muntin_launch_context context = context_of(call);
    const Tensor *first = call->conversion.first;
    muntin_result *result;
    muntin_error error;
    muntin_status status = first && tensor_is_on_gpu(first)
                               ? call_on_gpu(call, values, count, &result, &error)
                               : muntin_call(call->conversion.scope->function, values, count,
                                             &context, &result, &error);
    if (call->exception) raise_exception(call->exception);
    PyObject *object = NULL;
    if (succeeded(status, &error))
        object = result ? to_object(muntin_result_value(result)) : Py_NewRef(Py_None);
    if (result) muntin_result_release(result);
    return object;
}

PyObject *call_in_scope(Scope *scope, PyObject *definition, PyObject *const *arguments,
                        size_t count, PyObject *keywords) {
    _Alignas(8) char memory[STACK_ARENA_SIZE];
    Arena arena = {memory, memory + sizeof memory};
    Call call = {.conversion = {.arena = &arena, .scope = scope, .purpose = FOR_CALL}};
    const muntin_value *values =
        convert_arguments(&call.conversion, definition, arguments, count, keywords);
    PyObject *result = values ? run(&call, values, count, result_to_object) : NULL;
    arena_release(&arena);
    return result;
}

static void seal(const muntin_value *value) {
    if (value->kind == MUNTIN_TENSOR) ((muntin_value *)value)->tensor.flags |= MUNTIN_READ_ONLY;
    for (size_t i = 0; value_is_group(value) && i < value->group.count; i++)
        seal(&value->group.items[i]);
}

/* A call for a PyTorch operator. Only arguments whose byte in `writable` is set may be written. */
static PyObject *call_sealed(PyObject *Py_UNUSED(self), PyObject *parameters) {
    PyObject *function, *arguments, *keywords;
    const char *writable;
    Py_ssize_t length;
    int owns_results;
    if (!PyArg_ParseTuple(parameters, "O!O!O!y#p", &function_type, &function, &PyTuple_Type,
                          &arguments, &PyTuple_Type, &keywords, &writable, &length, &owns_results))
        return NULL;
    _Alignas(8) char memory[STACK_ARENA_SIZE];
    Arena arena = {memory, memory + sizeof memory};
    Call call = {.conversion = {.arena = &arena, .purpose = FOR_CALL}};
    const muntin_value *values = function_convert(function, &call.conversion, arguments, keywords);
    for (Py_ssize_t i = 0; values && i < PyTuple_GET_SIZE(arguments); i++)
        if (i >= length || !writable[i]) seal(&values[i]);
    PyObject *result = values ? run(&call, values, (size_t)PyTuple_GET_SIZE(arguments),
                                    owns_results ? result_to_owned : result_to_object)
                              : NULL;
    arena_release(&arena);
    return result;
}

static PyObject *synchronize(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
    Call call = {0};
    const muntin_launch_context context = context_of(&call);
    muntin_error error;
    muntin_status status = muntin_synchronize(&context, &error);
    if (call.exception) raise_exception(call.exception);
    return succeeded(status, &error) ? Py_NewRef(Py_None) : NULL;
}

/* Python runs signal handlers only on its main thread. What one raises stays pending until the call
 * has failed. */
static bool is_interrupted(void) {
    if (gettid() != getpid()) return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return has_raised;
}

bool call_add(PyObject *module) {
    muntin_set_interrupt_hook(is_interrupted);
    static PyMethodDef functions[] = {
        {"call_sealed", call_sealed, METH_VARARGS},
        {"synchronize", synchronize, METH_NOARGS,
         "synchronize()\n--\n\nWaits for each GPU that Muntin has used, prints what its kernels "
         "printed, and raises a fault if one of them met one."},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
