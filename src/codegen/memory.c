/* Reads and writes. No address is taken to be aligned, except for streaming. */
#include "codegen/device.h"

/* Room for the lanes of any piece, then for their offsets. */
enum { SPILL_HALF_BYTES = PIECE_LANE_LIMIT * 8, SPILL_ALIGNMENT = 16 };

/* A masked or scattered access. `offsets` is NULL where the lanes are adjacent. */
typedef struct Access {
    IrType type;
    bool writes;
    LLVMValueRef pointer, offsets, mask, data;
} Access;

static LLVMTypeRef element_type(const Emitter *emitter, IrType type) {
    return emit_type(emitter, (IrType){type.scalar, 1});
}

static LLVMValueRef step(const Emitter *emitter, LLVMTypeRef element, LLVMValueRef pointer,
                         LLVMValueRef count) {
    return LLVMBuildGEP2(emitter->builder, element, pointer, &count, 1, "");
}

LLVMValueRef read_at(const Emitter *emitter, LLVMTypeRef type, LLVMValueRef pointer) {
    LLVMValueRef load = LLVMBuildLoad2(emitter->builder, type, pointer, "");
    LLVMSetAlignment(load, 1);
    return load;
}

LLVMValueRef write_at(const Emitter *emitter, LLVMValueRef value, LLVMValueRef pointer) {
    LLVMValueRef store = LLVMBuildStore(emitter->builder, value, pointer);
    LLVMSetAlignment(store, 1);
    return store;
}

static void emit_write(const Emitter *emitter, const IrInstruction *instruction) {
    LLVMValueRef store = write_at(emitter, emit_operand(emitter, instruction, 1),
                                  emit_operand(emitter, instruction, 0));
    if (!instruction->streaming) return;
    IrType type = instruction->operands.items[1]->type;
    unsigned bits = type.lanes * (unsigned)scalar_bits(type.scalar),
             most = (unsigned)emitter->target->vector_bits;
    LLVMSetAlignment(store, (bits < most ? bits : most) / 8);
    LLVMMetadataRef one =
        LLVMValueAsMetadata(llvm_integer(emit_type(emitter, (IrType){IR_I32, 1}), 1));
    set_metadata(emitter, store, "nontemporal", &one, 1);
}

static void emit_warm(const Emitter *emitter, LLVMValueRef pointer) {
    enum { FOR_READING = 0, IN_EVERY_CACHE = 3, DATA = 1 };
    LLVMTypeRef flag = emit_type(emitter, (IrType){IR_I32, 1}), overload = LLVMTypeOf(pointer);
    LLVMValueRef arguments[] = {pointer, llvm_integer(flag, FOR_READING),
                                llvm_integer(flag, IN_EVERY_CACHE), llvm_integer(flag, DATA)};
    call_intrinsic(emitter, "llvm.prefetch", &overload, 1, arguments, COUNT_OF(arguments));
}

static LLVMValueRef emit_update(const Emitter *emitter, const IrInstruction *instruction,
                                LLVMValueRef pointer) {
    static const LLVMAtomicRMWBinOp OPERATIONS[][2] = {
        [IR_ATOMIC_ADD] = {LLVMAtomicRMWBinOpAdd, LLVMAtomicRMWBinOpAdd},
        [IR_ATOMIC_MINIMUM] = {LLVMAtomicRMWBinOpUMin, LLVMAtomicRMWBinOpMin},
        [IR_ATOMIC_MAXIMUM] = {LLVMAtomicRMWBinOpUMax, LLVMAtomicRMWBinOpMax},
        [IR_ATOMIC_AND] = {LLVMAtomicRMWBinOpAnd, LLVMAtomicRMWBinOpAnd},
        [IR_ATOMIC_OR] = {LLVMAtomicRMWBinOpOr, LLVMAtomicRMWBinOpOr},
        [IR_ATOMIC_XOR] = {LLVMAtomicRMWBinOpXor, LLVMAtomicRMWBinOpXor},
        [IR_ATOMIC_EXCHANGE] = {LLVMAtomicRMWBinOpXchg, LLVMAtomicRMWBinOpXchg}};
    const LLVMAtomicOrdering relaxed = LLVMAtomicOrderingMonotonic;
    LLVMValueRef value = emit_operand(emitter, instruction, 1);
    unsigned scope = scope_named(emitter, emitter->vendor ? emitter->vendor->device_scope : "");
    if (instruction->atomic == IR_ATOMIC_COMPARE_AND_SWAP) {
        LLVMValueRef swap = LLVMBuildAtomicCmpXchgSyncScope(emitter->builder, pointer,
                                                            emit_operand(emitter, instruction, 2),
                                                            value, relaxed, relaxed, scope);
        return LLVMBuildExtractValue(emitter->builder, swap, 0, "");
    }
    LLVMAtomicRMWBinOp operation =
        ir_is_float(instruction->operands.items[1]->type.scalar)
            ? LLVMAtomicRMWBinOpFAdd
            : OPERATIONS[instruction->atomic][DTYPES[instruction->dtype].is_signed];
    return LLVMBuildAtomicRMWSyncScope(emitter->builder, operation, pointer, value, relaxed, scope);
}

/* ---- Masks ---- */

static LLVMValueRef spill_space(Emitter *emitter) {
    if (!emitter->spill)
        emitter->spill = stack_space(emitter, 2 * (size_t)SPILL_HALF_BYTES, SPILL_ALIGNMENT);
    return emitter->spill;
}

/* An element that is masked off is sent to the stack instead, which needs no branch. */
static LLVMValueRef access_element(Emitter *emitter, const Access *access) {
    LLVMValueRef pointer =
        LLVMBuildSelect(emitter->builder, access->mask, access->pointer, spill_space(emitter), "");
    if (access->writes) return write_at(emitter, access->data, pointer);
    LLVMValueRef value = read_at(emitter, LLVMTypeOf(access->data), pointer);
    return LLVMBuildSelect(emitter->builder, access->mask, value, access->data, "");
}

static LLVMValueRef access_by_intrinsic(const Emitter *emitter, const Access *access) {
    static const char *const NAMES[2][2] = {{"llvm.masked.load", "llvm.masked.store"},
                                            {"llvm.masked.gather", "llvm.masked.scatter"}};
    LLVMValueRef where = access->offsets ? step(emitter, element_type(emitter, access->type),
                                                access->pointer, access->offsets)
                                         : access->pointer;
    LLVMTypeRef overloads[] = {LLVMTypeOf(access->data), LLVMTypeOf(where)};
    LLVMValueRef mask = access->mask;
    if (!access->offsets)
        mask =
            (access->writes ? emit_store_mask : emit_load_mask)(emitter, mask, access->type.scalar);
    LLVMValueRef arguments[4], *next = arguments;
    if (access->writes) *next++ = access->data;
    *next++ = where;
    if (LLVM_VERSION_MAJOR < 22) *next++ = llvm_half_word(emitter, 1); /* the alignment */
    *next++ = mask;
    if (!access->writes) *next++ = access->data;
    return call_intrinsic(emitter, NAMES[access->offsets != NULL][access->writes], overloads,
                          COUNT_OF(overloads), arguments, (unsigned)(next - arguments));
}

/* Between memory and the copy of the lanes on the stack. */
static void move_lane(Emitter *emitter, const Access *access, LLVMValueRef lane) {
    LLVMTypeRef element = element_type(emitter, access->type);
    LLVMValueRef offset = lane;
    if (access->offsets) {
        LLVMTypeRef type = LLVMGetElementType(LLVMTypeOf(access->offsets));
        offset = read_at(
            emitter, type,
            step(emitter, type, byte_offset(emitter, emitter->spill, SPILL_HALF_BYTES), lane));
    }
    LLVMValueRef places[] = {step(emitter, element, access->pointer, offset),
                             step(emitter, element, emitter->spill, lane)};
    write_at(emitter, read_at(emitter, element, places[access->writes]), places[!access->writes]);
}

/* A loop over the lanes that are set. Left to itself, LLVM writes out a branch for each lane, and
 * takes many times as long over it. */
static LLVMValueRef access_by_loop(Emitter *emitter, const Access *access) {
    LLVMBuilderRef builder = emitter->builder;
    write_at(emitter, access->data, spill_space(emitter));
    if (access->offsets)
        write_at(emitter, access->offsets, byte_offset(emitter, emitter->spill, SPILL_HALF_BYTES));
    LLVMValueRef all = emit_lane_bits(emitter, access->mask), none = llvm_word(emitter, 0);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), body = new_basic_block(emitter),
                      after = new_basic_block(emitter);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntNE, all, none, ""), body, after);

    continue_at(emitter, body);
    LLVMValueRef left = add_phi(LLVMBuildPhi(builder, LLVMTypeOf(all), ""), all, before);
    move_lane(emitter, access, emit_trailing_zeros(emitter, left));
    LLVMValueRef rest =
        LLVMBuildAnd(builder, left, LLVMBuildSub(builder, left, llvm_word(emitter, 1), ""), "");
    add_phi(left, rest, body);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntNE, rest, none, ""), body, after);

    continue_at(emitter, after);
    return access->writes ? NULL : read_at(emitter, LLVMTypeOf(access->data), emitter->spill);
}

static LLVMValueRef emit_masked(Emitter *emitter, const IrInstruction *instruction) {
    const Target *target = emitter->target;
    size_t count = instruction->operands.count;
    bool scattered = count == 4;
    Access access = {instruction->operands.items[count - 1]->type,
                     !instruction->results.count,
                     emit_operand(emitter, instruction, 0),
                     scattered ? emit_operand(emitter, instruction, 1) : NULL,
                     emit_operand(emitter, instruction, count - 2),
                     emit_operand(emitter, instruction, count - 1)};
    if (access.type.lanes == 1) return access_element(emitter, &access);
    int least_bits = !scattered      ? target->masked_bits
                     : access.writes ? target->scatter_bits
                                     : target->gather_bits;
    /* With a constant mask, LLVM needs no branches. */
    if (scalar_bits(access.type.scalar) >= least_bits || LLVMIsConstant(access.mask))
        return access_by_intrinsic(emitter, &access);
    return access_by_loop(emitter, &access);
}

LLVMValueRef emit_access(Emitter *emitter, const IrInstruction *instruction) {
    LLVMValueRef pointer = emit_operand(emitter, instruction, 0);
    switch (instruction->operation) {
    case IR_ADDRESS:
        return step(emitter, LLVMIntTypeInContext(emitter->llvm, DTYPES[instruction->dtype].bits),
                    pointer, emit_operand(emitter, instruction, 1));
    case IR_READ:
        return read_at(emitter, emit_type(emitter, instruction->results.items[0]->type), pointer);
    case IR_WRITE: emit_write(emitter, instruction); return NULL;
    case IR_UPDATE: return emit_update(emitter, instruction, pointer);
    case IR_WARM: emit_warm(emitter, pointer); return NULL;
    default: return emit_masked(emitter, instruction);
    }
}
