/* The host's side of a device's log: faults, prints, and waiting for both. */
#include "runtime/gpu/device.h"
#include "runtime/report.h"
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* NULL until the heading is published. */
static const DeviceKernel *author_of(DeviceHeading *heading) {
    return integer_as_pointer(atomic_load_explicit(&heading->tag, memory_order_acquire));
}

/* ---- Faults ---- */

static muntin_status describe_fault(const DeviceLog *log, const DeviceKernel *author,
                                    muntin_error *error) {
    const int32_t *block = author->kernel->block;
    int64_t thread[] = {log->thread % block[0], log->thread / block[0] % block[1],
                        log->thread / block[0] / block[1]};
    Call call = {.plan = author->plan, .error = error};
    return report_fault(&call, (uint32_t)log->fault.message, log->values, log->block,
                        author->kernel->threads > 1 ? thread : NULL);
}

muntin_status device_raise_fault(Device *device, muntin_error *error) {
    const DeviceKernel *author = author_of(&device->log->fault);
    if (!author) return MUNTIN_OK;
    if (!atomic_exchange(&device->log->is_fault_raised, true))
        return describe_fault(device->log, author, error);
    muntin_error fault;
    describe_fault(device->log, author, &fault);
    return error_format(error, MUNTIN_LAUNCH_ERROR, "mend that fault, and start a new process",
                        "%s is of no use since the fault at %s:%u: %s",
                        place_name(device->place).text, fault.file, fault.line, fault.cause);
}

/* ---- Prints ---- */

static DeviceCell *cell_at(DeviceLog *log, uint64_t position) {
    return &log->cells[position % DEVICE_LOG_CELLS];
}

/* A cell is cleared first, so that its old bytes never pass for a heading. */
static void free_cells(DeviceLog *log, uint64_t end) {
    for (uint64_t at = log->freed; at < end && at - log->freed < DEVICE_LOG_CELLS; at++)
        memset(cell_at(log, at), 0, sizeof(DeviceCell));
    log->freed = end;
}

static size_t value_count(const PlanMessage *message) {
    size_t count = 0;
    for (size_t i = 0; i < message->piece_count; i++)
        count += message->pieces[i].kind != PIECE_TEXT;
    return count;
}

/* False if the next message is not there yet, or was dropped, or there is no memory for it now. */
static bool print_next(DeviceLog *log, const muntin_launch_context *context) {
    uint64_t at = log->freed;
    const DeviceKernel *author = author_of(&cell_at(log, at)->heading);
    if (!author) return false;
    uint32_t message = (uint32_t)cell_at(log, at)->heading.message;
    size_t count = value_count(&author->plan->messages[message]);
    MessageValue *values = calloc(count + 1, sizeof *values);
    if (!values) return false;
    for (size_t i = 0; i < count; i++) values[i] = cell_at(log, at + 1 + i)->value;
    muntin_error ignored;
    Call call = {.plan = author->plan, .context = context, .error = &ignored};
    bool is_printed = report_message(&call, message, values, NULL) == MUNTIN_OK;
    free(values);
    if (is_printed) free_cells(log, at + 1 + count);
    return is_printed;
}

/* Only up to `end`, since a kernel that is running may print faster than this reads. */
static void print_until(DeviceLog *log, uint64_t end, const muntin_launch_context *context) {
    while (log->freed < end && print_next(log, context)) continue;
}

void device_print(Device *device, const muntin_launch_context *context) {
    DeviceLog *log = device->log;
    if (log->freed == log->taken || pthread_mutex_trylock(&device->reader)) return;
    print_until(log, log->taken, context);
    pthread_mutex_unlock(&device->reader);
}

/* ---- Waiting ---- */

/* Each kernel that took a cell before `end` is over, so a message that is missing was dropped. A
 * trap cuts messages short too, which needs no telling. */
static void print_settled(Device *device, uint64_t end, const muntin_launch_context *context) {
    static const char NOTICE[] = "[muntin: the GPU printed more than its log holds; the rest is "
                                 "lost. Print less, or synchronize more often]\n";
    DeviceLog *log = device->log;
    if (pthread_mutex_lock(&device->reader)) return; /* the print hook itself has called */
    print_until(log, end, context);
    if (log->freed < end) {
        if (!log->faults) print_through_hook(context, NOTICE, strlen(NOTICE));
        free_cells(log, end);
    }
    pthread_mutex_unlock(&device->reader);
}

static muntin_status synchronize(Device *device, const muntin_launch_context *context,
                                 muntin_error *error) {
    void *outer = NULL;
    if (device_enter(device, &outer, error)) return error->status;
    DriverStatus status = device->driver->synchronize();
    uint64_t end = device->log->taken;
    /* Another thread may have launched since, and its kernel be in the middle of a message. */
    if (!status && device->log->freed < end) status = device->driver->synchronize();
    device_leave(device, outer);
    print_settled(device, end, context);
    return status ? device_fail(device, status, error, "finish its work")
                  : device_raise_fault(device, error);
}

muntin_status muntin_synchronize(const muntin_launch_context *context, muntin_error *error) {
    static const muntin_launch_context DEFAULTS;
    muntin_error ignored;
    muntin_status status = MUNTIN_OK;
    if (!context) context = &DEFAULTS;
    if (context->begin_long_launch) context->begin_long_launch(context->user);
    for (Device *each = device_list(); each && status != MUNTIN_KERNEL_FAULT; each = each->older) {
        muntin_status own = synchronize(each, context, error ? error : &ignored);
        if (own) status = own;
    }
    if (context->end_long_launch) context->end_long_launch(context->user);
    return status;
}
