/* Launching on PyTorch's threads. They spin after each operation, as Muntin's workers do, so two
 * pools would slow each other. */
#include "torch_threads.h"

#include <dlfcn.h>
#include <pthread.h>

/* LLVM's and Intel's OpenMP runtimes have GNU's entry points too. All NULL unless there are all. */
typedef struct OpenMp {
    void (*parallel)(void (*task)(void *), void *state, unsigned threads, unsigned flags);
    int (*thread_number)(void);
    int (*thread_count)(void); /* torch.get_num_threads */
} OpenMp;

static OpenMp openmp;

/* GNU's runtime would wait for ever for the threads that a fork left behind. */
static bool is_forked;

static void note_fork(void) {
    is_forked = true;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

typedef struct Job {
    void (*task)(void *state);
    void *state;
    int64_t count;
} Job;

static void take_job(void *data) {
    const Job *job = data;
    if (openmp.thread_number() < job->count) job->task(job->state);
}

/* The team is always whole, since GNU's runtime ends the threads that a smaller one leaves out. */
static void run_on_openmp(void *Py_UNUSED(user), int64_t count, void (*task)(void *), void *state) {
    openmp.parallel(take_job, &(Job){task, state, count}, (unsigned)openmp.thread_count(), 0);
}

static void run_here(void *Py_UNUSED(user), int64_t Py_UNUSED(count), void (*task)(void *),
                     void *state) {
    task(state);
}

/* A DataLoader's workers are forked, and each asks for one thread. */
ParallelFor *torch_parallel_for(void) {
    if (!openmp.parallel) return NULL;
    if (!is_forked) return run_on_openmp;
    return openmp.thread_count() == 1 ? run_here : NULL;
}

void torch_threads_find(void *loaded) {
    OpenMp found = {
        dlsym(loaded, "GOMP_parallel"),
        dlsym(loaded, "omp_get_thread_num"),
        dlsym(loaded, "_ZN2at15get_num_threadsEv"),
    };
    if (found.parallel && found.thread_number && found.thread_count) openmp = found;
}
