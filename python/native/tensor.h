/* Tensors of NumPy, of PyTorch, and of anything else that speaks DLPack. */
#ifndef MUNTIN_PYTHON_TENSOR_H
#define MUNTIN_PYTHON_TENSOR_H

#include "arena.h"

/* DECLINED sets no exception: the bridge then finds another way, or says what is wrong. */
typedef enum Outcome { FAILED, DONE, DECLINED } Outcome;

/* An argument or an allocation: the `owner` of a tensor value. Extents and strides are copies,
 * because another thread can reshape the object while the GIL is released. */
typedef struct Tensor {
    DLTensor view;
    uint64_t flags;
    PyObject *base;     /* keeps the memory alive; see tensor_is_exported_from_gpu */
    PyObject *original; /* what the caller passed; NULL for an allocation */
    PyObject *adopt;    /* turns a NumPy array into the caller's kind; may be NULL */
    int64_t numbers[];
} Tensor;

static inline size_t tensor_size(int32_t rank) {
    return sizeof(Tensor) + 2 * (size_t)rank * sizeof(int64_t);
}

/* An argument on the CPU, for the caller to fill the extents and strides of. The members come one
 * by one, since copying a whole DLTensor that was just written stalls on store forwarding. */
static inline Tensor *tensor_start(Arena *arena, PyObject *object, void *data, int32_t rank,
                                   DLDataType dtype) {
    Tensor *tensor = arena_allocate(arena, tensor_size(rank));
    if (!tensor) return NULL;
    tensor->view =
        (DLTensor){data, {kDLCPU, 0}, rank, dtype, tensor->numbers, tensor->numbers + rank};
    tensor->flags = 0;
    tensor->base = tensor->original = object;
    tensor->adopt = NULL;
    return tensor;
}

/* ---- tensor.c ---- */

static inline bool tensor_is_on_gpu(const Tensor *tensor) {
    return tensor->view.device.device_type == kDLCUDA || tensor->view.device.device_type == kDLROCM;
}

/* Then its base is an Exported. Any other base is a PyTorch tensor, or else NumPy views it. */
bool tensor_is_exported_from_gpu(const Tensor *tensor);

/* Of an mt.f32 or its like. */
bool dtype_of_object(PyObject *object, muntin_dtype *dtype);

Outcome tensor_copy(Arena *arena, PyObject *object, const DLTensor *view, Tensor **tensor);
Outcome exported_read(Arena *arena, PyObject *exported, Tensor **tensor);
Outcome spec_read(Arena *arena, PyObject *spec, Tensor **tensor);

/* A row-major tensor of the same kind as `like`, which may be NULL, and on the same GPU. */
Tensor *tensor_allocate(const Tensor *like, muntin_dtype dtype, int32_t rank, const int64_t *shape);
/* One that has no memory, and whose base is its mt.spec. */
Tensor *tensor_describe(muntin_dtype dtype, int32_t rank, const int64_t *shape);
void tensor_free(Tensor *allocation);

/* The object for a view of the owner's memory: the owner itself, if the view is all of it. */
PyObject *tensor_to_object(const Tensor *owner, const DLTensor *view);
PyObject *tensor_to_owned(Tensor *owner, const DLTensor *view);
PyObject *tensor_to_view(const Tensor *owner, const DLTensor *view);
PyObject *tensor_to_spec(const DLTensor *view);

/* ---- numpy.c ---- */

extern PyTypeObject *numpy_array_type; /* NULL until the bridge has met NumPy */

bool numpy_add(PyObject *module);
Outcome numpy_read(Arena *arena, PyObject *object, Tensor **result);
Outcome numpy_read_scalar(PyObject *object, muntin_value *value); /* only the common types */
PyObject *numpy_allocate(muntin_dtype dtype, DLTensor *view);     /* sets view->data */
PyObject *numpy_view(PyObject *base, const DLTensor *view, bool writable);

/* ---- torch.c ---- */

extern PyTypeObject *torch_tensor_type, *torch_parameter_type; /* likewise */

static inline bool is_torch_tensor(PyObject *object) {
    return Py_IS_TYPE(object, torch_tensor_type) || Py_IS_TYPE(object, torch_parameter_type);
}

bool torch_add(PyObject *module);
Outcome torch_read(Arena *arena, PyObject *object, Tensor **tensor);
PyObject *torch_allocate(DLTensor *view); /* sets view->data */
PyObject *torch_allocate_on_gpu(PyObject *like, muntin_dtype dtype, DLTensor *view); /* likewise */

/* The stream that PyTorch would use on the GPU. */
bool torch_current_stream(DLDevice device, void **stream);

/* Tells autograd that the tensor's contents change. */
bool torch_mark_written(PyObject *object);

#endif
