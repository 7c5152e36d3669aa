/* PyTorch tensors, through DLPack's C exchange API. That API ignores autograd and the negation
 * bit, so those are asked about separately. Only complex tensors have a conjugation bit. */
#include "tensor.h"

#include "bridge.h"
#include "dlpack_abi.h"
#include "torch_threads.h"

#include <dlfcn.h>

PyTypeObject *torch_tensor_type, *torch_parameter_type;

static struct {
    const ExchangeApi *api;
    PyObject *requires_grad, *version; /* descriptors */
    PyObject *is_neg, *is_grad_enabled, *increment_version;
} torch;

/* What PyTorch's library exports in place of the Python bindings above, which together cost more
 * than the rest of a call. All NULL unless it has all. */
typedef struct Shortcuts {
    int32_t (*is_neg)(void **handle, bool *answer); /* these three give 0 on success */
    int32_t (*is_inference)(void **handle, bool *answer);
    int32_t (*storage_offset)(void **handle, int64_t *offset);
    void (*bump_version)(void **handle); /* throws if the tensor has none */
    bool (*requires_grad)(void *implementation);
} Shortcuts;

static Shortcuts shortcuts;

/* Takes over the reference. */
static int truth_of(PyObject *answer) {
    int truth = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    return truth;
}

/* An at::Tensor, which is one pointer. It is the first member of the Python object. */
static void **handle_of(PyObject *object) {
    return (void **)(object + 1);
}

static int is_negated(PyObject *object) {
    bool negated;
    if (shortcuts.is_neg && shortcuts.is_neg(handle_of(object), &negated) == 0) return negated;
    return truth_of(PyObject_CallOneArg(torch.is_neg, object));
}

static PyObject *get(PyObject *descriptor, PyObject *object) {
    return Py_TYPE(descriptor)->tp_descr_get(descriptor, object, NULL);
}

static int needs_gradient(PyObject *object) {
    int requires_grad = shortcuts.requires_grad ? shortcuts.requires_grad(*handle_of(object))
                                                : truth_of(get(torch.requires_grad, object));
    return requires_grad == 1 ? truth_of(PyObject_CallNoArgs(torch.is_grad_enabled))
                              : requires_grad;
}

/* A view of a storage that has been freed, as FSDP frees its weights, or that never had memory,
 * has its offset for an address. */
static int lacks_memory(PyObject *object, const DLTensor *view) {
    enum { OFFSET_BITS = 44 }; /* most addresses are above any offset */
    uint64_t address = (uintptr_t)view->data + view->byte_offset;
    if (address >> OFFSET_BITS) return false;
    int64_t offset;
    if (shortcuts.storage_offset && shortcuts.storage_offset(handle_of(object), &offset) == 0 &&
        address != (uint64_t)offset * (view->dtype.bits / 8))
        return false;
    return truth_of(CALL_BRIDGE("torch_lacks_memory", "(O)", object));
}

Outcome torch_read(Arena *arena, PyObject *object, Tensor **tensor) {
    int unfit = needs_gradient(object);
    if (!unfit) unfit = is_negated(object);
    if (unfit) return unfit < 0 ? FAILED : DECLINED;
    DLTensor view;
    if (torch.api->view_of_object(object, &view) != 0) {
        PyErr_Clear();
        return DECLINED;
    }
    /* The library would refuse these too, but only the bridge can name them as PyTorch does. */
    muntin_dtype dtype;
    if (view.dtype.code >= kDLComplex && !muntin_dtype_from_dlpack(view.dtype, &dtype))
        return DECLINED;
    unfit = lacks_memory(object, &view);
    if (unfit) return unfit < 0 ? FAILED : DECLINED;
    return tensor_copy(arena, object, &view, tensor);
}

static void report_failure(void *Py_UNUSED(user), const char *Py_UNUSED(kind),
                           const char *message) {
    PyErr_SetString(PyExc_MemoryError, message);
}

PyObject *torch_allocate(DLTensor *view) {
    VersionedTensor *tensor;
    void *object;
    if (torch.api->allocate(view, &tensor, NULL, report_failure) != 0) return NULL;
    view->data = tensor->view.data;
    view->byte_offset = tensor->view.byte_offset;
    return torch.api->object_of_owner(tensor, &object) == 0 ? object : NULL;
}

/* What the exchange API allocates is foreign memory to PyTorch, for which record_stream does
 * nothing, and so another stream could be left reading memory that has been used again. */
PyObject *torch_allocate_on_gpu(PyObject *like, muntin_dtype dtype, DLTensor *view) {
    PyObject *object = CALL_BRIDGE("torch_empty", "ONi", like,
                                   extents_to_tuple(view->shape, view->ndim), (int)dtype);
    DLTensor given;
    if (!object || torch.api->view_of_object(object, &given) != 0) {
        Py_XDECREF(object);
        return NULL;
    }
    view->data = given.data;
    view->byte_offset = given.byte_offset;
    return object;
}

bool torch_current_stream(DLDevice device, void **stream) {
    return torch.api->current_stream(device.device_type, device.device_id, stream) == 0;
}

/* An inference tensor has none, nor has one that was until its .data was replaced. Only the getter
 * knows of the second kind, but it takes microseconds to fail. */
static bool has_version(PyObject *object) {
    bool is_inference;
    if (shortcuts.is_inference(handle_of(object), &is_inference) != 0 || is_inference) return false;
    PyObject *version = get(torch.version, object);
    if (!version) PyErr_Clear();
    Py_XDECREF(version);
    return version;
}

bool torch_mark_written(PyObject *object) {
    if (shortcuts.bump_version) {
        if (has_version(object)) shortcuts.bump_version(handle_of(object));
        return true;
    }
    PyObject *tensors = PyTuple_Pack(1, object);
    PyObject *none = tensors ? PyObject_CallOneArg(torch.increment_version, tensors) : NULL;
    Py_XDECREF(tensors);
    return truth_of(none) >= 0;
}

/* ---- What the bridge tells ---- */

/* `sample` is a tensor, and `pointer` its _cdata, which shows whether handle_of is right. */
static void find_shortcuts(void *loaded, PyObject *sample, PyObject *pointer) {
    if (*handle_of(sample) != PyLong_AsVoidPtr(pointer)) return;
    Shortcuts found = {
        dlsym(loaded, "torch_is_neg"),
        dlsym(loaded, "torch_is_inference"),
        dlsym(loaded, "aoti_torch_get_storage_offset"),
        dlsym(loaded, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE"),
        dlsym(loaded, "_ZNK3c1010TensorImpl13requires_gradEv"),
    };
    if (found.is_neg && found.is_inference && found.storage_offset && found.bump_version &&
        found.requires_grad)
        shortcuts = found;
}

static PyObject *use_torch(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *capsule, *sample, *pointer;
    PyTypeObject *tensor_type, *parameter_type;
    const char *library;
    if (!PyArg_ParseTuple(arguments, "OO!O!OOOOO(yOO)", &capsule, &PyType_Type, &tensor_type,
                          &PyType_Type, &parameter_type, &torch.requires_grad, &torch.version,
                          &torch.is_neg, &torch.is_grad_enabled, &torch.increment_version, &library,
                          &sample, &pointer))
        return NULL;
    torch.api = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!torch.api) return NULL;
    while (torch.api && torch.api->major != DLPACK_MAJOR) torch.api = torch.api->older;
    if (!torch.api || !torch.api->view_of_object) Py_RETURN_FALSE;
    Py_INCREF(arguments); /* all of them are kept for good */
    void *loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded) {
        find_shortcuts(loaded, sample, pointer);
        torch_threads_find(loaded);
    }
    torch_tensor_type = tensor_type;
    torch_parameter_type = parameter_type;
    Py_RETURN_TRUE;
}

bool torch_add(PyObject *module) {
    static PyMethodDef functions[] = {{"use_torch", use_torch, METH_VARARGS}, {NULL}};
    return PyModule_AddFunctions(module, functions) == 0;
}
