#include "jit/job.h"

#include "base/diagnostic.h"
#include "runtime/float_mode.h"
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

enum {
    NEEDED_STACK = 6 << 20,
    SPARE_STACK = 16 << 20,
    GUARD_BYTES = 64 << 10,
    LARGEST_MAIN_STACK = 64 << 20, /* no other mapping is this close below its top */
};

typedef struct Job {
    muntin_error *error;
    void (*body)(Context *, void *);
    void *data;
    muntin_status status;
} Job;

static void run(Job *job) {
    Context context = {.error = job->error};
    FloatMode outer = float_mode_enter();
    job->status = context_protect(&context, job->body, job->data);
    float_mode_leave(outer);
    context_release(&context);
}

/* Asking the thread library about the main thread makes it read the whole memory map, which takes
 * longer than staging does. But the auxiliary vector's bytes lie near the top of that stack. */
static size_t stack_left(void) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0), used = getauxval(AT_RANDOM) - here;
    struct rlimit limit;
    if (used < LARGEST_MAIN_STACK && getrlimit(RLIMIT_STACK, &limit) == 0)
        return used < limit.rlim_cur ? limit.rlim_cur - used : 0;
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes)) return 0;
    void *bottom;
    size_t size;
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    return here - (uintptr_t)bottom < size ? here - (uintptr_t)bottom : 0;
}

/* makecontext passes only ints. */
static void run_from_halves(unsigned high, unsigned low) {
    run((Job *)((uintptr_t)high << 32 | low)); /* NOLINT(performance-no-int-to-ptr) */
}

static void run_on_stack(Job *job, void *stack) {
    ucontext_t caller, spare;
    getcontext(&spare);
    spare.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SPARE_STACK};
    spare.uc_link = &caller;
    makecontext(&spare, (void (*)(void))run_from_halves, 2, (unsigned)((uintptr_t)job >> 32),
                (unsigned)(uintptr_t)job);
    swapcontext(&caller, &spare);
}

/* Not another thread, since a binding's lookups must come on the one that called. */
static muntin_status run_on_spare_stack(Job *job) {
    char *stack = mmap(NULL, SPARE_STACK, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED) return error_out_of_memory(job->error);
    if (mprotect(stack, GUARD_BYTES, PROT_NONE))
        job->status = error_out_of_memory(job->error);
    else
        run_on_stack(job, stack);
    munmap(stack, SPARE_STACK);
    return job->status;
}

muntin_status job_run(muntin_error *error, void (*body)(Context *, void *), void *data) {
    muntin_error ignored;
    Job job = {error ? error : &ignored, body, data};
    if (stack_left() < NEEDED_STACK) return run_on_spare_stack(&job);
    run(&job);
    return job.status;
}
