/* Hopper's instructions, as inline PTX: LLVM has no intrinsic for wgmma, and those for the others
 * differ from one version to the next. */
#include "codegen/device.h"

#include "lower/builder.h"
#include "target/hopper.h"
#include <string.h>

static const IrType HALF_WORD = {IR_I32, 1}, SINGLE = {IR_F32, 1};

static unsigned attribute_kind(const char *name) {
    return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

/* One statement of inline assembly. Its results are numbered before its arguments. */
typedef struct Assembly {
    const Emitter *emitter;
    Text code, constraints;
    LIST(LLVMTypeRef) results;
    LIST(LLVMTypeRef) types;
    LIST(LLVMValueRef) arguments;
} Assembly;

static Assembly assembly_new(const Emitter *emitter) {
    return (Assembly){emitter, {.context = emitter->context}, {.context = emitter->context}};
}

static void add_result(Assembly *assembly, const char *constraint, IrType type) {
    text_format(&assembly->constraints, "=%s,", constraint);
    APPEND(assembly->emitter->context, assembly->results, emit_type(assembly->emitter, type));
}

/* Gives how the code refers to it. */
static const char *add_argument(Assembly *assembly, const char *constraint, LLVMValueRef value) {
    Context *context = assembly->emitter->context;
    text_format(&assembly->constraints, "%s,", constraint);
    APPEND(context, assembly->types, LLVMTypeOf(value));
    APPEND(context, assembly->arguments, value);
    return string_format(context, "$%zu", assembly->results.count + assembly->arguments.count - 1);
}

static const char *add_operand(Assembly *assembly, const char *constraint,
                               const IrInstruction *instruction, size_t index) {
    return add_argument(assembly, constraint, emit_operand(assembly->emitter, instruction, index));
}

/* No access to memory moves across it, and it is not copied into the arms of a branch, where a
 * warp's threads would come to different copies. */
static LLVMValueRef assemble(Assembly *assembly) {
    const Emitter *emitter = assembly->emitter;
    unsigned results = (unsigned)assembly->results.count, count = (unsigned)assembly->types.count;
    LLVMTypeRef result =
        results > 1
            ? LLVMStructTypeInContext(emitter->llvm, assembly->results.items, results, false)
        : results ? assembly->results.items[0]
                  : LLVMVoidTypeInContext(emitter->llvm);
    LLVMTypeRef type = LLVMFunctionType(result, assembly->types.items, count, false);
    text_append(&assembly->constraints, "~{memory}");
    LLVMValueRef callee = LLVMGetInlineAsm(
        type, assembly->code.bytes, assembly->code.length, assembly->constraints.bytes,
        assembly->constraints.length, true, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call =
        LLVMBuildCall2(emitter->builder, type, callee, assembly->arguments.items, count, "");
    LLVMAddCallSiteAttribute(
        call, LLVMAttributeFunctionIndex,
        LLVMCreateEnumAttribute(emitter->llvm, attribute_kind("convergent"), 0));
    return call;
}

/* ---- TMA ---- */

void add_tensor_map_attributes(const Emitter *emitter, LLVMValueRef function, unsigned parameter) {
    LLVMTypeRef bytes = LLVMArrayType2(emit_type(emitter, (IrType){IR_I8, 1}), TENSOR_MAP_BYTES);
    LLVMAddAttributeAtIndex(function, parameter + 1,
                            LLVMCreateTypeAttribute(emitter->llvm, attribute_kind("byval"), bytes));
    LLVMAddAttributeAtIndex(
        function, parameter + 1,
        LLVMCreateEnumAttribute(emitter->llvm, attribute_kind("align"), TENSOR_MAP_ALIGNMENT));
}

/* The map is read where the launch put it. LLVM would copy a parameter whose address it saw taken,
 * so the code names it. */
static void write_copy(Assembly *assembly, const IrInstruction *copy, bool stores) {
    const Emitter *emitter = assembly->emitter;
    const LowKernel *kernel = emitter->kernel;
    size_t rank = copy->operands.count - LOW_TMA_COORDINATES;
    Text place = {.context = emitter->context};
    for (size_t i = 0; i < rank; i++)
        text_format(&place, "%s%s", i ? ", " : "[map, {",
                    add_operand(assembly, "r", copy, LOW_TMA_COORDINATES + i));
    text_append(&place, "}]");
    text_format(&assembly->code,
                "{ .reg .b64 map;\n\tmov.b64 map, %s_param_%u;\n\tcvta.param.u64 map, map;\n\t"
                "cp.async.bulk.tensor.%zud.",
                kernel->symbol,
                LLVMCountParams(emitter->function) - kernel->map_count + copy->index, rank);
    const char *tile = add_operand(assembly, "r", copy, LOW_TMA_TILE);
    if (stores) {
        text_format(&assembly->code, "global.shared::cta.bulk_group %s, [%s]; }", place.bytes,
                    tile);
        return;
    }
    bool is_multicast = !is_integer_constant(copy->operands.items[LOW_TMA_MASK], 0);
    text_format(&assembly->code,
                "shared::cluster.global.mbarrier::complete_tx::bytes%s [%s], %s, [%s]",
                is_multicast ? ".multicast::cluster" : "", tile, place.bytes,
                add_operand(assembly, "r", copy, LOW_TMA_BARRIER));
    if (is_multicast)
        text_format(&assembly->code, ", %s", add_operand(assembly, "h", copy, LOW_TMA_MASK));
    text_append(&assembly->code, "; }");
}

/* ---- wgmma ----
 * Its registers are private memory until LLVM promotes that. Nothing may write them between the
 * fence and the product, so any copy that LLVM needs of them must come before the fence. */

enum { A_REGISTERS = 4 };

static LLVMValueRef register_at(const Emitter *emitter, LLVMValueRef fragment, unsigned index) {
    return byte_offset(emitter, fragment, index * sizeof(float));
}

static void write_registers(const Emitter *emitter, LLVMValueRef fragment, LLVMValueRef results,
                            unsigned count) {
    for (unsigned i = 0; i < count; i++)
        LLVMBuildStore(emitter->builder, LLVMBuildExtractValue(emitter->builder, results, i, ""),
                       register_at(emitter, fragment, i));
}

static LLVMValueRef read_register(const Emitter *emitter, IrType type, LLVMValueRef place) {
    LLVMValueRef value = LLVMBuildLoad2(emitter->builder, emit_type(emitter, type), place, "");
    return LLVMBuildFreeze(emitter->builder, value, "");
}

/* A fragment's address is constant steps from a place on the stack, so it can be had anywhere. */
static LLVMValueRef address_again(const Emitter *emitter, LLVMValueRef address) {
    if (LLVMIsAAllocaInst(address)) return address;
    LLVMValueRef base = address_again(emitter, LLVMGetOperand(address, 0));
    LLVMValueRef step = LLVMInstructionClone(address);
    LLVMSetOperand(step, 0, base);
    LLVMInsertIntoBuilder(emitter->builder, step);
    return step;
}

/* An empty statement that may have changed them gives each a register of its own, here. */
static void settle_registers(const Emitter *emitter, LLVMValueRef fragment, IrType type,
                             unsigned count) {
    Assembly assembly = assembly_new(emitter);
    text_append(&assembly.code, "");
    for (unsigned i = 0; i < count; i++)
        add_result(&assembly, ir_is_float(type.scalar) ? "f" : "r", type);
    for (unsigned i = 0; i < count; i++)
        add_argument(&assembly, wide_text(i).text,
                     read_register(emitter, type, register_at(emitter, fragment, i)));
    write_registers(emitter, fragment, assemble(&assembly), count);
}

/* Only the first product since the fence matters; it reads `count` of the fragment's registers. */
static void tie_to_fence(Emitter *emitter, const IrValue *fragment, IrType type, unsigned count) {
    for (size_t i = 0; i < emitter->fenced_fragments.count; i++)
        if (emitter->fenced_fragments.items[i] == fragment) return;
    APPEND(emitter->context, emitter->fenced_fragments, fragment);
    if (!emitter->register_fence || !count) return;
    Bookmark bookmark = take_bookmark(emitter);
    LLVMPositionBuilderBefore(emitter->builder, emitter->register_fence);
    settle_registers(emitter, address_again(emitter, emit_value(emitter, fragment)), type, count);
    return_to_bookmark(emitter, bookmark);
}

/* Gives what the instruction says for it. */
static const char *write_matrix(Assembly *assembly, const IrInstruction *wgmma, int which) {
    const Emitter *emitter = assembly->emitter;
    size_t first = LOW_WGMMA_MATRICES + (size_t)which * LOW_MATRIX_OPERANDS;
    if (which == ATOM_B || !wgmma->is_private) {
        const char *name = which == ATOM_A ? "left" : "right";
        const char *low = add_operand(assembly, "r", wgmma, first + LOW_MATRIX_LOW_WORD);
        text_format(&assembly->code, ".reg .b64 %s;\n\tmov.b64 %s, {%s, %s};\n\t", name, name, low,
                    add_operand(assembly, "r", wgmma, first + LOW_MATRIX_HIGH_WORD));
        return name;
    }
    Text list = {.context = emitter->context};
    for (unsigned i = 0; i < A_REGISTERS; i++) {
        LLVMValueRef value = read_register(
            emitter, HALF_WORD, register_at(emitter, emit_operand(emitter, wgmma, first), i));
        text_format(&list, "%s%s", i ? ", " : "{", add_argument(assembly, "r", value));
    }
    text_append(&list, "}");
    return text_string(&list);
}

static void write_wgmma(Assembly *assembly, const IrInstruction *wgmma) {
    const HopperAtom *atom = hopper_atom(wgmma->atom);
    Text *code = &assembly->code;
    text_append(code, "{ ");
    const char *a = write_matrix(assembly, wgmma, ATOM_A);
    const char *b = write_matrix(assembly, wgmma, ATOM_B);
    text_format(code, "wgmma.mma_async.sync.aligned.m64n%u%s ", wgmma->index, atom->ptx);
    for (size_t i = 0; i < assembly->results.count; i++)
        text_format(code, "%s$%zu", i ? ", " : "{", i);
    text_format(code, "}, %s, %s, %s, 1, 1", a, b,
                add_operand(assembly, "b", wgmma, LOW_WGMMA_ACCUMULATES));
    for (size_t which = wgmma->is_private; dtype_bytes(atom->inputs[0]) == 2 && which <= ATOM_B;
         which++)
        text_format(
            code, ", %s",
            add_operand(assembly, "n", wgmma,
                        LOW_WGMMA_MATRICES + which * LOW_MATRIX_OPERANDS + LOW_MATRIX_TRANSPOSED));
    text_append(code, "; }");
}

static void emit_wgmma(Emitter *emitter, const IrInstruction *wgmma) {
    IrValue *const *operands = wgmma->operands.items;
    unsigned count = wgmma->index * WGMMA_ROWS / WARPGROUP_THREADS;
    unsigned read = is_integer_constant(operands[LOW_WGMMA_ACCUMULATES], 0) ? 0 : count;
    tie_to_fence(emitter, operands[LOW_WGMMA_SUMS], SINGLE, read);
    if (wgmma->is_private)
        tie_to_fence(emitter, operands[LOW_WGMMA_MATRICES], HALF_WORD, A_REGISTERS);
    Assembly assembly = assembly_new(emitter);
    LLVMValueRef sums = emit_value(emitter, operands[LOW_WGMMA_SUMS]);
    for (unsigned i = 0; i < count; i++) add_result(&assembly, "f", SINGLE);
    for (unsigned i = 0; i < read; i++)
        add_argument(&assembly, wide_text(i).text,
                     read_register(emitter, SINGLE, register_at(emitter, sums, i)));
    write_wgmma(&assembly, wgmma);
    write_registers(emitter, sums, assemble(&assembly), count);
}

/* ---- The rest ---- */

LLVMValueRef emit_matrix_store(const Emitter *emitter, const IrInstruction *store) {
    Assembly assembly = assembly_new(emitter);
    LLVMValueRef row = pointer_in_space(emitter, emit_operand(emitter, store, 0), SPACE_SHARED);
    text_format(&assembly.code, "%s [%s], ", store->atom->intrinsic,
                add_argument(&assembly, "r", emit_cast(emitter, LLVMPtrToInt, row, IR_I32)));
    unsigned count = (unsigned)store->atom->bytes / sizeof(uint32_t);
    LLVMValueRef words = LLVMBuildBitCast(emitter->builder, emit_operand(emitter, store, 1),
                                          LLVMVectorType(emit_type(emitter, HALF_WORD), count), "");
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef word =
            LLVMBuildExtractElement(emitter->builder, words, llvm_word(emitter, i), "");
        text_format(&assembly.code, "%s%s", i ? ", " : "{", add_argument(&assembly, "r", word));
    }
    text_append(&assembly.code, "};");
    return assemble(&assembly);
}

LLVMValueRef emit_hopper_instruction(Emitter *emitter, const IrInstruction *instruction) {
    const HopperAtom *atom = hopper_atom(instruction->atom);
    if (atom->kind == HOPPER_WGMMA) {
        emit_wgmma(emitter, instruction);
        return NULL;
    }
    Assembly assembly = assembly_new(emitter);
    if (!atom->operands) {
        write_copy(&assembly, instruction, atom->kind == HOPPER_TMA_STORE);
        return assemble(&assembly);
    }
    if (instruction->results.count) add_result(&assembly, "b", instruction->results.items[0]->type);
    for (size_t i = 0; atom->operands[i]; i++)
        add_operand(&assembly, atom->operands[i] == 'n' ? "n" : "r", instruction, i);
    text_append(&assembly.code, atom->ptx);
    LLVMValueRef statement = assemble(&assembly);
    if (atom->kind == HOPPER_WGMMA_FENCE) {
        emitter->register_fence = statement;
        emitter->fenced_fragments.count = 0;
    }
    return statement;
}
