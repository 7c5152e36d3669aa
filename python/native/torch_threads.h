#ifndef MUNTIN_PYTHON_TORCH_THREADS_H
#define MUNTIN_PYTHON_TORCH_THREADS_H

#include "module.h"

/* `loaded` is dlopen's handle of PyTorch's extension. */
void torch_threads_find(void *loaded);

typedef void ParallelFor(void *user, int64_t count, void (*task)(void *state), void *state);

/* The launch context's hook that runs on PyTorch's threads, or NULL if they cannot be used. */
ParallelFor *torch_parallel_for(void);

#endif
