/* Operations that need a processor's own intrinsic, or that no processor has. */
#include "codegen/emitter.h"

#include <string.h>

void emit_fence(const Emitter *emitter) {
    /* AArch64 orders its streaming stores as it does the rest, and the runtime sees to those. */
    if (emitter->target->architecture == ARCHITECTURE_X86_64)
        call_intrinsic(emitter, "llvm.x86.sse.sfence", NULL, 0, NULL, 0);
}

/* ---- Masks ---- */

/* LLVM 22's EVEX compression can delete the instruction that sets a mask register which is moved to
 * an integer register and then used again. An empty statement on the way hides the pattern. */
static LLVMValueRef hide_origin(const Emitter *emitter, LLVMValueRef mask) {
    static const char CONSTRAINTS[] = "=k,0";
    LLVMTypeRef type = LLVMTypeOf(mask), signature = LLVMFunctionType(type, &type, 1, false);
    LLVMValueRef statement = LLVMGetInlineAsm(signature, "", 0, CONSTRAINTS, sizeof CONSTRAINTS - 1,
                                              false, false, LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(emitter->builder, signature, statement, &mask, 1, "");
}

static LLVMValueRef pad_mask(const Emitter *emitter, LLVMValueRef mask, uint32_t count) {
    uint32_t lanes[PIECE_LANE_LIMIT], size = LLVMGetVectorSize(LLVMTypeOf(mask));
    if (size >= count) return mask;
    for (uint32_t i = 0; i < count; i++) lanes[i] = i < size ? i : size;
    return emit_shuffle(emitter, mask, LLVMConstNull(LLVMTypeOf(mask)), lanes, count);
}

enum { MASK_REGISTER_LANES = 8 };

/* LLVM 22 folds a narrowing of integers into a masked store, and if it then finds the mask to keep
 * one lane, it stores that lane at its old width, over its neighbours. So it may not see the mask.
 */
LLVMValueRef emit_store_mask(const Emitter *emitter, LLVMValueRef mask, IrScalar stored) {
    bool may_be_narrowed = stored != IR_I64 && stored != IR_F64 && stored != IR_F32;
    if (!emitter->target->has_mask_registers || !may_be_narrowed) return mask;
    uint32_t lanes[PIECE_LANE_LIMIT], size = LLVMGetVectorSize(LLVMTypeOf(mask));
    mask = hide_origin(emitter, pad_mask(emitter, mask, MASK_REGISTER_LANES));
    for (uint32_t i = 0; i < size; i++) lanes[i] = i;
    return size < MASK_REGISTER_LANES ? emit_shuffle(emitter, mask, mask, lanes, size) : mask;
}

/* With no mask registers, LLVM 22 may read a whole register's worth of memory for a load whose mask
 * it finds, late, to be all false. So it may not see into the mask. */
LLVMValueRef emit_load_mask(const Emitter *emitter, LLVMValueRef mask, IrScalar loaded) {
    if (emitter->target->has_mask_registers || LLVMIsConstant(mask)) return mask;
    bool is_wide = scalar_bits(loaded) == 64;
    IrScalar word = is_wide ? IR_I64 : IR_I32;
    LLVMValueRef signs = emit_cast(emitter, LLVMBitCast, emit_cast(emitter, LLVMSExt, mask, word),
                                   is_wide ? IR_F64 : IR_F32);
    signs = emit_cast(emitter, LLVMBitCast, emit_opaque(emitter, signs), word);
    return LLVMBuildICmp(emitter->builder, LLVMIntSLT, signs, LLVMConstNull(LLVMTypeOf(signs)), "");
}

LLVMValueRef emit_opaque_mask(const Emitter *emitter, LLVMValueRef mask) {
    bool can_hide = emitter->target->has_mask_registers &&
                    LLVMGetVectorSize(LLVMTypeOf(mask)) >= MASK_REGISTER_LANES;
    return can_hide ? hide_origin(emitter, mask) : mask;
}

LLVMValueRef emit_lane_bits(const Emitter *emitter, LLVMValueRef mask) {
    if (emitter->target->has_mask_registers)
        mask = hide_origin(emitter, pad_mask(emitter, mask, MASK_REGISTER_LANES));
    LLVMTypeRef packed = LLVMIntTypeInContext(emitter->llvm, LLVMGetVectorSize(LLVMTypeOf(mask)));
    return LLVMBuildZExtOrBitCast(emitter->builder,
                                  LLVMBuildBitCast(emitter->builder, mask, packed, ""),
                                  LLVMInt64TypeInContext(emitter->llvm), "");
}

/* ---- Scaling, on AVX-512 ---- */

static LLVMValueRef scale_register(const Emitter *emitter, IrType type, LLVMValueRef a,
                                   LLVMValueRef b) {
    enum { CURRENT_ROUNDING = 4 };
    LLVMValueRef arguments[] = {
        a, b, LLVMConstNull(LLVMTypeOf(a)),
        LLVMConstAllOnes(LLVMIntTypeInContext(emitter->llvm, type.lanes)),
        llvm_integer(emit_type(emitter, (IrType){IR_I32, 1}), CURRENT_ROUNDING)};
    const char *name = type.scalar == IR_F32 ? "llvm.x86.avx512.mask.scalef.ps.512"
                                             : "llvm.x86.avx512.mask.scalef.pd.512";
    return call_intrinsic(emitter, name, NULL, 0, arguments, COUNT_OF(arguments));
}

/* `count` lanes from `first` on, of a and then b, going round where there are too few. */
static LLVMValueRef take_lanes(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b,
                               uint32_t first, uint32_t count) {
    uint32_t lanes[PIECE_LANE_LIMIT];
    for (uint32_t i = 0; i < count; i++)
        lanes[i] = (first + i) % (2 * LLVMGetVectorSize(LLVMTypeOf(a)));
    return emit_shuffle(emitter, a, b, lanes, count);
}

static LLVMValueRef scale_part(const Emitter *emitter, IrType whole, LLVMValueRef a, LLVMValueRef b,
                               uint32_t first) {
    return scale_register(emitter, whole, take_lanes(emitter, a, a, first, whole.lanes),
                          take_lanes(emitter, b, b, first, whole.lanes));
}

LLVMValueRef emit_scale(const Emitter *emitter, IrType type, LLVMValueRef a, LLVMValueRef b) {
    IrType whole = {type.scalar,
                    (uint32_t)(emitter->target->vector_bits / scalar_bits(type.scalar))};
    if (type.lanes == whole.lanes) return scale_register(emitter, whole, a, b);
    if (type.lanes == 1) {
        LLVMValueRef scaled = scale_register(emitter, whole, emit_splat(emitter, whole, a),
                                             emit_splat(emitter, whole, b));
        return LLVMBuildExtractElement(emitter->builder, scaled, llvm_word(emitter, 0), "");
    }
    /* A piece of f64 may be two registers. */
    LLVMValueRef low = scale_part(emitter, whole, a, b, 0);
    LLVMValueRef high =
        type.lanes > whole.lanes ? scale_part(emitter, whole, a, b, whole.lanes) : low;
    return take_lanes(emitter, low, high, 0, type.lanes);
}

/* ---- Dot products ---- */

static LLVMValueRef dot_register(const Emitter *emitter, IrType type,
                                 const LLVMValueRef *operands) {
    const char *name = string_format(
        emitter->context, "llvm.x86.%s.%u",
        type.scalar == IR_F32 ? "avx512bf16.dpbf16ps" : "avx512.vpdpbusd", 32 * type.lanes);
    LLVMValueRef callee =
        LLVMGetIntrinsicDeclaration(emitter->module, intrinsic_named(emitter, name), NULL, 0);
    /* Versions of LLVM differ in the elements that they declare for the words. */
    LLVMValueRef arguments[3];
    for (unsigned i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = LLVMBuildBitCast(emitter->builder, operands[i],
                                        LLVMTypeOf(LLVMGetParam(callee, i)), "");
    return call_intrinsic(emitter, name, NULL, 0, arguments, COUNT_OF(arguments));
}

LLVMValueRef emit_dot(const Emitter *emitter, IrType type, const LLVMValueRef *operands) {
    enum { LEAST_LANES = 4 };
    if (type.lanes >= LEAST_LANES) return dot_register(emitter, type, operands);
    LLVMValueRef wide[3];
    for (size_t i = 0; i < COUNT_OF(wide); i++)
        wide[i] =
            type.lanes == 1
                ? emit_splat(emitter, (IrType){i ? IR_I32 : type.scalar, LEAST_LANES}, operands[i])
                : take_lanes(emitter, operands[i], operands[i], 0, LEAST_LANES);
    LLVMValueRef sums = dot_register(emitter, (IrType){type.scalar, LEAST_LANES}, wide);
    return type.lanes == 1
               ? LLVMBuildExtractElement(emitter->builder, sums, llvm_word(emitter, 0), "")
               : take_lanes(emitter, sums, sums, 0, type.lanes);
}

/* ---- bf16, on AVX-512 ----
 * The processor's own conversion flushes subnormals. A bf16 is the odd word of an f32, so one
 * permutation of words does the work of a shift and a change of width. */

enum { REGISTER_FLOATS = 16, REGISTER_WORDS = 32 };

bool fills_avx512_register(const Emitter *emitter, LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return target_has_avx512(emitter->target) && LLVMGetTypeKind(type) == LLVMVectorTypeKind &&
           LLVMGetVectorSize(type) == REGISTER_FLOATS;
}

LLVMValueRef emit_avx512_from_bf16(const Emitter *emitter, LLVMValueRef value) {
    uint32_t lanes[REGISTER_WORDS];
    for (uint32_t i = 0; i < REGISTER_WORDS; i++) lanes[i] = i % 2 ? i / 2 : REGISTER_FLOATS;
    LLVMValueRef words =
        emit_shuffle(emitter, value, LLVMConstNull(LLVMTypeOf(value)), lanes, REGISTER_WORDS);
    return LLVMBuildBitCast(emitter->builder, words, type_like(emitter, value, IR_F32), "");
}

/* `rounded`, except that where `value` is NaN it is that NaN, made quiet. */
static LLVMValueRef restore_nans(const Emitter *emitter, LLVMValueRef rounded, LLVMValueRef value) {
    enum { QUIET_BOTH_KINDS = 0x22, CURRENT_ROUNDING = 4 };
    LLVMTypeRef flag = emit_type(emitter, (IrType){IR_I32, 1});
    LLVMValueRef arguments[] = {
        rounded,
        value,
        llvm_integer(type_like(emitter, value, IR_I32), QUIET_BOTH_KINDS),
        llvm_integer(flag, 0),
        LLVMConstAllOnes(LLVMIntTypeInContext(emitter->llvm, REGISTER_FLOATS)),
        llvm_integer(flag, CURRENT_ROUNDING)};
    return call_intrinsic(emitter, "llvm.x86.avx512.mask.fixupimm.ps.512", NULL, 0, arguments,
                          COUNT_OF(arguments));
}

LLVMValueRef emit_avx512_to_bf16(const Emitter *emitter, LLVMValueRef value) {
    enum { LAST_PLACE = 1 << 16, HALF = LAST_PLACE / 2 };
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef bits = emit_cast(emitter, LLVMBitCast, value, IR_I32);
    LLVMValueRef is_odd =
        LLVMBuildICmp(builder, LLVMIntNE, with_constant(emitter, LLVMAnd, bits, LAST_PLACE),
                      LLVMConstNull(LLVMTypeOf(bits)), "");
    bits = LLVMBuildSelect(builder, is_odd, with_constant(emitter, LLVMAdd, bits, HALF),
                           with_constant(emitter, LLVMAdd, bits, HALF - 1), "");
    LLVMValueRef words = LLVMBuildBitCast(
        builder, restore_nans(emitter, emit_cast(emitter, LLVMBitCast, bits, IR_F32), value),
        emit_type(emitter, (IrType){IR_I16, REGISTER_WORDS}), "");
    uint32_t lanes[REGISTER_FLOATS];
    for (uint32_t i = 0; i < REGISTER_FLOATS; i++) lanes[i] = 2 * i + 1;
    return emit_shuffle(emitter, words, words, lanes, REGISTER_FLOATS);
}

LLVMValueRef emit_is_subnormal(const Emitter *emitter, LLVMValueRef value) {
    enum { SUBNORMAL_CLASS = 0x20 };
    LLVMValueRef arguments[] = {
        value, llvm_integer(emit_type(emitter, (IrType){IR_I32, 1}), SUBNORMAL_CLASS)};
    return call_intrinsic(emitter, "llvm.x86.avx512.fpclass.ps.512", NULL, 0, arguments,
                          COUNT_OF(arguments));
}

LLVMValueRef emit_normal_to_bf16(const Emitter *emitter, LLVMValueRef pair) {
    LLVMValueRef high_then_low[] = {
        take_lanes(emitter, pair, pair, REGISTER_FLOATS, REGISTER_FLOATS),
        take_lanes(emitter, pair, pair, 0, REGISTER_FLOATS)};
    LLVMValueRef rounded = call_intrinsic(emitter, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", NULL, 0,
                                          high_then_low, COUNT_OF(high_then_low));
    return emit_cast(emitter, LLVMBitCast, rounded, IR_I16);
}

/* ---- Transposes, on AVX-512 ---- */

/* Such a step takes turns between its sources, one lane or four at a time. */
bool needs_avx512_permutation(const uint32_t *lanes, uint32_t count) {
    if (count != REGISTER_FLOATS) return false;
    uint32_t turn = lanes[1] < count ? 4 : 1;
    for (uint32_t i = 0; i < count; i++)
        if (lanes[i] != (i & turn ? count : 0) + (i & ~turn) + lanes[0]) return false;
    return true;
}

/* LLVM would come to the same instruction, after trying every other. */
LLVMValueRef emit_avx512_permutation(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b,
                                     const uint32_t *lanes) {
    LLVMValueRef arguments[] = {
        a, read_constant(emitter, llvm_lanes(emitter, lanes, REGISTER_FLOATS)), b};
    return call_intrinsic(emitter, "llvm.x86.avx512.vpermi2var.ps.512", NULL, 0, arguments,
                          COUNT_OF(arguments));
}

/* ---- Division of 128 bits ---- */

static const char QUOTIENT_NAME[] = "wide_quotient";

/* One bit a turn: the dividend is shifted out into the remainder, and the quotient in behind it.
 * The divisor is at most 2 ** 127, so the remainder never overflows. */
static void emit_long_division(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMTypeRef type = LLVMTypeOf(a);
    LLVMValueRef one = llvm_integer(type, 1), zero = llvm_integer(type, 0);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), body = new_basic_block(emitter),
                      after = new_basic_block(emitter);
    LLVMBuildBr(builder, body);
    continue_at(emitter, body);
    LLVMValueRef marker = add_phi(LLVMBuildPhi(builder, type, ""), one, before);
    LLVMValueRef bits = add_phi(LLVMBuildPhi(builder, type, ""), a, before);
    LLVMValueRef remainder = add_phi(LLVMBuildPhi(builder, type, ""), zero, before);
    LLVMValueRef top = LLVMBuildLShr(builder, bits, llvm_integer(type, 127), "");
    LLVMValueRef grown = LLVMBuildOr(builder, LLVMBuildShl(builder, remainder, one, ""), top, "");
    LLVMValueRef goes = LLVMBuildICmp(builder, LLVMIntUGE, grown, b, "");
    LLVMValueRef quotient = LLVMBuildOr(builder, LLVMBuildShl(builder, bits, one, ""),
                                        LLVMBuildZExt(builder, goes, type, ""), "");
    LLVMValueRef next_marker = LLVMBuildShl(builder, marker, one, "");
    add_phi(remainder,
            LLVMBuildSub(builder, grown, LLVMBuildSelect(builder, goes, b, zero, ""), ""), body);
    add_phi(bits, quotient, body);
    add_phi(marker, next_marker, body);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntNE, next_marker, zero, ""), body, after);
    continue_at(emitter, after);
    LLVMBuildRet(builder, quotient);
}

/* Ranges are often wider than values, so the operands usually fit a word after all. */
static void emit_quotient_body(const Emitter *emitter) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef a = LLVMGetParam(emitter->function, 0), b = LLVMGetParam(emitter->function, 1);
    LLVMTypeRef type = LLVMTypeOf(a), word = emit_type(emitter, (IrType){IR_I64, 1});
    LLVMPositionBuilderAtEnd(builder, new_basic_block(emitter));
    LLVMBasicBlockRef quick = new_basic_block(emitter), slow = new_basic_block(emitter);
    LLVMValueRef fit = LLVMBuildICmp(builder, LLVMIntULE, LLVMBuildOr(builder, a, b, ""),
                                     llvm_integer(type, UINT64_MAX), "");
    LLVMBuildCondBr(builder, fit, quick, slow);
    continue_at(emitter, quick);
    LLVMValueRef quotient = LLVMBuildUDiv(builder, LLVMBuildTrunc(builder, a, word, ""),
                                          LLVMBuildTrunc(builder, b, word, ""), "");
    LLVMBuildRet(builder, LLVMBuildZExt(builder, quotient, type, ""));
    continue_at(emitter, slow);
    emit_long_division(emitter, a, b);
}

/* The module's own, since an object may not call the C compiler's. */
static LLVMValueRef quotient_function(const Emitter *emitter) {
    Emitter inner = *emitter;
    inner.function = LLVMGetNamedFunction(emitter->module, QUOTIENT_NAME);
    if (inner.function) return inner.function;
    LLVMTypeRef type = emit_type(emitter, (IrType){IR_I128, 1}), parameters[] = {type, type};
    inner.function =
        LLVMAddFunction(emitter->module, QUOTIENT_NAME,
                        LLVMFunctionType(type, parameters, COUNT_OF(parameters), false));
    LLVMSetLinkage(inner.function, LLVMPrivateLinkage);
    set_attribute(emitter, inner.function, "nounwind", NULL);
    Bookmark bookmark = take_bookmark(emitter);
    LLVMSetCurrentDebugLocation2(emitter->builder, NULL); /* it is the kernel's own */
    emit_quotient_body(&inner);
    return_to_bookmark(emitter, bookmark);
    return inner.function;
}

LLVMValueRef emit_wide_quotient(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b) {
    LLVMValueRef function = quotient_function(emitter), arguments[] = {a, b};
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, arguments,
                          COUNT_OF(arguments), "");
}
