/* Operations on registers. Most are one instruction or intrinsic of LLVM's, found in a table. */
#include "codegen/emitter.h"

#include <math.h>

typedef enum Form {
    FORM_SPECIAL,
    FORM_BINARY,
    FORM_CAST,
    FORM_INTEGER_TEST,
    FORM_FLOAT_TEST,
    FORM_INTRINSIC
} Form;

typedef struct Translation {
    Form form;
    int code; /* an opcode or a predicate */
    const char *intrinsic;
} Translation;

static const Translation TRANSLATIONS[IR_OPERATION_COUNT] = {
    [IR_ADD] = {FORM_BINARY, LLVMFAdd},
    [IR_SUBTRACT] = {FORM_BINARY, LLVMFSub},
    [IR_MULTIPLY] = {FORM_BINARY, LLVMFMul},
    [IR_DIVIDE] = {FORM_BINARY, LLVMFDiv},
    [IR_FMA] = {FORM_INTRINSIC, 0, "llvm.fma"},
    [IR_ABSOLUTE] = {FORM_INTRINSIC, 0, "llvm.fabs"},
    [IR_COPY_SIGN] = {FORM_INTRINSIC, 0, "llvm.copysign"},
    [IR_SQUARE_ROOT] = {FORM_INTRINSIC, 0, "llvm.sqrt"},
    [IR_FLOOR] = {FORM_INTRINSIC, 0, "llvm.floor"},
    [IR_CEIL] = {FORM_INTRINSIC, 0, "llvm.ceil"},
    [IR_TRUNCATE] = {FORM_INTRINSIC, 0, "llvm.trunc"},
    [IR_ROUND] = {FORM_INTRINSIC, 0, "llvm.roundeven"},
    [IR_LESS] = {FORM_FLOAT_TEST, LLVMRealOLT},
    [IR_LESS_EQUAL] = {FORM_FLOAT_TEST, LLVMRealOLE},
    [IR_EQUAL] = {FORM_FLOAT_TEST, LLVMRealOEQ},
    [IR_BITCAST] = {FORM_CAST, LLVMBitCast},
    [IR_PACK] = {FORM_CAST, LLVMBitCast},
    [IR_INTEGER_ADD] = {FORM_BINARY, LLVMAdd},
    [IR_INTEGER_SUBTRACT] = {FORM_BINARY, LLVMSub},
    [IR_INTEGER_MULTIPLY] = {FORM_BINARY, LLVMMul},
    [IR_INTEGER_MINIMUM] = {FORM_INTRINSIC, 0, "llvm.smin"},
    [IR_INTEGER_MAXIMUM] = {FORM_INTRINSIC, 0, "llvm.smax"},
    [IR_AND] = {FORM_BINARY, LLVMAnd},
    [IR_OR] = {FORM_BINARY, LLVMOr},
    [IR_XOR] = {FORM_BINARY, LLVMXor},
    [IR_SHIFT_LEFT] = {FORM_BINARY, LLVMShl},
    [IR_SHIFT_RIGHT] = {FORM_BINARY, LLVMAShr},
    [IR_SHIFT_RIGHT_UNSIGNED] = {FORM_BINARY, LLVMLShr},
    [IR_INTEGER_EQUAL] = {FORM_INTEGER_TEST, LLVMIntEQ},
    [IR_INTEGER_NOT_EQUAL] = {FORM_INTEGER_TEST, LLVMIntNE},
    [IR_SIGNED_LESS] = {FORM_INTEGER_TEST, LLVMIntSLT},
    [IR_SIGNED_LESS_EQUAL] = {FORM_INTEGER_TEST, LLVMIntSLE},
    [IR_UNSIGNED_LESS] = {FORM_INTEGER_TEST, LLVMIntULT},
    [IR_UNSIGNED_LESS_EQUAL] = {FORM_INTEGER_TEST, LLVMIntULE},
    [IR_EXTEND] = {FORM_CAST, LLVMSExt},
    [IR_EXTEND_UNSIGNED] = {FORM_CAST, LLVMZExt},
    [IR_NARROW] = {FORM_CAST, LLVMTrunc},
    [IR_ADDRESS_BITS] = {FORM_CAST, LLVMPtrToInt},
};

static bool is_number(const IrValue *value) {
    return value->kind == IR_CONSTANT && !isnan(value->real);
}

/* `a > b ? a : b` is one instruction on x86, and already gives b if that is NaN. So only a NaN in
 * a needs more, and a constant goes first unless the sign of a zero could tell. */
static LLVMValueRef emit_extreme(const Emitter *emitter, const IrInstruction *instruction) {
    LLVMBuilderRef builder = emitter->builder;
    IrValue *const *operands = instruction->operands.items;
    bool swaps = is_number(operands[1]) && operands[1]->real != 0;
    LLVMValueRef a = emit_value(emitter, operands[swaps]),
                 b = emit_value(emitter, operands[!swaps]);
    bool least = instruction->operation == IR_MINIMUM;
    if (is_number(operands[!swaps])) {
        LLVMValueRef keeps = LLVMBuildFCmp(builder, least ? LLVMRealULT : LLVMRealUGT, a, b, "");
        return LLVMBuildSelect(builder, keeps, a, b, "");
    }
    LLVMValueRef wins = LLVMBuildFCmp(builder, least ? LLVMRealOLT : LLVMRealOGT, a, b, "");
    LLVMValueRef extreme = LLVMBuildSelect(builder, wins, a, b, "");
    if (is_number(operands[swaps])) return extreme;
    return LLVMBuildSelect(builder, LLVMBuildFCmp(builder, LLVMRealORD, a, a, ""), extreme, a, "");
}

LLVMValueRef emit_trailing_zeros(const Emitter *emitter, LLVMValueRef word) {
    LLVMTypeRef type = LLVMTypeOf(word);
    LLVMValueRef arguments[] = {word, llvm_integer(type_like(emitter, word, IR_I1), 0)};
    return call_intrinsic(emitter, "llvm.cttz", &type, 1, arguments, COUNT_OF(arguments));
}

static LLVMValueRef emit_extract(const Emitter *emitter, IrType type, LLVMValueRef vector,
                                 LLVMValueRef lane) {
    if (type.scalar != IR_I1) return LLVMBuildExtractElement(emitter->builder, vector, lane, "");
    LLVMValueRef bits = LLVMBuildLShr(emitter->builder, emit_lane_bits(emitter, vector), lane, "");
    return emit_cast(emitter, LLVMTrunc, bits, IR_I1);
}

/* No processor divides vectors of integers. An f64 quotient of 32-bit integers is never rounded up
 * to a whole number, since it lies at least 2 ** -32 of its size below the next. */
static LLVMValueRef emit_quotient(const Emitter *emitter, IrType type, LLVMValueRef a,
                                  LLVMValueRef b) {
    if (type.scalar == IR_I128 && !emitter->vendor) return emit_wide_quotient(emitter, a, b);
    if (type.scalar != IR_I32 || type.lanes == 1 || LLVMIsConstant(b))
        return LLVMBuildUDiv(emitter->builder, a, b, "");
    a = emit_cast(emitter, LLVMUIToFP, a, IR_F64);
    b = emit_cast(emitter, LLVMUIToFP, b, IR_F64);
    return emit_cast(emitter, LLVMFPToUI, LLVMBuildFDiv(emitter->builder, a, b, ""), IR_I32);
}

static bool merges_two(const IrValue *value) {
    const IrInstruction *shuffle = value->kind == IR_RESULT ? value->instruction : NULL;
    return shuffle && shuffle->operation == IR_SHUFFLE &&
           shuffle->operands.items[0] != shuffle->operands.items[1];
}

/* LLVM makes one instruction of a load and the shuffle that repeats it across a register, but not
 * with a cast between them. */
static LLVMValueRef loaded_as_cast(const Emitter *emitter, LLVMValueRef value) {
    LLVMValueRef load = LLVMIsABitCastInst(value) ? LLVMGetOperand(value, 0) : value;
    if (load == value || !LLVMIsALoadInst(load)) return value;
    Bookmark bookmark = take_bookmark(emitter);
    LLVMPositionBuilderBefore(emitter->builder, load);
    value = read_at(emitter, LLVMTypeOf(value), LLVMGetOperand(load, 0));
    return_to_bookmark(emitter, bookmark);
    return value;
}

static bool repeats_source(const IrInstruction *shuffle) {
    uint32_t count = shuffle->results.items[0]->type.lanes,
             period = shuffle->operands.items[0]->type.lanes;
    for (uint32_t i = 0; i < count; i++)
        if (shuffle->lanes[i] != i % period) return false;
    return count > period;
}

/* LLVM searches every network of shuffles for a shorter one, at a quarter of a transposing kernel's
 * compile time, and finds none. A fence ends the search and costs no instruction. */
static LLVMValueRef emit_network_step(const Emitter *emitter, const IrInstruction *shuffle,
                                      LLVMValueRef *operands) {
    const IrValue *result = shuffle->results.items[0];
    LLVMValueRef sources[] = {operands[0], operands[1]};
    if (emitter->target->has_mask_registers && repeats_source(shuffle))
        sources[0] = sources[1] = loaded_as_cast(emitter, operands[0]);
    if (result->type.scalar == IR_F32 && fills_avx512_register(emitter, operands[0]) &&
        merges_two(result) && needs_avx512_permutation(shuffle->lanes, result->type.lanes))
        return emit_avx512_permutation(emitter, operands[0], operands[1], shuffle->lanes);
    /* Where LLVM 22 knows that one of two masks is all false, it may shift the other to shuffle
     * them, and let in lanes from a wider mask that that one is part of. */
    bool joins_masks = result->type.scalar == IR_I1 && operands[0] != operands[1];
    for (size_t i = 0; joins_masks && i < COUNT_OF(sources); i++)
        sources[i] = emit_opaque_mask(emitter, sources[i]);
    bool is_inner = result->type.scalar == IR_F32 && merges_two(result) &&
                    merges_two(shuffle->operands.items[0]) &&
                    merges_two(shuffle->operands.items[1]);
    for (size_t i = 0; is_inner && i < COUNT_OF(sources); i++)
        if (LLVMIsAShuffleVectorInst(sources[i])) sources[i] = emit_opaque(emitter, sources[i]);
    return emit_shuffle(emitter, sources[0], sources[1], shuffle->lanes, result->type.lanes);
}

/* Each row of a ragged tile compares its number with one bound. Comparing in every lane is a single
 * instruction, where moving a flag to a mask register takes five, and LLVM is slow over those. */
static LLVMValueRef emit_spread(const Emitter *emitter, IrType type, LLVMValueRef scalar) {
    IrType words = {IR_I32, type.lanes};
    bool is_row_test =
        emitter->target->has_mask_registers && LLVMIsAICmpInst(scalar) &&
        32 * type.lanes == (uint32_t)emitter->target->vector_bits &&
        LLVMIsAConstantInt(LLVMGetOperand(scalar, 0)) &&
        LLVMTypeOf(LLVMGetOperand(scalar, 0)) == emit_type(emitter, (IrType){IR_I32, 1});
    if (!is_row_test) return emit_splat(emitter, type, scalar);
    LLVMValueRef row = emit_splat(emitter, words, LLVMGetOperand(scalar, 0));
    LLVMValueRef bound = emit_splat(emitter, words, LLVMGetOperand(scalar, 1));
    return LLVMBuildICmp(emitter->builder, LLVMGetICmpPredicate(scalar), row, bound, "");
}

/* LLVM works through a constant's lanes one by one in each block that uses it, and then reads it
 * from memory. So the lanes' numbers that a ragged tile's mask compares begin there. */
static LLVMValueRef compared_lanes(const Emitter *emitter, const IrValue *value,
                                   LLVMValueRef made) {
    if (value->kind != IR_CONSTANT || !value->table || value->type.scalar != IR_I32 ||
        !fills_avx512_register(emitter, made))
        return made;
    return read_constant(emitter, made);
}

/* LLVM would move a comparison back into each loop that uses it, if it saw what the mask is. */
static LLVMValueRef emit_comparison(const Emitter *emitter, const IrInstruction *instruction,
                                    const LLVMValueRef *operands) {
    LLVMValueRef mask = LLVMBuildICmp(
        emitter->builder, TRANSLATIONS[instruction->operation].code,
        compared_lanes(emitter, instruction->operands.items[0], operands[0]), operands[1], "");
    bool stays = instruction->is_hoisted && instruction->results.items[0]->type.lanes > 1;
    return stays ? emit_opaque_mask(emitter, mask) : mask;
}

static LLVMValueRef emit_special(Emitter *emitter, const IrInstruction *instruction,
                                 LLVMValueRef *operands) {
    LLVMBuilderRef builder = emitter->builder;
    IrType type = instruction->results.items[0]->type;
    switch (instruction->operation) {
    case IR_NEGATE: return LLVMBuildFNeg(builder, operands[0], "");
    case IR_MINIMUM:
    case IR_MAXIMUM: return emit_extreme(emitter, instruction);
    case IR_SCALE: return emit_scale(emitter, type, operands[0], operands[1]);
    case IR_DOT: return emit_dot(emitter, type, operands);
    case IR_IS_SUBNORMAL: return emit_is_subnormal(emitter, operands[0]);
    case IR_NORMAL_TO_BF16: return emit_normal_to_bf16(emitter, operands[0]);
    case IR_SELECT:
        return LLVMBuildSelect(builder, operands[0],
                               emit_mergeable(emitter, instruction->operands.items[1]),
                               emit_mergeable(emitter, instruction->operands.items[2]), "");
    case IR_QUOTIENT: return emit_quotient(emitter, type, operands[0], operands[1]);
    case IR_SPLAT: return emit_spread(emitter, type, operands[0]);
    case IR_SHUFFLE: return emit_network_step(emitter, instruction, operands);
    case IR_EXTRACT: return emit_extract(emitter, type, operands[0], operands[1]);
    case IR_INSERT:
        return LLVMBuildInsertElement(builder, operands[0], operands[2], operands[1], "");
    case IR_LANE_BITS: return emit_lane_bits(emitter, operands[0]);
    case IR_TRAILING_ZEROS: return emit_trailing_zeros(emitter, operands[0]);
    default:
        fail_internal(emitter->context, "a kernel holds '%s'",
                      IR_OPERATIONS[instruction->operation].text);
    }
}

/* Where there are registers to keep them, a polynomial's constants are made once, in the prologue.
 * LLVM builds and examines a constant that it can see lane by lane, at every use. */
static LLVMValueRef emit_coefficient(Emitter *emitter, const IrValue *operand) {
    if (operand->kind != IR_CONSTANT || operand->type.lanes == 1 ||
        !emitter->target->has_many_registers)
        return emit_value(emitter, operand);
    LLVMValueRef value = map_get(&emitter->coefficients, (uintptr_t)operand);
    if (value) return value;
    LLVMBasicBlockRef current = move_to_prologue(emitter);
    value = LLVMBuildFreeze(emitter->builder, emit_value(emitter, operand), "");
    LLVMPositionBuilderAtEnd(emitter->builder, current);
    map_set(emitter->context, &emitter->coefficients, (uintptr_t)operand, value);
    return value;
}

LLVMValueRef emit_computation(Emitter *emitter, const IrInstruction *instruction) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef operands[3] = {0};
    unsigned count = (unsigned)instruction->operands.count;
    for (unsigned i = 0; i < count; i++)
        operands[i] = instruction->operation == IR_FMA
                          ? emit_coefficient(emitter, instruction->operands.items[i])
                          : emit_operand(emitter, instruction, i);
    LLVMTypeRef type = emit_type(emitter, instruction->results.items[0]->type);
    Translation translation = TRANSLATIONS[instruction->operation];
    if (is_pair(instruction->results.items[0]->type) ||
        is_pair(instruction->operands.items[0]->type))
        return emit_on_pairs(emitter, instruction, translation.code, operands);
    switch (translation.form) {
    case FORM_BINARY:
        return LLVMBuildBinOp(builder, translation.code, operands[0], operands[1], "");
    case FORM_CAST: return LLVMBuildCast(builder, translation.code, operands[0], type, "");
    case FORM_INTEGER_TEST: return emit_comparison(emitter, instruction, operands);
    case FORM_FLOAT_TEST:
        return LLVMBuildFCmp(builder, translation.code, operands[0], operands[1], "");
    case FORM_INTRINSIC:
        return call_intrinsic(emitter, translation.intrinsic, &type, 1, operands, count);
    default: return emit_special(emitter, instruction, operands);
    }
}
