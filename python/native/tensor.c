/* What is the same for all kinds of tensor, and the kinds that are not read directly. */
#include "tensor.h"

#include "bridge.h"
#include "dlpack_abi.h"

bool dtype_of_object(PyObject *object, muntin_dtype *dtype) {
    PyObject *code = PyObject_GetAttr(object, bridge.names.code);
    if (!code) return false;
    *dtype = (muntin_dtype)PyLong_AsLong(code);
    Py_DECREF(code);
    return !PyErr_Occurred();
}

static void set_extents(Tensor *tensor, const int64_t *shape, const int64_t *strides) {
    uint64_t row_major = 1; /* wraps only for a tensor that is empty, or will be refused */
    for (int32_t i = tensor->view.ndim; i-- > 0;) {
        tensor->view.shape[i] = shape[i];
        tensor->view.strides[i] = strides ? strides[i] : (int64_t)row_major;
        row_major *= (uint64_t)shape[i];
    }
}

Outcome tensor_copy(Arena *arena, PyObject *object, const DLTensor *view, Tensor **tensor) {
    *tensor = tensor_start(arena, object, view->data, view->ndim, view->dtype);
    if (!*tensor) return FAILED;
    (*tensor)->view.device = view->device;
    (*tensor)->view.byte_offset = view->byte_offset;
    set_extents(*tensor, view->shape, view->strides);
    return DONE;
}

/* ---- Capsules ---- */

/* The capsule is borrowed and never consumed, so its own destructor releases the memory. */
static const DLTensor *open_capsule(PyObject *capsule, bool *writable) {
    *writable = false; /* the older protocol cannot say, and JAX's arrays are not */
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return &((DLManagedTensor *)PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor;
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) return NULL;
    const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned->major != DLPACK_MAJOR) return NULL;
    *writable = !(versioned->flags & (DLPACK_READ_ONLY | DLPACK_IS_COPIED));
    return &versioned->view;
}

Outcome exported_read(Arena *arena, PyObject *exported, Tensor **tensor) {
    PyObject *capsule = PyTuple_GET_ITEM(exported, 0), *adopt = PyTuple_GET_ITEM(exported, 1);
    bool writable;
    const DLTensor *view = open_capsule(capsule, &writable);
    if (!view || view->ndim < 0 || (view->ndim && !view->shape)) {
        raise_exception(CALL_BRIDGE("bad_capsule", "(O)", exported));
        return FAILED;
    }
    if (tensor_copy(arena, capsule, view, tensor) != DONE) return FAILED;
    (*tensor)->flags = writable ? 0 : MUNTIN_READ_ONLY;
    if (tensor_is_on_gpu(*tensor))
        (*tensor)->base = exported;
    else if (adopt != Py_None)
        (*tensor)->adopt = adopt;
    return DONE;
}

bool tensor_is_exported_from_gpu(const Tensor *tensor) {
    return tensor_is_on_gpu(tensor) && !is_torch_tensor(tensor->base);
}

/* ---- Stand-ins ---- */

static bool read_extents(PyObject *tuple, int64_t *extents) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        extents[i] = item == Py_None ? MUNTIN_UNKNOWN : PyLong_AsLongLong(item);
    }
    return !PyErr_Occurred();
}

Outcome spec_read(Arena *arena, PyObject *spec, Tensor **tensor) {
    PyObject *dtype_object, *shape, *strides;
    muntin_dtype dtype;
    if (!PyArg_ParseTuple(spec, "OO!O!", &dtype_object, &PyTuple_Type, &shape, &PyTuple_Type,
                          &strides) ||
        !dtype_of_object(dtype_object, &dtype))
        return FAILED;
    if (PyTuple_GET_SIZE(shape) != PyTuple_GET_SIZE(strides)) return DECLINED;
    *tensor = tensor_start(arena, spec, NULL, (int32_t)PyTuple_GET_SIZE(shape),
                           muntin_dtype_to_dlpack(dtype));
    return *tensor && read_extents(shape, (*tensor)->view.shape) &&
                   read_extents(strides, (*tensor)->view.strides)
               ? DONE
               : FAILED;
}

static PyObject *dtype_object_of(const DLTensor *view) {
    muntin_dtype dtype = MUNTIN_BOOL; /* the library has already accepted the view */
    muntin_dtype_from_dlpack(view->dtype, &dtype);
    return PyTuple_GET_ITEM(bridge.dtypes, dtype);
}

PyObject *tensor_to_spec(const DLTensor *view) {
    return PyObject_CallFunction(bridge.spec_class, "ONN", dtype_object_of(view),
                                 extents_to_tuple(view->shape, view->ndim),
                                 extents_to_tuple(view->strides, view->ndim));
}

/* ---- Results ---- */

static int64_t bytes_between(const DLTensor *from, const DLTensor *to) {
    return (int64_t)(((uintptr_t)to->data + to->byte_offset) -
                     ((uintptr_t)from->data + from->byte_offset));
}

static bool is_same_view(const DLTensor *left, const DLTensor *right) {
    if (left->ndim != right->ndim || left->dtype.code != right->dtype.code ||
        left->dtype.bits != right->dtype.bits)
        return false;
    bool empty = false, same_elements = bytes_between(left, right) == 0;
    for (int32_t i = 0; i < left->ndim; i++) {
        if (left->shape[i] != right->shape[i]) return false;
        empty |= left->shape[i] == 0;
        same_elements &= left->shape[i] == 1 || left->strides[i] == right->strides[i];
    }
    return empty || same_elements;
}

/* What the library gives is checked, since a kernel is about to write all over it. */
static PyObject *allocate_in_library(PyObject *like, DLTensor *view) {
    PyObject *exported = CALL_BRIDGE("allocate_on_gpu", "ON", like, tensor_to_spec(view));
    if (!exported) return NULL;
    bool writable; /* no matter: nobody else has seen it yet */
    const DLTensor *given = open_capsule(PyTuple_GET_ITEM(exported, 0), &writable);
    if (given) {
        DLTensor strided = *given;
        if (!strided.strides) strided.strides = view->strides;
        view->data = given->data;
        view->byte_offset = given->byte_offset;
        if (is_same_view(view, &strided) &&
            memcmp(&view->device, &given->device, sizeof view->device) == 0)
            return exported;
    }
    Py_DECREF(exported);
    return raise_exception(CALL_BRIDGE("unfit_allocation", "ON", like, tensor_to_spec(view)));
}

static PyObject *allocate_base(const Tensor *like, muntin_dtype dtype, DLTensor *view) {
    bool is_torch = like && is_torch_tensor(like->base);
    if (!like || !tensor_is_on_gpu(like))
        return is_torch ? torch_allocate(view) : numpy_allocate(dtype, view);
    view->device = like->view.device;
    return is_torch ? torch_allocate_on_gpu(like->base, dtype, view)
                    : allocate_in_library(like->base, view);
}

static inline Tensor *start_row_major(muntin_dtype dtype, int32_t rank, const int64_t *shape) {
    Tensor *tensor = PyMem_Malloc(tensor_size(rank));
    if (!tensor) return (Tensor *)PyErr_NoMemory();
    *tensor = (Tensor){.view = {.device = {kDLCPU, 0},
                                .ndim = rank,
                                .dtype = muntin_dtype_to_dlpack(dtype),
                                .shape = tensor->numbers,
                                .strides = tensor->numbers + rank}};
    set_extents(tensor, shape, NULL);
    return tensor;
}

static Tensor *finish(Tensor *tensor, PyObject *base) {
    tensor->base = base;
    if (base) return tensor;
    PyMem_Free(tensor);
    return NULL;
}

Tensor *tensor_allocate(const Tensor *like, muntin_dtype dtype, int32_t rank,
                        const int64_t *shape) {
    Tensor *tensor = start_row_major(dtype, rank, shape);
    if (!tensor) return NULL;
    tensor->adopt = like ? like->adopt : NULL;
    return finish(tensor, allocate_base(like, dtype, &tensor->view));
}

Tensor *tensor_describe(muntin_dtype dtype, int32_t rank, const int64_t *shape) {
    Tensor *tensor = start_row_major(dtype, rank, shape);
    return tensor ? finish(tensor, tensor_to_spec(&tensor->view)) : NULL;
}

void tensor_free(Tensor *allocation) {
    Py_DECREF(allocation->base);
    PyMem_Free(allocation);
}

/* A consumer may call this on any thread. */
static void delete_export(DLManagedTensor *managed) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF((PyObject *)managed->manager_ctx);
        PyGILState_Release(state);
    }
    free(managed);
}

/* A consumer renames the capsule as it takes the tensor over. */
static void delete_unused_export(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        delete_export(PyCapsule_GetPointer(capsule, "dltensor"));
}

static PyObject *export_view(PyObject *base, const DLTensor *view) {
    size_t bytes = (size_t)view->ndim * sizeof(int64_t);
    DLManagedTensor *managed = malloc(sizeof *managed + 2 * bytes);
    if (!managed) return PyErr_NoMemory();
    *managed = (DLManagedTensor){*view, Py_NewRef(base), delete_export};
    for (int32_t i = 0; i < view->ndim; i++)
        if (!view->shape[i]) managed->dl_tensor.data = NULL; /* as DLPack has an empty tensor's */
    managed->dl_tensor.shape = memcpy(managed + 1, view->shape, bytes);
    managed->dl_tensor.strides =
        memcpy(managed->dl_tensor.shape + view->ndim, view->strides, bytes);
    PyObject *capsule = PyCapsule_New(managed, "dltensor", delete_unused_export);
    if (!capsule) delete_export(managed);
    return capsule;
}

static PyObject *make_view(const Tensor *owner, const DLTensor *view) {
    if (tensor_is_exported_from_gpu(owner))
        return CALL_BRIDGE("view_on_gpu", "ONLN", owner->base, tensor_to_spec(view),
                           (long long)bytes_between(&owner->view, view),
                           export_view(owner->base, view));
    if (!is_torch_tensor(owner->base))
        return numpy_view(owner->base, view, !(owner->flags & MUNTIN_READ_ONLY));
    return CALL_BRIDGE("torch_view", "ONL", owner->base, tensor_to_spec(view),
                       (long long)bytes_between(&owner->view, view));
}

PyObject *tensor_to_object(const Tensor *owner, const DLTensor *view) {
    bool whole = is_same_view(&owner->view, view);
    if (whole && owner->original) return Py_NewRef(owner->original);
    if (whole && tensor_is_exported_from_gpu(owner))
        return PyObject_GetAttrString(owner->base, "source");
    PyObject *object = whole ? Py_NewRef(owner->base) : make_view(owner, view);
    if (object && owner->adopt) Py_SETREF(object, PyObject_CallOneArg(owner->adopt, object));
    return object;
}

/* An allocation counts as an argument once it has been handed out. */
PyObject *tensor_to_owned(Tensor *owner, const DLTensor *view) {
    bool is_new = !owner->original;
    PyObject *object = tensor_to_object(owner, view);
    if (is_new) owner->original = owner->base;
    if (!object || (is_new && is_same_view(&owner->view, view))) return object;
    return CALL_BRIDGE("torch_own", "Ni", object, is_new);
}

PyObject *tensor_to_view(const Tensor *owner, const DLTensor *view) {
    return CALL_BRIDGE("View", "ONL", owner->base, tensor_to_spec(view),
                       (long long)bytes_between(&owner->view, view) / (view->dtype.bits / 8));
}
