/* What the runtime needs of a vendor's driver. Muntin links against none, and uses the copy that
 * the process has already loaded: that is the one whose memory and streams it is given. */
#ifndef MUNTIN_RUNTIME_GPU_DRIVER_H
#define MUNTIN_RUNTIME_GPU_DRIVER_H

#include "runtime/plan.h"

/* The vendor's own code. These two are the same in both. */
typedef unsigned DriverStatus;
enum { DRIVER_SUCCESS = 0, DRIVER_OUT_OF_MEMORY = 2 };

enum { DRIVER_RELAXED_CAPTURE = 2, DRIVER_PER_THREAD_STREAM = 2 };

enum { AXIS_COUNT = 3, ARCHITECTURE_BYTES = 32 };

typedef struct DriverSymbol {
    const char *name;
    void *pointer;    /* to the function pointer that takes its address */
    bool is_optional; /* only drivers for GPUs that have no use for it lack it */
} DriverSymbol;

typedef struct DriverLaunch {
    void *function, *stream;
    unsigned blocks[AXIS_COUNT], threads, shared_bytes;
    KernelSlot *parameters;
    size_t parameter_bytes;
    const PlanKernel *kernel;
} DriverLaunch;

/* A context is what makes a device the thread's current one. All from `allocate_mapped` on work on
 * that device. */
typedef struct Driver {
    const char *name;
    const char *library; /* how its file's name starts */
    const DriverSymbol *symbols;
    uint32_t most_threads; /* along the x axis of a launch; 0 if only blocks are limited */
    const char *(*status_name)(DriverStatus status);
    /* The architecture is "sm_90", "gfx942" or the like. */
    DriverStatus (*open)(int ordinal, void **context, char architecture[ARCHITECTURE_BYTES]);
    DriverStatus (*count_processors)(int ordinal, int *count); /* may be NULL */
    DriverStatus (*get_context)(void **context);
    DriverStatus (*set_context)(void *context);
    DriverStatus (*exchange_capture_mode)(unsigned *mode);
    /* Host memory that the device reaches at the same address. */
    DriverStatus (*allocate_mapped)(void **memory, size_t bytes);
    /* On failure, `log` may hold what the driver's compiler had to say. */
    DriverStatus (*load)(const void *code, void **module, char *log, size_t log_bytes);
    DriverStatus (*find_kernel)(void *module, const char *symbol, unsigned shared_bytes,
                                void **function);
    DriverStatus (*launch)(DriverLaunch *launch);
    DriverStatus (*allocate)(void **data, size_t bytes, void *stream);
    DriverStatus (*release)(void *data, void *stream);
    DriverStatus (*clear)(void *data, size_t bytes, void *stream);
    DriverStatus (*synchronize)(void);
} Driver;

extern const Driver CUDA_DRIVER, HIP_DRIVER;

/* Both interfaces pass small integers where a pointer is declared. */
static inline void *integer_as_pointer(uint64_t integer) {
    return (KernelSlot){.integer = (int64_t)integer}.pointer;
}

/* Each takes a row of a vendor's list of functions. A file that uses them calls its table `api`. */
#define DRIVER_POINTER(Result, name, parameters) __typeof__(Result parameters) *(name);
#define DRIVER_SYMBOL(Result, name, parameters) {#name, (void *)&api.name},
#define DRIVER_OPTIONAL_SYMBOL(Result, name, parameters) {#name, (void *)&api.name, true},

#endif
