/* A library that passes for a vendor's driver, and sends each call on to stand_in.py. It declares
 * each function again, as Muntin does, after the vendor's own header has. So it builds only if the
 * two agree. */
#include <stddef.h>
#include <stdint.h>

#define SPELL(name) #name
#define EXPANDED(name) SPELL(name)

/* The header may give a name to a later version of the function, which has another symbol. */
#define FORWARD(Result, name, parameters)                                                          \
    _Static_assert(sizeof #name == sizeof EXPANDED(name), #name " has a later version");           \
    void *name##_target;                                                                           \
    static void *resolve_##name(void) {                                                            \
        return name##_target;                                                                      \
    }                                                                                              \
    Result name parameters __attribute__((ifunc("resolve_" #name)));

#ifdef __HIP_PLATFORM_AMD__
#include "runtime/gpu/hip_api.h"
#include <hip/hip_runtime_api.h>

#define AGREE(name, theirs, value) _Static_assert((uintptr_t)(theirs) == (value), #name);
HIP_CONSTANTS(AGREE)
HIP_FUNCTIONS(FORWARD)
_Static_assert(sizeof(hipDeviceProp_t) == HIP_PROPERTIES_BYTES, "the properties' size");
_Static_assert(offsetof(hipDeviceProp_t, gcnArchName) == HIP_ARCHITECTURE_OFFSET, "their layout");
_Static_assert(hipErrorOutOfMemory == 2 && hipStreamCaptureModeRelaxed == 2, "as in driver.h");
_Static_assert((uintptr_t)hipStreamPerThread == 2, "as in driver.h");
#else
#include "runtime/gpu/cuda_api.h"
#include <cuda.h>

#define AGREE(name, value) _Static_assert((uintptr_t)(CU_##name) == (value), #name);
CUDA_CONSTANTS(AGREE)
CUDA_FUNCTIONS(FORWARD)
CUDA_HOPPER_FUNCTIONS(FORWARD)
_Static_assert(CUDA_ERROR_OUT_OF_MEMORY == 2 && CU_STREAM_CAPTURE_MODE_RELAXED == 2,
               "as in driver.h");
_Static_assert((uintptr_t)CU_STREAM_PER_THREAD == 2, "as in driver.h");
#endif
