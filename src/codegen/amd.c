/* What only AMD's GPUs have, and what they lack: a tally and numbered barriers, which are made of
 * counters at the end of shared memory. */
#include "codegen/device.h"

#include <string.h>

enum {
    CODE_OBJECT_VERSION = 500, /* the oldest that knows gfx942 */
    WAVE_SHIFT = 6,
    FIRST_TALLY_COUNTER = TARGET_BARRIER_COUNT,
    ROUND_SHIFT =
        16, /* a barrier's counter holds its arrivals below this bit, and its round above */
};

_Static_assert(FIRST_TALLY_COUNTER + (TARGET_THREAD_LIMIT >> WAVE_SHIFT) <=
                   LOW_COUNTER_BYTES / sizeof(uint32_t),
               "there is a counter for each barrier and each wave");

static const char BLOCK_SCOPE[] = "workgroup";

/* ---- Barriers ---- */

static void fence(const Emitter *emitter, LLVMAtomicOrdering ordering, const char *scope) {
    LLVMBuildFenceSyncScope(emitter->builder, ordering, scope_named(emitter, scope), "");
}

/* The instructions only wait; the fences order memory. */
static void barrier(const Emitter *emitter, const char *intrinsic, const char *scope) {
    fence(emitter, LLVMAtomicOrderingRelease, scope);
    call_intrinsic(emitter, intrinsic, NULL, 0, NULL, 0);
    fence(emitter, LLVMAtomicOrderingAcquire, scope);
}

static void block_barrier(const Emitter *emitter) {
    barrier(emitter, "llvm.amdgcn.s.barrier", BLOCK_SCOPE);
}

static LLVMValueRef counter(const Emitter *emitter, LLVMValueRef index) {
    LLVMValueRef first = byte_offset(emitter, shared_memory(emitter),
                                     emitter->kernel->scratch_bytes - LOW_COUNTER_BYTES);
    return LLVMBuildGEP2(emitter->builder, LLVMTypeOf(index), first, &index, 1, "");
}

static LLVMValueRef compare_with(const Emitter *emitter, LLVMIntPredicate predicate,
                                 LLVMValueRef value, uint32_t constant) {
    return LLVMBuildICmp(emitter->builder, predicate, value, llvm_half_word(emitter, constant), "");
}

static LLVMValueRef ballot(const Emitter *emitter, LLVMValueRef condition) {
    LLVMTypeRef word = emit_type(emitter, (IrType){IR_I64, 1});
    return call_intrinsic(emitter, "llvm.amdgcn.ballot", &word, 1, &condition, 1);
}

static LLVMValueRef count_lanes(const Emitter *emitter, LLVMValueRef lanes) {
    LLVMTypeRef word = LLVMTypeOf(lanes);
    return emit_cast(emitter, LLVMTrunc, call_intrinsic(emitter, "llvm.ctpop", &word, 1, &lanes, 1),
                     IR_I32);
}

/* A lane that has faulted may not get to its trap until the rest of its wave has ended, so they
 * must not wait for it. The first of them arrives for all that are missing. */
static LLVMValueRef arrivals_of_lane(const Emitter *emitter) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef present = ballot(emitter, llvm_integer(emit_type(emitter, (IrType){IR_I1, 1}), 1));
    LLVMValueRef first =
        emit_cast(emitter, LLVMTrunc, emit_trailing_zeros(emitter, present), IR_I32);
    LLVMValueRef lane =
        with_constant(emitter, LLVMAnd, emit_thread(emitter), (1 << WAVE_SHIFT) - 1);
    LLVMValueRef missing = count_lanes(emitter, LLVMBuildNot(builder, present, ""));
    return LLVMBuildSelect(builder, LLVMBuildICmp(builder, LLVMIntEQ, lane, first, ""),
                           with_constant(emitter, LLVMAdd, missing, 1), llvm_half_word(emitter, 1),
                           "");
}

/* The last to arrive clears the arrivals and starts the next round, which all wait to see. */
static void numbered_barrier(const Emitter *emitter, uint32_t index, uint32_t threads) {
    LLVMValueRef place = counter(emitter, llvm_half_word(emitter, index));
    fence(emitter, LLVMAtomicOrderingRelease, BLOCK_SCOPE);
    LLVMValueRef own = arrivals_of_lane(emitter);
    LLVMValueRef before = atomic_add(emitter, place, own, BLOCK_SCOPE);
    LLVMValueRef arrived = with_constant(
        emitter, LLVMAnd, LLVMBuildAdd(emitter->builder, before, own, ""), (1 << ROUND_SHIFT) - 1);
    LLVMBasicBlockRef after =
        begin_when(emitter, compare_with(emitter, LLVMIntEQ, arrived, threads));
    atomic_add(emitter, place, llvm_half_word(emitter, (1 << ROUND_SHIFT) - threads), BLOCK_SCOPE);
    end_when(emitter, after);
    /* The last thread must have done that before its wave goes round the loop. */
    call_intrinsic(emitter, "llvm.amdgcn.wave.barrier", NULL, 0, NULL, 0);

    LLVMBasicBlockRef wait = new_basic_block(emitter), done = new_basic_block(emitter);
    end_when(emitter, wait);
    LLVMValueRef shortest = llvm_half_word(emitter, 1);
    call_intrinsic(emitter, "llvm.amdgcn.s.sleep", NULL, 0, &shortest, 1);
    LLVMValueRef now =
        atomic_read(emitter, IR_I32, place, LLVMAtomicOrderingMonotonic, BLOCK_SCOPE);
    LLVMValueRef changed = LLVMBuildXor(emitter->builder, now, before, "");
    LLVMBuildCondBr(emitter->builder, compare_with(emitter, LLVMIntULT, changed, 1 << ROUND_SHIFT),
                    wait, done);
    continue_at(emitter, done);
    fence(emitter, LLVMAtomicOrderingAcquire, BLOCK_SCOPE);
}

static LLVMValueRef tally(const Emitter *emitter, LLVMValueRef condition) {
    LLVMValueRef count = count_lanes(emitter, ballot(emitter, condition));
    uint32_t waves = ((emitter->kernel->threads - 1) >> WAVE_SHIFT) + 1;
    if (waves > 1) {
        LLVMValueRef wave = with_constant(emitter, LLVMLShr, emit_thread(emitter), WAVE_SHIFT);
        LLVMBuildStore(
            emitter->builder, count,
            counter(emitter, with_constant(emitter, LLVMAdd, wave, FIRST_TALLY_COUNTER)));
        block_barrier(emitter);
        count = llvm_half_word(emitter, 0);
        for (uint32_t i = 0; i < waves; i++) {
            LLVMValueRef place = counter(emitter, llvm_half_word(emitter, FIRST_TALLY_COUNTER + i));
            LLVMValueRef part = LLVMBuildLoad2(emitter->builder, LLVMTypeOf(count), place, "");
            count = LLVMBuildAdd(emitter->builder, count, part, "");
        }
    }
    block_barrier(emitter);
    return count;
}

static LLVMValueRef synchronise(Emitter *emitter, const IrInstruction *instruction) {
    if (instruction->operation == IR_TALLY)
        return tally(emitter, emit_operand(emitter, instruction, 0));
    if (instruction->operation == IR_WARP_BARRIER)
        barrier(emitter, "llvm.amdgcn.wave.barrier", "wavefront");
    else if (instruction->threads)
        numbered_barrier(emitter, instruction->index, instruction->threads);
    else
        block_barrier(emitter);
    return NULL;
}

static LLVMValueRef exchange(const Emitter *emitter, LLVMValueRef half_word, LLVMValueRef lane) {
    LLVMValueRef arguments[] = {with_constant(emitter, LLVMMul, lane, sizeof(uint32_t)), half_word};
    return call_intrinsic(emitter, "llvm.amdgcn.ds.bpermute", NULL, 0, arguments,
                          COUNT_OF(arguments));
}

/* ---- Kernels ---- */

/* What a kernel would be given, in registers or hidden arguments, unless it says it has no use. */
static const char *const UNUSED_INPUTS[] = {
    "amdgpu-no-completion-action", "amdgpu-no-default-queue", "amdgpu-no-dispatch-id",
    "amdgpu-no-dispatch-ptr",      "amdgpu-no-heap-ptr",      "amdgpu-no-hostcall-ptr",
    "amdgpu-no-implicitarg-ptr",   "amdgpu-no-lds-kernel-id", "amdgpu-no-multigrid-sync-arg",
    "amdgpu-no-queue-ptr",         "amdgpu-no-workitem-id-y", "amdgpu-no-workitem-id-z",
};

/* Selecting a basic block's instructions takes quadratic time. One whose address is taken stays
 * apart until that is done, and is joined in time for the scheduler to see it all. */
void amd_break_stretch(const Emitter *emitter) {
    LLVMBasicBlockRef next = new_basic_block(emitter);
    LLVMBuildBr(emitter->builder, next);
    continue_at(emitter, next);
    LLVMBlockAddress(emitter->function, next);
}

static void declare_version(const Emitter *emitter) {
    static const char KEY[] = "amdhsa_code_object_version";
    if (!LLVMGetModuleFlag(emitter->module, KEY, strlen(KEY)))
        LLVMAddModuleFlag(emitter->module, LLVMModuleFlagBehaviorError, KEY, strlen(KEY),
                          LLVMValueAsMetadata(llvm_half_word(emitter, CODE_OBJECT_VERSION)));
}

static void begin_kernel(Emitter *emitter) {
    uint32_t threads = emitter->kernel->threads;
    declare_version(emitter);
    set_attribute(emitter, emitter->function, "amdgpu-flat-work-group-size",
                  string_format(emitter->context, "%u,%u", threads, threads));
    /* Else half of a thread's registers are set aside as accumulators, which sums do not use. */
    set_attribute(emitter, emitter->function, "amdgpu-agpr-alloc", "0");
    for (size_t i = 0; i < COUNT_OF(UNUSED_INPUTS); i++)
        set_attribute(emitter, emitter->function, UNUSED_INPUTS[i], "");
    if (!emitter->kernel->has_counters) return;
    LLVMValueRef index =
        with_constant(emitter, LLVMAnd, emit_thread(emitter), TARGET_BARRIER_COUNT - 1);
    LLVMBuildStore(emitter->builder, llvm_half_word(emitter, 0), counter(emitter, index));
    block_barrier(emitter);
}

const Vendor AMD_VENDOR = {
    .convention = LLVMAMDGPUKERNELCallConv,
    .thread = "llvm.amdgcn.workitem.id.x",
    .blocks = {"llvm.amdgcn.workgroup.id.x", "llvm.amdgcn.workgroup.id.y",
               "llvm.amdgcn.workgroup.id.z"},
    .device_scope = "agent",
    .begin_kernel = begin_kernel,
    .synchronise = synchronise,
    .ballot = ballot,
    .exchange = exchange,
};
