#include "runtime/allocation.h"

#include "runtime/gpu/device.h"
#include "runtime/report.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

typedef enum State { FREE, HELD, MARKED } State;

/* ---- The default allocator ---- */

static char *align_up(char *address, uintptr_t alignment) {
    return address + (-(uintptr_t)address & (alignment - 1));
}

/* Aligned by hand: malloc learns to keep large blocks for reuse, where its aligned relatives map
 * and fault them afresh each time. And calloc leaves fresh pages untouched. */
static bool allocate_by_default(size_t bytes, bool zeroed, void **data, void **owner) {
    char *memory = zeroed ? calloc(1, bytes + ALIGNMENT) : malloc(bytes + ALIGNMENT);
    if (!memory) return false;
    *owner = memory;
    *data = align_up(memory, ALIGNMENT);
    if (bytes < 2 * (size_t)HUGE_PAGE) return true;
    char *first = align_up(memory, HUGE_PAGE);
    madvise(first, (size_t)(memory + bytes - first) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return true;
}

static void release_by_default(void *user, void *owner) {
    (void)user;
    free(owner);
}

static Releaser releaser_of(const Call *call) {
    if (call->context->release) return (Releaser){call->context->release, call->context->user};
    return (Releaser){call->plan->device ? device_release : release_by_default};
}

/* ---- Records ---- */

static KernelSlot *record_at(const Call *call, size_t index) {
    return call->slots + call->plan->first_allocation + index * ALLOCATION_SLOTS;
}

static bool is_allocated(const KernelSlot *pointer) {
    return pointer[TENSOR_ORIGIN].integer & 1;
}

static KernelSlot *record_of(const Call *call, const KernelSlot *pointer) {
    return record_at(call, pointer[TENSOR_ORIGIN].integer >> 1);
}

/* The plan has room for as many as can be held at once. */
static void record(Call *call, KernelSlot *pointer, void *owner) {
    uint32_t index = call->first_free;
    while (index < call->allocation_count && record_at(call, index)[ALLOCATION_STATE].integer)
        index++;
    if (index == call->allocation_count) call->allocation_count++;
    call->first_free = index + 1;
    record_at(call, index)[ALLOCATION_OWNER].pointer = owner;
    record_at(call, index)[ALLOCATION_STATE].integer = HELD;
    pointer[TENSOR_ORIGIN].integer = (int64_t)index << 1 | 1;
}

typedef struct Request {
    const Call *call;
    const Step *step;
    const int64_t *extents;
    size_t bytes;
} Request;

static void fail_allocation(Context *context, void *data) {
    const Request *request = data;
    const Step *step = request->step;
    const char *cause = string_format(
        context, "out of memory for the %zu bytes of a tensor of %s with shape %s", request->bytes,
        DTYPES[step->dtype].name, tuple_string(context, request->extents, (int32_t)step->b));
    fail_with(context, &(Diagnostic){.status = MUNTIN_OUT_OF_MEMORY,
                                     .cause = cause,
                                     .location = request->call->plan->messages[step->c].location,
                                     .help = "check the shape, or free some memory"});
}

/* The error is set for any failure but MUNTIN_OUT_OF_MEMORY. */
static muntin_status obtain(const Request *request, void **data, void **owner) {
    const muntin_launch_context *context = request->call->context;
    const Step *step = request->step;
    if (!context->allocate && request->call->plan->device)
        return device_allocate(request->call, request->bytes, data, owner);
    bool has_room = context->allocate
                        ? context->allocate(context->user, step->dtype, (int32_t)step->b,
                                            request->extents, data, owner)
                        : allocate_by_default(request->bytes, step->detail, data, owner);
    return has_room ? MUNTIN_OK : MUNTIN_OUT_OF_MEMORY;
}

muntin_status allocation_make(Call *call, const Step *step, const int64_t *extents) {
    const muntin_launch_context *context = call->context;
    if (!context->allocate != !context->release)
        return error_format(call->error, MUNTIN_LAUNCH_ERROR, "set both hooks or neither",
                            "the launch context has only one of allocate and release");
    size_t bytes = dtype_bytes(step->dtype);
    for (uint32_t i = 0; i < step->b; i++) bytes *= extents[i];
    void *data = NULL, *owner = NULL;
    Request request = {call, step, extents, bytes};
    muntin_status status = obtain(&request, &data, &owner);
    if (status == MUNTIN_OUT_OF_MEMORY) return report(call->error, fail_allocation, &request);
    if (status) return status;
    call->slots[step->result + TENSOR_ADDRESS].pointer = data;
    record(call, &call->slots[step->result], owner);
    bool zeroed = step->detail;
    if (!zeroed || !bytes) return MUNTIN_OK;
    if (call->plan->device) return device_clear(call, data, bytes);
    if (context->allocate) memset(data, 0, bytes);
    return MUNTIN_OK;
}

void allocations_collect(Call *call, const uint32_t *pointers, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        const KernelSlot *pointer = &call->slots[pointers[i]];
        if (is_allocated(pointer)) record_of(call, pointer)[ALLOCATION_STATE].integer = MARKED;
    }
    Releaser releaser = releaser_of(call);
    call->first_free = 0;
    for (uint32_t i = 0; i < call->allocation_count; i++) {
        KernelSlot *each = record_at(call, i);
        State state = (State)each[ALLOCATION_STATE].integer;
        if (state == HELD) releaser.release(releaser.user, each[ALLOCATION_OWNER].pointer);
        each[ALLOCATION_STATE].integer = state == MARKED ? HELD : FREE;
    }
}

uint32_t allocations_hand_over(Call *call, void **owners, Releaser *releaser) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < call->allocation_count; i++)
        if (record_at(call, i)[ALLOCATION_STATE].integer)
            owners[count++] = record_at(call, i)[ALLOCATION_OWNER].pointer;
    call->allocation_count = 0;
    *releaser = releaser_of(call);
    return count;
}

void pointer_origin(const Call *call, const KernelSlot *pointer, muntin_value *tensor) {
    if (is_allocated(pointer)) {
        tensor->tensor.owner = record_of(call, pointer)[ALLOCATION_OWNER].pointer;
        tensor->tensor.flags = 0;
        return;
    }
    const muntin_value *argument = pointer[TENSOR_ORIGIN].pointer;
    tensor->tensor.owner = argument->tensor.owner;
    tensor->tensor.flags = argument->tensor.flags;
}
