/* The GPUs that the process has used. Each is opened on first need, and stays open.
 *
 * Code that is loaded on one stays loaded, and the plan that it belongs to must stay too. A launch
 * may still be running when its function is released, and a captured graph may replay it at any
 * time. Nor can anyone wait for it then: a garbage collector releases functions in the middle of
 * captures, which waiting would break. */
#ifndef MUNTIN_RUNTIME_GPU_DEVICE_H
#define MUNTIN_RUNTIME_GPU_DEVICE_H

#include "runtime/arguments.h"
#include "runtime/device_kernel.h"
#include "runtime/gpu/driver.h"
#include <pthread.h>

/* A kernel's address is its DEVICE_TAG. */
struct DeviceKernel {
    void *function;
    const Plan *plan;
    const PlanKernel *kernel;
    DeviceKernel *older;
};

struct Device {
    const Driver *driver;
    DLDevice place;
    char architecture[ARCHITECTURE_BYTES];
    int processors; /* 0 unless the driver counts them */
    void *context;
    DeviceLog *log;
    pthread_mutex_t reader; /* held while the log's prints are read */
    _Atomic(DeviceKernel *) kernels;
    Device *older;
};

/* `place` is a GPU's. NULL on failure. */
Device *device_open(DLDevice place, muntin_error *error);

/* The newest that is open. There is none in the child of a fork, where no driver works. */
Device *device_list(void);

/* Makes it the thread's current device, until device_leave puts the `outer` one back. */
muntin_status device_enter(Device *device, void **outer, muntin_error *error);
void device_leave(const Device *device, void *outer);

typedef muntin_status DeviceJob(Device *device, void *data, muntin_error *error);

/* Enters the device for a job that allocates, frees or loads. In the default mode, any of those
 * would end with an error a capture that it has no part in, even one of another thread. */
muntin_status device_do_relaxed(Device *device, DeviceJob *job, void *data, muntin_error *error);

/* Makes an error of what the driver answered, when asked to do what `format` says. If a fault is
 * what broke the device, the error is that. */
muntin_status device_fail(Device *device, DriverStatus status, muntin_error *error,
                          const char *format, ...) PRINTF_LIKE(4, 5);

/* Loads PTX or a code object that holds these kernels of the plan, each under its symbol. */
muntin_status device_load(const Plan *plan, const void *code, PlanKernel *const *kernels,
                          size_t count, muntin_error *error);

/* ---- log.c ---- */

/* The error, if a kernel has faulted. That is a MUNTIN_KERNEL_FAULT only the first time. */
muntin_status device_raise_fault(Device *device, muntin_error *error);

/* Hands on what kernels have printed so far, unless another thread is doing that. */
void device_print(Device *device, const muntin_launch_context *context);

/* ---- launch.c ---- */

/* Runs a call whose arguments are bound. Its launches are under way when it returns. */
muntin_status device_run(Call *call);

/* Within device_run. The grid is not empty. */
muntin_status device_launch(const Call *call, const PlanKernel *kernel, const KernelSlot *slots);

/* ---- memory.c ----
 * Within device_run, and in the order of the call's stream. */

/* The default allocator. */
muntin_status device_allocate(const Call *call, size_t bytes, void **data, void **owner);
void device_release(void *user, void *owner); /* on any thread, and at any time */
muntin_status device_clear(const Call *call, void *data, size_t bytes);

#endif
