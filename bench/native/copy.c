/* Prints the seconds that all the available cores take to move some bytes, half of them read and
 * half written, with stores that pass the caches by; or with a second argument, only to read
 * them. Build it for the machine that runs it. */
#include "timing.h"
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    PAGE = 4096,
    LINE = 64,
    STREAMS = 4,              /* that are read side by side; one is slower, and so are many */
    SAMPLE_BYTES = 128 << 20, /* that a core reads at least, so that a barrier costs nothing */
};

typedef struct Worker {
    pthread_t thread;
    int core;
    size_t bytes;
    pthread_barrier_t *barrier;
    bool reports, only_reads;
} Worker;

static void stream(char *to, const char *from, size_t bytes) {
#ifdef __AVX512F__
    for (size_t i = 0; i < bytes; i += sizeof(__m512i))
        _mm512_stream_si512((void *)(to + i), _mm512_load_si512(from + i));
    _mm_sfence();
#elif defined(__AVX__)
    for (size_t i = 0; i < bytes; i += sizeof(__m256i))
        _mm256_stream_si256((void *)(to + i), _mm256_load_si256((const void *)(from + i)));
    _mm_sfence();
#else
    memcpy(to, from, bytes);
#endif
}

/* All of the bytes are 1. */
static void read_all(const char *from, size_t bytes) {
    typedef char Line __attribute__((vector_size(LINE)));
    Line seen = {0};
    size_t length = bytes / STREAMS;
    for (size_t i = 0; i < length; i += LINE) {
#pragma GCC unroll 8
        for (size_t j = 0; j < STREAMS; j++)
            seen |= *(const volatile Line *)(from + j * length + i);
    }
    for (int i = 0; i < LINE; i++)
        if (seen[i] != 1) abort();
}

static void *work(void *argument) {
    const Worker *worker = argument;
    cpu_set_t core = {0};
    CPU_SET(worker->core, &core);
    char *from = aligned_alloc(PAGE, worker->bytes), *to = aligned_alloc(PAGE, worker->bytes);
    if (sched_setaffinity(0, sizeof core, &core) || !from || !to) abort();
    if (worker->only_reads) madvise(from, worker->bytes, MADV_HUGEPAGE); /* as NumPy's arrays are */
    memset(from, 1, worker->bytes);
    size_t rounds = worker->only_reads ? SAMPLE_BYTES / (worker->bytes + 1) + 1 : 1;
    for (int sample = -1; sample < SAMPLES; sample++) {
        pthread_barrier_wait(worker->barrier);
        double start = now();
        if (worker->only_reads)
            for (size_t i = 0; i < rounds; i++) read_all(from, worker->bytes);
        else
            stream(to, from, worker->bytes);
        pthread_barrier_wait(worker->barrier);
        if (worker->reports && sample >= 0) printf("%g\n", (now() - start) / (double)rounds);
    }
    if (!worker->only_reads && memcmp(to, from, worker->bytes) != 0) abort();
    free(from);
    free(to);
    return NULL;
}

int main(int count, char **arguments) {
    cpu_set_t cores;
    if (count < 2 || sched_getaffinity(0, sizeof cores, &cores)) return EXIT_FAILURE;
    static Worker workers[CPU_SETSIZE];
    int threads = CPU_COUNT(&cores), next = 0;
    bool only_reads = count > 2;
    size_t share = strtoull(arguments[1], NULL, 10) / (only_reads ? 1 : 2) / threads / PAGE * PAGE;
    pthread_barrier_t barrier;
    if (pthread_barrier_init(&barrier, NULL, threads)) return EXIT_FAILURE;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &cores)) continue;
        Worker *worker = &workers[next];
        *worker = (Worker){.core = core,
                           .bytes = share,
                           .barrier = &barrier,
                           .reports = !next++,
                           .only_reads = only_reads};
        if (pthread_create(&worker->thread, NULL, work, worker)) return EXIT_FAILURE;
    }
    for (int i = 0; i < threads; i++) pthread_join(workers[i].thread, NULL);
    return EXIT_SUCCESS;
}
