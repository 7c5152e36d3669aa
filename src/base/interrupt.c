#include "base/interrupt.h"

#include "base/diagnostic.h"
#include <stdatomic.h>
#include <time.h>

static bool (*_Atomic hook)(void);

void muntin_set_interrupt_hook(bool (*is_interrupted)(void)) {
    hook = is_interrupted;
}

static _Thread_local bool defers;

void interrupt_defer(bool is_deferred) {
    defers = is_deferred;
}

bool interrupt_is_asked(void) {
    static _Thread_local int64_t due;
    bool (*is_interrupted)(void) = atomic_load_explicit(&hook, memory_order_acquire);
    if (!is_interrupted || defers) return false;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    int64_t now = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
    if (now < due) return false;
    due = now + INTERRUPT_NANOSECONDS;
    return is_interrupted();
}

muntin_status error_interrupted(muntin_error *error) {
    return error_format(error, MUNTIN_INTERRUPTED,
                        "call again; until then, tensors that the call writes are partly written",
                        "the call was interrupted");
}

void context_heed_interrupt(Context *context) {
    if (!interrupt_is_asked()) return;
    error_interrupted(context->error);
    context_throw(context);
}
