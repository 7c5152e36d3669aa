/* Types, constants, and the parts of LLVM's interface that take more than one call. */
#include "codegen/emitter.h"

#include <string.h>

static LLVMTypeRef scalar_type(const Emitter *emitter, IrScalar scalar) {
    switch (scalar) {
    case IR_F32: return LLVMFloatTypeInContext(emitter->llvm);
    case IR_F64: return LLVMDoubleTypeInContext(emitter->llvm);
    case IR_POINTER: return LLVMPointerTypeInContext(emitter->llvm, 0);
    default: return LLVMIntTypeInContext(emitter->llvm, (unsigned)scalar_bits(scalar));
    }
}

LLVMTypeRef emit_type(const Emitter *emitter, IrType type) {
    if (is_pair(type)) {
        LLVMTypeRef words = emit_type(emitter, (IrType){IR_I64, type.lanes}),
                    both[] = {words, words};
        return LLVMStructTypeInContext(emitter->llvm, both, COUNT_OF(both), false);
    }
    LLVMTypeRef scalar = scalar_type(emitter, type.scalar);
    return type.lanes == 1 ? scalar : LLVMVectorType(scalar, type.lanes);
}

static uint32_t lanes_of(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetVectorSize(type) : 1;
}

LLVMTypeRef type_like(const Emitter *emitter, LLVMValueRef value, IrScalar scalar) {
    return emit_type(emitter, (IrType){scalar, lanes_of(LLVMTypeOf(value))});
}

/* ---- Constants ---- */

static LLVMTypeRef element_of(LLVMTypeRef type) {
    return lanes_of(type) == 1 ? type : LLVMGetElementType(type);
}

static LLVMValueRef in_every_lane(LLVMTypeRef type, LLVMValueRef scalar) {
    LLVMValueRef lanes[PIECE_LANE_LIMIT];
    uint32_t count = lanes_of(type);
    for (uint32_t i = 0; i < count; i++) lanes[i] = scalar;
    return count == 1 ? scalar : LLVMConstVector(lanes, count);
}

LLVMValueRef llvm_integer(LLVMTypeRef type, Wide value) {
    uint64_t words[] = {(uint64_t)value, (uint64_t)(value >> 64)};
    return in_every_lane(type, LLVMConstIntOfArbitraryPrecision(element_of(type), 2, words));
}

LLVMValueRef llvm_real(LLVMTypeRef type, double value) {
    return in_every_lane(type, LLVMConstReal(element_of(type), value));
}

LLVMValueRef llvm_word(const Emitter *emitter, uint64_t value) {
    return LLVMConstInt(scalar_type(emitter, IR_I64), value, false);
}

/* Lanes of the constant's, shifted right. */
static LLVMValueRef integer_lanes(LLVMTypeRef type, const IrValue *constant, int shift) {
    if (!constant->table) return llvm_integer(type, constant->integer >> shift);
    LLVMValueRef lanes[PIECE_LANE_LIMIT];
    for (uint32_t i = 0; i < constant->type.lanes; i++)
        lanes[i] = llvm_integer(element_of(type), (Wide)constant->table[i] >> shift);
    return LLVMConstVector(lanes, constant->type.lanes);
}

static LLVMValueRef emit_constant(const Emitter *emitter, const IrValue *constant) {
    IrScalar scalar = constant->type.scalar;
    LLVMTypeRef type = emit_type(emitter, constant->type);
    if (scalar == IR_F32 || scalar == IR_F64) return llvm_real(type, constant->real);
    if (ir_is_float(scalar))
        return llvm_integer(type, dtype_encode(ir_float_dtype(scalar), constant->real));
    if (!is_pair(constant->type)) return integer_lanes(type, constant, 0);
    LLVMTypeRef words = LLVMStructGetTypeAtIndex(type, 0);
    LLVMValueRef both[] = {integer_lanes(words, constant, 0), integer_lanes(words, constant, 64)};
    return LLVMConstStructInContext(emitter->llvm, both, COUNT_OF(both), false);
}

LLVMValueRef emit_value(const Emitter *emitter, const IrValue *value) {
    return value->kind == IR_CONSTANT ? emit_constant(emitter, value) : emitter->values[value->id];
}

LLVMValueRef emit_mergeable(const Emitter *emitter, const IrValue *value) {
    LLVMValueRef made = emit_value(emitter, value);
    if (value->type.scalar != IR_POINTER) return made;
    return LLVMBuildPointerCast(emitter->builder, made, emit_type(emitter, value->type), "");
}

LLVMValueRef emit_operand(const Emitter *emitter, const IrInstruction *instruction, size_t index) {
    return emit_value(emitter, instruction->operands.items[index]);
}

/* ---- Instructions ---- */

LLVMValueRef emit_cast(const Emitter *emitter, LLVMOpcode opcode, LLVMValueRef value, IrScalar to) {
    return LLVMBuildCast(emitter->builder, opcode, value, type_like(emitter, value, to), "");
}

LLVMValueRef with_constant(const Emitter *emitter, LLVMOpcode opcode, LLVMValueRef value,
                           Wide constant) {
    return LLVMBuildBinOp(emitter->builder, opcode, value,
                          llvm_integer(LLVMTypeOf(value), constant), "");
}

void fail_for_llvm(Context *context, const char *kind, const char *name) {
    fail_at(context, MUNTIN_COMPILE_ERROR, (Span){0},
            "build Muntin with LLVM 22, or install its wheel, which brings its own",
            "Muntin was built with LLVM %d, which is too old for the %s '%s'", LLVM_VERSION_MAJOR,
            kind, name);
}

unsigned intrinsic_named(const Emitter *emitter, const char *name) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    if (!id) fail_for_llvm(emitter->context, "instruction", name);
    return id;
}

LLVMValueRef call_intrinsic(const Emitter *emitter, const char *name, LLVMTypeRef *overloads,
                            size_t overload_count, LLVMValueRef *arguments, unsigned count) {
    unsigned id = intrinsic_named(emitter, name);
    LLVMValueRef callee =
        LLVMGetIntrinsicDeclaration(emitter->module, id, overloads, overload_count);
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee, arguments,
                          count, "");
}

LLVMValueRef llvm_lanes(const Emitter *emitter, const uint32_t *lanes, uint32_t count) {
    LLVMValueRef picks[PIECE_LANE_LIMIT];
    for (uint32_t i = 0; i < count; i++)
        picks[i] = LLVMConstInt(scalar_type(emitter, IR_I32), lanes[i], false);
    return LLVMConstVector(picks, count);
}

LLVMValueRef emit_shuffle(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b,
                          const uint32_t *lanes, uint32_t count) {
    return LLVMBuildShuffleVector(emitter->builder, a, b, llvm_lanes(emitter, lanes, count), "");
}

LLVMValueRef emit_splat(const Emitter *emitter, IrType type, LLVMValueRef scalar) {
    static const uint32_t FIRST[PIECE_LANE_LIMIT] = {0};
    LLVMValueRef nothing = LLVMGetPoison(emit_type(emitter, type));
    LLVMValueRef one =
        LLVMBuildInsertElement(emitter->builder, nothing, scalar, llvm_word(emitter, 0), "");
    return emit_shuffle(emitter, one, nothing, FIRST, type.lanes);
}

LLVMValueRef byte_offset(const Emitter *emitter, LLVMValueRef pointer, size_t bytes) {
    LLVMValueRef offset = llvm_word(emitter, bytes);
    if (!bytes) return pointer;
    return LLVMBuildGEP2(emitter->builder, scalar_type(emitter, IR_I8), pointer, &offset, 1, "");
}

static LLVMValueRef global_holding(const Emitter *emitter, LLVMValueRef constant) {
    LLVMValueRef global = map_get(emitter->globals, (uintptr_t)constant);
    if (global) return global;
    global = LLVMAddGlobal(emitter->module, LLVMTypeOf(constant), "lanes");
    map_set(emitter->context, emitter->globals, (uintptr_t)constant, global);
    LLVMSetInitializer(global, constant);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, (unsigned)emitter->target->vector_bits / 8);
    return global;
}

LLVMValueRef read_constant(const Emitter *emitter, LLVMValueRef constant) {
    return LLVMBuildLoad2(emitter->builder, LLVMTypeOf(constant), global_holding(emitter, constant),
                          "");
}

LLVMValueRef emit_opaque(const Emitter *emitter, LLVMValueRef floats) {
    LLVMTypeRef type = LLVMTypeOf(floats);
    return call_intrinsic(emitter, "llvm.arithmetic.fence", &type, 1, &floats, 1);
}

LLVMBasicBlockRef move_to_prologue(const Emitter *emitter) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(emitter->function);
    LLVMPositionBuilder(emitter->builder, entry, LLVMGetFirstInstruction(entry));
    return current;
}

/* In the prologue, which makes it part of the frame. */
LLVMValueRef stack_space(const Emitter *emitter, size_t bytes, unsigned alignment) {
    LLVMBasicBlockRef current = move_to_prologue(emitter);
    LLVMValueRef space =
        LLVMBuildAlloca(emitter->builder, LLVMArrayType2(scalar_type(emitter, IR_I8), bytes), "");
    LLVMSetAlignment(space, alignment);
    LLVMPositionBuilderAtEnd(emitter->builder, current);
    return space;
}

LLVMBasicBlockRef new_basic_block(const Emitter *emitter) {
    return LLVMAppendBasicBlockInContext(emitter->llvm, emitter->function, "");
}

/* Blocks lie in the order in which they are written, for the reader of the module. */
void continue_at(const Emitter *emitter, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(emitter->builder));
    LLVMPositionBuilderAtEnd(emitter->builder, block);
}

LLVMValueRef add_phi(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef from) {
    LLVMAddIncoming(phi, &value, &from, 1);
    return phi;
}

void set_attribute(const Emitter *emitter, LLVMValueRef function, const char *name,
                   const char *value) {
    unsigned length = (unsigned)strlen(name);
    LLVMAttributeRef attribute =
        value
            ? LLVMCreateStringAttribute(emitter->llvm, name, length, value, (unsigned)strlen(value))
            : LLVMCreateEnumAttribute(emitter->llvm, LLVMGetEnumAttributeKindForName(name, length),
                                      0);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute);
}

void set_metadata(const Emitter *emitter, LLVMValueRef instruction, const char *kind,
                  LLVMMetadataRef *items, size_t count) {
    LLVMMetadataRef node = LLVMMDNodeInContext2(emitter->llvm, items, count);
    LLVMSetMetadata(instruction,
                    LLVMGetMDKindIDInContext(emitter->llvm, kind, (unsigned)strlen(kind)),
                    LLVMMetadataAsValue(emitter->llvm, node));
}
