/* A device's memory, from the driver's own pool. It is taken and given back in a stream's order, so
 * neither waits, and both can be captured in a graph. */
#include "runtime/gpu/device.h"
#include <stdlib.h>
#include <unistd.h>

typedef struct Owner {
    Device *device;
    void *data, *stream;
    size_t bytes;
    pid_t thread; /* whose own stream that is, or 0 */
} Owner;

static muntin_status take(Device *device, void *owner, muntin_error *error) {
    Owner *record = owner;
    DriverStatus status = device->driver->allocate(&record->data, record->bytes, record->stream);
    return status ? device_fail(device, status, error, "allocate %zu bytes", record->bytes)
                  : MUNTIN_OK;
}

muntin_status device_allocate(const Call *call, size_t bytes, void **data, void **owner) {
    Device *device = call->plan->device;
    void *stream = call->context->stream;
    Owner *record = malloc(sizeof *record);
    if (!record) return error_out_of_memory(call->error);
    bool is_per_thread = (uintptr_t)stream == DRIVER_PER_THREAD_STREAM;
    *record = (Owner){device, NULL, stream, bytes, is_per_thread ? gettid() : 0};
    if (bytes && device_do_relaxed(device, take, record, call->error)) {
        free(record);
        return call->error->status;
    }
    *data = record->data;
    *owner = record;
    return MUNTIN_OK;
}

/* No thread can name another's own stream, but the legacy stream waits for all of those. */
static muntin_status give_back(Device *device, void *owner, muntin_error *error) {
    (void)error;
    const Owner *record = owner;
    bool is_foreign = record->thread && record->thread != gettid();
    device->driver->release(record->data, is_foreign ? NULL : record->stream);
    return MUNTIN_OK;
}

/* If this fails, the device's memory is gone anyway. */
void device_release(void *user, void *owner) {
    (void)user;
    Owner *record = owner;
    muntin_error ignored;
    if (record->data) device_do_relaxed(record->device, give_back, record, &ignored);
    free(record);
}

muntin_status device_clear(const Call *call, void *data, size_t bytes) {
    Device *device = call->plan->device;
    DriverStatus status = device->driver->clear(data, bytes, call->context->stream);
    return status ? device_fail(device, status, call->error, "clear %zu bytes", bytes) : MUNTIN_OK;
}
