/* A device's memory, from the driver's own pool. It is taken and given back in a stream's order, so
 * neither waits, and both can be captured in a graph. */
#include "runtime/gpu/device.h"
#include <stdlib.h>

typedef struct Owner {
    Device *device;
    void *data, *stream;
} Owner;

muntin_status device_allocate(const Call *call, size_t bytes, void **data, void **owner) {
    Device *device = call->plan->device;
    Owner *record = malloc(sizeof *record);
    if (!record) return error_out_of_memory(call->error);
    *record = (Owner){device, NULL, call->context->stream};
    DriverStatus status =
        bytes ? device->driver->allocate(&record->data, bytes, record->stream) : 0;
    if (status) {
        free(record);
        return device_fail(device, status, call->error, "allocate %zu bytes", bytes);
    }
    *data = record->data;
    *owner = record;
    return MUNTIN_OK;
}

/* If this fails, the device's memory is gone anyway. */
void device_release(void *user, void *owner) {
    (void)user;
    Owner *record = owner;
    muntin_error ignored;
    void *outer = NULL;
    if (record->data && device_enter(record->device, &outer, &ignored) == MUNTIN_OK) {
        record->device->driver->release(record->data, record->stream);
        device_leave(record->device, outer);
    }
    free(record);
}

muntin_status device_clear(const Call *call, void *data, size_t bytes) {
    Device *device = call->plan->device;
    DriverStatus status = device->driver->clear(data, bytes, call->context->stream);
    return status ? device_fail(device, status, call->error, "clear %zu bytes", bytes) : MUNTIN_OK;
}
