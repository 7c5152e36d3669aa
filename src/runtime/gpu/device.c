#include "runtime/gpu/device.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Devices are the process's, as the drivers' own state is. */
static struct {
    pthread_once_t once;
    pthread_mutex_t opening;
    _Atomic(Device *) newest;
    bool is_forked;
} devices = {PTHREAD_ONCE_INIT, PTHREAD_MUTEX_INITIALIZER};

Device *device_list(void) {
    return devices.is_forked ? NULL : devices.newest;
}

/* ---- Errors ---- */

static muntin_status refuse_child(DLDevice place, muntin_error *error) {
    return error_format(
        error, MUNTIN_LAUNCH_ERROR, "start the process afresh, as multiprocessing's \"spawn\" does",
        "%s cannot be used in the child of a process that had used a GPU", place_name(place).text);
}

muntin_status device_fail(Device *device, DriverStatus status, muntin_error *error,
                          const char *format, ...) {
    if (device->log && device_raise_fault(device, error)) return error->status;
    char deed[sizeof error->cause];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(deed, sizeof deed, format, arguments);
    va_end(arguments);
    bool is_full = status == DRIVER_OUT_OF_MEMORY;
    return error_format(error, is_full ? MUNTIN_OUT_OF_MEMORY : MUNTIN_LAUNCH_ERROR,
                        is_full ? "free some of the device's memory"
                                : "look that name up in the driver's manual; the cause may be "
                                  "earlier work on the device, of any library",
                        "%s could not %s on %s: %s", device->driver->name, deed,
                        place_name(device->place).text, device->driver->status_name(status));
}

/* ---- The current device ---- */

muntin_status device_enter(Device *device, void **outer, muntin_error *error) {
    if (devices.is_forked) return refuse_child(device->place, error);
    DriverStatus status = device->driver->get_context(outer);
    if (!status && *outer != device->context) status = device->driver->set_context(device->context);
    return status ? device_fail(device, status, error, "work") : MUNTIN_OK;
}

void device_leave(const Device *device, void *outer) {
    if (outer != device->context) device->driver->set_context(outer);
}

muntin_status device_do_relaxed(Device *device, DeviceJob *job, void *data, muntin_error *error) {
    void *outer = NULL;
    if (device_enter(device, &outer, error)) return error->status;
    unsigned mode = DRIVER_RELAXED_CAPTURE;
    device->driver->exchange_capture_mode(&mode);
    muntin_status status = job(device, data, error);
    device->driver->exchange_capture_mode(&mode);
    device_leave(device, outer);
    return status;
}

/* ---- Opening ---- */

typedef struct Search {
    const char *start;
    char path[PATH_MAX];
} Search;

static int match_library(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    Search *search = data;
    if (strncmp(basename(library->dlpi_name), search->start, strlen(search->start)) != 0) return 0;
    snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

static muntin_status bind_driver(const Device *device, muntin_error *error) {
    const Driver *driver = device->driver;
    for (const Device *each = devices.newest; each; each = each->older)
        if (each->driver == driver) return MUNTIN_OK;
    Search search = {driver->library};
    void *library = dl_iterate_phdr(match_library, &search) ? dlopen(search.path, RTLD_LAZY) : NULL;
    if (!library)
        return error_format(error, MUNTIN_LAUNCH_ERROR, "check the tensor's device",
                            "a tensor is said to be on %s, but this process has not loaded %s (%s)",
                            place_name(device->place).text, driver->name, driver->library);
    for (const DriverSymbol *symbol = driver->symbols; symbol->name; symbol++) {
        void *address = dlsym(library, symbol->name);
        if (!address && !symbol->is_optional)
            return error_format(error, MUNTIN_LAUNCH_ERROR,
                                "use a driver for CUDA 11.2 or later, or ROCm 6 or later",
                                "%s lacks %s", search.path, symbol->name);
        memcpy(symbol->pointer, (void *)&address, sizeof address);
    }
    return MUNTIN_OK;
}

static muntin_status make_log(Device *device, void *unused, muntin_error *error) {
    (void)unused;
    void *memory = NULL;
    DriverStatus status = device->driver->allocate_mapped(&memory, sizeof(DeviceLog));
    if (status) return device_fail(device, status, error, "map host memory");
    device->log = memset(memory, 0, sizeof(DeviceLog));
    return MUNTIN_OK;
}

static muntin_status start_device(Device *device, muntin_error *error) {
    if (bind_driver(device, error)) return error->status;
    DriverStatus status =
        device->driver->open(device->place.device_id, &device->context, device->architecture);
    if (!status && device->driver->count_processors)
        status = device->driver->count_processors(device->place.device_id, &device->processors);
    if (status) return device_fail(device, status, error, "start");
    return device_do_relaxed(device, make_log, NULL, error);
}

static Device *add_device(DLDevice place, muntin_error *error) {
    Device *device = malloc(sizeof *device);
    if (!device) {
        error_out_of_memory(error);
        return NULL;
    }
    *device = (Device){.driver = place.device_type == kDLCUDA ? &CUDA_DRIVER : &HIP_DRIVER,
                       .place = place,
                       .reader = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP,
                       .older = devices.newest};
    if (start_device(device, error) == MUNTIN_OK) return devices.newest = device;
    free(device);
    return NULL;
}

static void note_fork(void) {
    devices.is_forked = true;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

Device *device_open(DLDevice place, muntin_error *error) {
    pthread_once(&devices.once, watch_forks);
    if (devices.is_forked) {
        refuse_child(place, error);
        return NULL;
    }
    pthread_mutex_lock(&devices.opening);
    Device *device = devices.newest;
    while (device && !places_equal(device->place, place)) device = device->older;
    if (!device) device = add_device(place, error);
    pthread_mutex_unlock(&devices.opening);
    return device;
}

/* ---- Loading ---- */

typedef struct Loading {
    const Plan *plan;
    const void *code;
    PlanKernel *const *kernels;
    size_t count;
} Loading;

static muntin_status add_kernel(const Plan *plan, PlanKernel *kernel, void *module,
                                muntin_error *error) {
    Device *device = plan->device;
    void *function = NULL;
    DriverStatus status = device->driver->find_kernel(module, kernel->symbol,
                                                      (unsigned)kernel->scratch_bytes, &function);
    if (status)
        return device_fail(device, status, error, "prepare '%s', with %u bytes of shared memory,",
                           kernel->name, (unsigned)kernel->scratch_bytes);
    DeviceKernel *loaded = malloc(sizeof *loaded);
    if (!loaded) return error_out_of_memory(error);
    *loaded = (DeviceKernel){function, plan, kernel, device->kernels};
    while (!atomic_compare_exchange_weak(&device->kernels, &loaded->older, loaded)) continue;
    kernel->loaded = loaded;
    return MUNTIN_OK;
}

static muntin_status load_module(Device *device, void *data, muntin_error *error) {
    const Loading *loading = data;
    char log[512] = "";
    void *module = NULL;
    DriverStatus status = device->driver->load(loading->code, &module, log, sizeof log - 1);
    if (status)
        return device_fail(device, status, error, "load '%s'%s%.*s%s", loading->kernels[0]->name,
                           *log ? " (" : "", (int)strcspn(log, "\n"), log, *log ? ")" : "");
    for (size_t i = 0; i < loading->count; i++)
        if (add_kernel(loading->plan, loading->kernels[i], module, error)) return error->status;
    return MUNTIN_OK;
}

muntin_status device_load(const Plan *plan, const void *code, PlanKernel *const *kernels,
                          size_t count, muntin_error *error) {
    return device_do_relaxed(plan->device, load_module, &(Loading){plan, code, kernels, count},
                             error);
}
