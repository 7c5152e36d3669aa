/* NVIDIA's driver. Muntin works in each device's primary context, as the CUDA runtime and so every
 * framework does. */
#include "runtime/device_kernel.h"
#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/driver.h"
#include <stdio.h>
#include <string.h>

#define CONSTANT(name, value) CUDA_##name = (value),
enum { CUDA_CONSTANTS(CONSTANT) };

static struct {
    CUDA_FUNCTIONS(DRIVER_POINTER)
    CUDA_HOPPER_FUNCTIONS(DRIVER_POINTER)
} api;

static const DriverSymbol SYMBOLS[] = {CUDA_FUNCTIONS(DRIVER_SYMBOL)
                                           CUDA_HOPPER_FUNCTIONS(DRIVER_OPTIONAL_SYMBOL){0}};

static const char *status_name(DriverStatus status) {
    const char *name;
    return api.cuGetErrorName(status, &name) ? "an unknown error" : name;
}

static DriverStatus read_architecture(int device, char architecture[ARCHITECTURE_BYTES]) {
    int major = 0, minor = 0;
    DriverStatus status =
        api.cuDeviceGetAttribute(&major, CUDA_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (status) return status;
    status =
        api.cuDeviceGetAttribute(&minor, CUDA_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    snprintf(architecture, ARCHITECTURE_BYTES, "sm_%d%d", major, minor);
    return status;
}

static DriverStatus open_device(int ordinal, void **context,
                                char architecture[ARCHITECTURE_BYTES]) {
    int device = 0;
    DriverStatus status = api.cuInit(0);
    if (!status) status = api.cuDeviceGet(&device, ordinal);
    if (!status) status = read_architecture(device, architecture);
    return status ? status : api.cuDevicePrimaryCtxRetain((CudaContext *)context, device);
}

static DriverStatus count_processors(int ordinal, int *count) {
    int device = 0;
    DriverStatus status = api.cuDeviceGet(&device, ordinal);
    return status ? status
                  : api.cuDeviceGetAttribute(count, CUDA_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                             device);
}

static DriverStatus get_context(void **context) {
    return api.cuCtxGetCurrent((CudaContext *)context);
}

static DriverStatus set_context(void *context) {
    return api.cuCtxSetCurrent(context);
}

static DriverStatus exchange_capture_mode(unsigned *mode) {
    return api.cuThreadExchangeStreamCaptureMode(mode);
}

static DriverStatus allocate_mapped(void **memory, size_t bytes) {
    return api.cuMemHostAlloc(memory, bytes, CUDA_MEMHOSTALLOC_DEVICEMAP);
}

static DriverStatus load(const void *code, void **module, char *log, size_t log_bytes) {
    unsigned options[] = {CUDA_JIT_ERROR_LOG_BUFFER, CUDA_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                          CUDA_JIT_GENERATE_LINE_INFO};
    bool has_lines = strstr(code, "\n\t.file\t") != NULL;
    void *values[] = {log, integer_as_pointer(log_bytes), integer_as_pointer(has_lines)};
    return api.cuModuleLoadDataEx((CudaModule *)module, code, COUNT_OF(options), options, values);
}

/* A kernel gets no more than 48 KB of shared memory unless it asks. */
static DriverStatus find_kernel(void *module, const char *symbol, unsigned shared_bytes,
                                void **function) {
    DriverStatus status = api.cuModuleGetFunction((CudaFunction *)function, module, symbol);
    if (status || !shared_bytes) return status;
    return api.cuFuncSetAttribute(*function, CUDA_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                  (int)shared_bytes);
}

typedef struct TensorMap {
    _Alignas(TENSOR_MAP_BYTES) char bytes[TENSOR_MAP_BYTES]; /* as CUDA 13 declares it */
} TensorMap;

/* The plan has held the tensor to the driver's rules, but for what is never used: the stride of an
 * extent of 1, and all of an empty tensor. That becomes one element of the log, which every box
 * misses. */
static DriverStatus encode_map(TensorMap *map, const TensorMapForm *form,
                               const KernelSlot *parameters) {
    enum { IDLE_STRIDE = 16, SWIZZLE_UNIT = 32 };
    static const uint32_t STEPS[TENSOR_MAP_RANK_LIMIT] = {1, 1, 1, 1, 1};
    static const uint8_t TYPES[] = {[1] = CUDA_TENSOR_MAP_DATA_TYPE_UINT8,
                                    [2] = CUDA_TENSOR_MAP_DATA_TYPE_UINT16,
                                    [4] = CUDA_TENSOR_MAP_DATA_TYPE_UINT32,
                                    [8] = CUDA_TENSOR_MAP_DATA_TYPE_UINT64};
    static const uint8_t SWIZZLES[] = {CUDA_TENSOR_MAP_SWIZZLE_NONE, CUDA_TENSOR_MAP_SWIZZLE_32B,
                                       CUDA_TENSOR_MAP_SWIZZLE_64B,
                                       [4] = CUDA_TENSOR_MAP_SWIZZLE_128B};
    const KernelSlot *slots = parameters + DEVICE_FIRST_SLOT + form->first_slot;
    const KernelSlot *sizes = slots + TENSOR_MAP_EXTENTS;
    bool is_empty = false;
    for (int i = 0; i < form->rank; i++) is_empty |= !sizes[i].integer;
    uint64_t extents[TENSOR_MAP_RANK_LIMIT], strides[TENSOR_MAP_RANK_LIMIT],
        size = form->element_bytes;
    uint32_t box[TENSOR_MAP_RANK_LIMIT];
    for (int i = 0; i < form->rank; i++) {
        box[i] = form->box[i];
        extents[i] = is_empty ? 1 : (uint64_t)sizes[i].integer;
        strides[i] = extents[i] > 1 ? size * (uint64_t)sizes[form->rank + i].integer : IDLE_STRIDE;
    }
    uint64_t address = (uint64_t)slots[TENSOR_MAP_POINTER].integer +
                       size * (uint64_t)slots[TENSOR_MAP_OFFSET].integer;
    return api.cuTensorMapEncodeTiled(
        (CudaTensorMap)map, TYPES[size], form->rank,
        is_empty ? parameters[DEVICE_LOG].pointer : integer_as_pointer(address), extents,
        strides + 1, box, STEPS, CUDA_TENSOR_MAP_INTERLEAVE_NONE,
        SWIZZLES[form->swizzle_bytes / SWIZZLE_UNIT], CUDA_TENSOR_MAP_L2_PROMOTION_L2_128B,
        CUDA_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

static DriverStatus launch_with(const DriverLaunch *launch, void **parameters, void **extra) {
    return api.cuLaunchKernel(launch->function, launch->blocks[0], launch->blocks[1],
                              launch->blocks[2], launch->threads, 1, 1, launch->shared_bytes,
                              launch->stream, parameters, extra);
}

/* The parameters are given one by one, so that the driver decides where an aligned one goes. */
static DriverStatus launch_with_maps(const DriverLaunch *launch) {
    TensorMap maps[DEVICE_PARAMETER_LIMIT * sizeof(KernelSlot) / sizeof(TensorMap)];
    void *parameters[DEVICE_PARAMETER_LIMIT];
    size_t count = launch->parameter_bytes / sizeof(KernelSlot);
    for (size_t i = 0; i < count; i++) parameters[i] = &launch->parameters[i];
    for (uint32_t i = 0; i < launch->kernel->map_count; i++) {
        DriverStatus status = encode_map(&maps[i], &launch->kernel->maps[i], launch->parameters);
        if (status) return status;
        parameters[count + i] = &maps[i];
    }
    return launch_with(launch, parameters, NULL);
}

static DriverStatus launch(DriverLaunch *launch) {
    if (launch->kernel->map_count) return launch_with_maps(launch);
    void *extra[] = {integer_as_pointer(CUDA_LAUNCH_PARAM_BUFFER_POINTER), launch->parameters,
                     integer_as_pointer(CUDA_LAUNCH_PARAM_BUFFER_SIZE), &launch->parameter_bytes,
                     integer_as_pointer(CUDA_LAUNCH_PARAM_END)};
    return launch_with(launch, NULL, extra);
}

static DriverStatus allocate(void **data, size_t bytes, void *stream) {
    CudaAddress address = 0;
    DriverStatus status = api.cuMemAllocAsync(&address, bytes, stream);
    *data = integer_as_pointer(address);
    return status;
}

static DriverStatus release(void *data, void *stream) {
    return api.cuMemFreeAsync((uintptr_t)data, stream);
}

static DriverStatus clear(void *data, size_t bytes, void *stream) {
    return api.cuMemsetD8Async((uintptr_t)data, 0, bytes, stream);
}

static DriverStatus synchronize(void) {
    return api.cuCtxSynchronize();
}

const Driver CUDA_DRIVER = {
    .name = "CUDA",
    .library = "libcuda.so",
    .symbols = SYMBOLS,
    .status_name = status_name,
    .open = open_device,
    .count_processors = count_processors,
    .get_context = get_context,
    .set_context = set_context,
    .exchange_capture_mode = exchange_capture_mode,
    .allocate_mapped = allocate_mapped,
    .load = load,
    .find_kernel = find_kernel,
    .launch = launch,
    .allocate = allocate,
    .release = release,
    .clear = clear,
    .synchronize = synchronize,
};
