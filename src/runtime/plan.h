/* The launch plan: all that one specialisation does on the host, as data. It is a small program
 * over 64-bit slots, and refers to nothing of the compiler's.
 *
 * The slots of a call are the arguments', then the constants, then what steps compute. A 128-bit
 * integer takes two, low half first. So does a pointer: its address, then its origin. */
#ifndef MUNTIN_RUNTIME_PLAN_H
#define MUNTIN_RUNTIME_PLAN_H

#include "base/message.h"
#include "runtime/kernel.h"
#include "runtime/signature.h"
#include "runtime/tensor_map.h"

typedef enum StepOperation {
#define STEP(name, text, operands) STEP_##name,
#include "runtime/steps.h"
#undef STEP
} StepOperation;

typedef struct Step {
    uint8_t operation, detail, dtype;
    uint32_t result, a, b, c;
} Step;

/* Marks a 128-bit integer in a list. */
#define LISTED_WIDE (UINT32_C(1) << 31)

/* The slots of a tensor argument. Its strides follow its extents. */
enum {
    TENSOR_ADDRESS,
    TENSOR_ORIGIN, /* the argument's muntin_value; an allocation's origin is an odd number */
    TENSOR_LOW,    /* the addresses [low, high) that it spans; both 0 when it is empty */
    TENSOR_HIGH,
    TENSOR_EXTENTS,
};

/* The slots that record one allocation. */
enum { ALLOCATION_OWNER, ALLOCATION_STATE, ALLOCATION_SLOTS };

/* A Pattern, with its slots. */
typedef struct PlanArgument {
    muntin_kind kind;
    uint32_t slot;
    const char *name;
    /* A tensor's. */
    int32_t rank;
    DLDataType dlpack_dtype;
    int32_t unit_mode, element_bytes;
    DLDevice place;         /* as the signature's */
    bool takes_cpu_rows;    /* a row-major tensor on the CPU has its place and its unit mode */
    const int64_t *extents; /* NULL when none is pinned */
    const struct PlanArgument *in_place;
    Dtype dtype;
    bool written;

    /* A tensor may have any unit mode, and an unsigned integer may be below 2^63. */
    bool is_open;
    bool pinned;
    muntin_value value;
    const struct PlanArgument *items;
    size_t count;
    const char *path;
    Location location;
} PlanArgument;

typedef struct PlanMessage {
    muntin_status status;
    Location location;
    const MessagePiece *pieces;
    size_t piece_count;
} PlanMessage;

typedef struct DeferredKernel DeferredKernel;
typedef struct Device Device;
typedef struct DeviceKernel DeviceKernel;

typedef struct PlanKernel {
    _Atomic(KernelFunction *) function; /* NULL until it is needed, and on a GPU */
    uint64_t scratch_bytes;
    const char *name;
    int variant; /* an IrVariant */
    /* Sets `function` or `loaded`, or fails. Several threads may call it at once. */
    muntin_status (*compile)(DeferredKernel *deferred, muntin_error *error);
    DeferredKernel *deferred;
    /* For a GPU. */
    _Atomic(DeviceKernel *) loaded; /* NULL until it is needed */
    const char *symbol;
    uint32_t slot_count, threads;
    int32_t block[3];
    uint8_t cluster[3]; /* all 0 if it has no clusters */
    uint32_t map_count;
    const TensorMapForm *maps;
} PlanKernel;

/* Runs a call whose arguments are bound, in place of steps. */
struct Call;
typedef struct Interpreter {
    muntin_status (*run)(const struct Interpreter *self, const struct Call *call);
    /* The same, up to the first effect that is not a decision's. */
    muntin_status (*decide)(const struct Interpreter *self, const struct Call *call);
} Interpreter;

typedef struct Plan {
    PlanArgument arguments; /* a tuple */
    /* The bitwise or of the magnitudes of the extents, strides and integers must lie in here. */
    uint64_t least_bits, most_bits;
    const PlanArgument *const *tensors; /* the written ones first */
    uint32_t tensor_count, written_count;

    uint32_t slot_count;
    uint32_t first_constant, constant_count;
    uint32_t first_staged;     /* room to lay the longest list out side by side */
    uint32_t first_allocation; /* room to record as many as can be held at once */
    const KernelSlot *constants;

    const Step *steps;
    uint32_t step_count, kernel_count, list_length, message_count;
    const uint32_t *lists;
    PlanKernel *kernels;
    const PlanMessage *messages;
    ResultForm result;
    const Interpreter *interpreter;
    Device *device;     /* the GPU that it runs on, or NULL */
    bool has_decisions; /* as Signature has it */
} Plan;

/* One run of a plan. */
typedef struct Call {
    const Plan *plan;
    KernelSlot *slots;
    const muntin_launch_context *context; /* never NULL */
    muntin_result **result;               /* may be NULL */
    muntin_error *error;
    uint32_t first_free;                  /* no record before this one is free */
    uint32_t allocation_count;            /* records that have been used */
    _Atomic(muntin_status) launch_status; /* whoever sets it may write the error */
} Call;

/* Keeps a rare path's code and stack frame out of the common one's. */
#define RARE __attribute__((cold, noinline))

#endif
