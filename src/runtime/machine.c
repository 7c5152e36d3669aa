#include "runtime/machine.h"

#include "base/interrupt.h"
#include "runtime/allocation.h"
#include "runtime/arithmetic.h"
#include "runtime/gpu/device.h"
#include "runtime/launch.h"
#include "runtime/report.h"
#include "runtime/result.h"
#include "runtime/workers.h"
#include <string.h>

/* Lays a step's listed operands out side by side. */
static inline const KernelSlot *stage_operands(const Call *call, const Step *step) {
    KernelSlot *slots = call->slots, *staged = slots + call->plan->first_staged;
    const uint32_t *list = call->plan->lists + step->a;
    for (size_t i = 0, count = step->b; i < count; i++) staged[i] = slots[list[i]];
    return staged;
}

static inline muntin_status run_launch(Call *call, const Step *step) {
    const KernelSlot *operands = stage_operands(call, step);
    return launch_kernel(call, &call->plan->kernels[step->c], operands + 1, operands[0].integer);
}

/* A turn may launch, and take milliseconds; the clock takes as long as a few steps. */
static __attribute__((noinline)) muntin_status end_turn(const Call *call) {
    return interrupt_is_asked() ? error_interrupted(call->error) : MUNTIN_OK;
}

static int count_workers(const Call *call) {
    int processors = call->plan->device ? call->plan->device->processors : 0;
    if (!processors) return workers_thread_count(call->error);
    return processors < THREAD_LIMIT ? processors : THREAD_LIMIT;
}

#define A (slots[step->a].integer)
#define B (slots[step->b].integer)
#define UNSIGNED_A ((uint64_t)A)
#define UNSIGNED_B ((uint64_t)B)
#define GIVE(value) (slots[step->result].integer = (int64_t)(value))
#define JUMP_IF(condition)                                                                         \
    if (condition) next = steps + step->result

/* A plan's decisions come before all else that has an effect. */
static bool ends_decisions(const Plan *plan, const Step *step) {
    if (step->operation == STEP_FAULT) return plan->messages[step->c].status != STATUS_MISMATCH;
    return step->operation >= STEP_PRINT;
}

static inline __attribute__((always_inline)) muntin_status run_steps(Call *call,
                                                                     bool only_decides) {
    KernelSlot *slots = call->slots;
    const Step *steps = call->plan->steps;
    muntin_status status = MUNTIN_OK;
    for (const Step *next = steps; status == MUNTIN_OK;) {
        const Step *step = next++;
        if (only_decides && ends_decisions(call->plan, step)) break;
        switch ((StepOperation)step->operation) {
        case STEP_INTEGER_ADD: GIVE(UNSIGNED_A + UNSIGNED_B); break;
        case STEP_INTEGER_SUBTRACT: GIVE(UNSIGNED_A - UNSIGNED_B); break;
        case STEP_INTEGER_MULTIPLY: GIVE(UNSIGNED_A * UNSIGNED_B); break;
        case STEP_QUOTIENT: GIVE(UNSIGNED_A / UNSIGNED_B); break;
        case STEP_INTEGER_MINIMUM: GIVE(A < B ? A : B); break;
        case STEP_INTEGER_MAXIMUM: GIVE(A > B ? A : B); break;
        case STEP_AND: GIVE(A & B); break;
        case STEP_OR: GIVE(A | B); break;
        case STEP_XOR: GIVE(A ^ B); break;
        case STEP_SHIFT_LEFT: GIVE(UNSIGNED_A << B); break;
        case STEP_SHIFT_RIGHT: GIVE(A >> B); break;
        case STEP_SHIFT_RIGHT_UNSIGNED: GIVE(UNSIGNED_A >> B); break;
        case STEP_INTEGER_EQUAL: GIVE(A == B); break;
        case STEP_INTEGER_NOT_EQUAL: GIVE(A != B); break;
        case STEP_SIGNED_LESS: GIVE(A < B); break;
        case STEP_SIGNED_LESS_EQUAL: GIVE(A <= B); break;
        case STEP_UNSIGNED_LESS: GIVE(UNSIGNED_A < UNSIGNED_B); break;
        case STEP_UNSIGNED_LESS_EQUAL: GIVE(UNSIGNED_A <= UNSIGNED_B); break;
        case STEP_EXTEND: slots[step->result + 1].integer = GIVE(A) >> 63; break;
        case STEP_EXTEND_UNSIGNED:
            GIVE(A);
            slots[step->result + 1].integer = 0;
            break;
        case STEP_WIDE: run_wide_step(step, slots); break;
        case STEP_FLOAT: run_float_step(step, slots); break;
        case STEP_MOVE: GIVE(A); break;
        case STEP_SELECT: GIVE(A ? B : slots[step->c].integer); break;

        case STEP_JUMP:
            JUMP_IF(true);
            if (next <= step) status = end_turn(call); /* every loop repeats by this jump */
            break;
        case STEP_JUMP_EQUAL: JUMP_IF(A == B); break;
        case STEP_JUMP_NOT_EQUAL: JUMP_IF(A != B); break;
        case STEP_JUMP_LESS: JUMP_IF(A < B); break;
        case STEP_JUMP_LESS_EQUAL: JUMP_IF(A <= B); break;
        case STEP_JUMP_UNSIGNED_LESS: JUMP_IF(UNSIGNED_A < UNSIGNED_B); break;
        case STEP_JUMP_UNSIGNED_LESS_EQUAL: JUMP_IF(UNSIGNED_A <= UNSIGNED_B); break;

        case STEP_PRINT:
        case STEP_FAULT: status = report_step(call, step); break;
        case STEP_ALLOCATE:
            status = allocation_make(call, step, &stage_operands(call, step)->integer);
            break;
        case STEP_COLLECT:
            if (call->allocation_count)
                allocations_collect(call, call->plan->lists + step->a, step->b);
            break;
        case STEP_WORKERS:
            GIVE(count_workers(call));
            if (!slots[step->result].integer) status = call->error->status;
            break;
        case STEP_LAUNCH: status = run_launch(call, step); break;
        case STEP_INTERPRET: return call->plan->interpreter->run(call->plan->interpreter, call);
        case STEP_RETURN:
            if (call->plan->result.kind == MUNTIN_NONE || !call->result) return MUNTIN_OK;
            return result_make(call, call->plan->lists + step->a);
        default: __builtin_unreachable(); /* the rest are details of a float step */
        }
    }
    return status;
}

static inline void load_constants(const Call *call) {
    const Plan *plan = call->plan;
    memcpy(call->slots + plan->first_constant, plan->constants,
           plan->constant_count * sizeof(KernelSlot));
}

muntin_status machine_run(Call *call) {
    load_constants(call);
    muntin_status status = run_steps(call, false);
    if (call->allocation_count) allocations_collect(call, NULL, 0);
    return status;
}

RARE bool machine_decisions_hold(const Call *call) {
    const Interpreter *interpreter = call->plan->interpreter;
    if (interpreter) return interpreter->decide(interpreter, call) != STATUS_MISMATCH;
    Call trial = {call->plan, call->slots, call->context, .error = call->error};
    load_constants(&trial);
    return run_steps(&trial, true) != STATUS_MISMATCH;
}
