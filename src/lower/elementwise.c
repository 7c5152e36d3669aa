/* Operations that act lane by lane become one low operation for each piece. */
#include "lower/lowering.h"

static const IrValue *operand(const IrInstruction *instruction, size_t index) {
    return instruction->operands.items[index];
}

static IrValue *integer_to_float(Builder *builder, IrValue *integer, bool is_signed, IrScalar to) {
    Dtype dtype = integer->type.scalar == IR_I32 ? is_signed ? MUNTIN_I32 : MUNTIN_U32
                  : is_signed                    ? MUNTIN_I64
                                                 : MUNTIN_U64;
    return build_elementwise(builder, (Recipe){IR_CONVERT, {to}, {integer}, dtype});
}

/* A value that may be used fits 64 bits one way or the other, and its sign says which. */
static IrValue *convert_exact(Lowering *lowering, Sym sym, Selection *selection, IrScalar to) {
    Builder *builder = lowering->builder;
    Range range = sym_range(lowering->context, sym);
    int bits = width_of(range, least_bits(selection)).bits;
    if (bits < 128)
        return integer_to_float(builder, lower_integer(lowering, sym, selection, bits),
                                range_contains(range_of_bits(bits, true), range), to);
    IrValue *word = lower_integer(lowering, sym, selection, 64);
    IrValue *negative =
        lower_condition(lowering, sym_less(lowering->context, sym, sym_small(0)), selection);
    IrValue *as_signed = integer_to_float(builder, word, true, to);
    return build_select(builder, negative, as_signed, integer_to_float(builder, word, false, to));
}

/* The host holds every integer dtype in a word. */
static int dtype_bits_here(const Lowering *lowering, Dtype dtype) {
    return lowering->kernel ? DTYPES[dtype].bits : 64;
}

static IrValue *lower_conversion(Lowering *lowering, const IrInstruction *instruction,
                                 Selection *selection) {
    const IrValue *from = operand(instruction, 0);
    IrScalar to = instruction->results.items[0]->type.scalar;
    bool converts = instruction->operation == IR_CONVERT;
    if (converts && from->type.scalar == IR_EXACT)
        return convert_exact(lowering, from->sym, selection, to);
    if (converts && to != IR_EXACT)
        return build_convert(lowering->builder, lower_held(lowering, from, selection), to);
    int bits = dtype_bits_here(lowering, instruction->dtype);
    Recipe recipe = {instruction->operation,
                     {to == IR_EXACT ? integer_scalar(bits) : to},
                     {lower_value(lowering, from, selection, bits)},
                     instruction->dtype};
    return build_elementwise(lowering->builder, recipe);
}

static IrValue *lower_dot(Lowering *lowering, const IrInstruction *instruction,
                          Selection *selection) {
    Recipe recipe = {IR_DOT};
    for (size_t i = 0; i < instruction->operands.count; i++)
        recipe.operands[i] = lower_value(lowering, operand(instruction, i), selection, 32);
    recipe.type = recipe.operands[0]->type;
    return build_elementwise(lowering->builder, recipe);
}

static IrValue *lower_piece(Lowering *lowering, const IrInstruction *instruction,
                            Selection *selection) {
    IrOperation operation = instruction->operation;
    if (operation == IR_CONVERT || operation == IR_BITCAST)
        return lower_conversion(lowering, instruction, selection);
    if (operation == IR_DOT) return lower_dot(lowering, instruction, selection);
    IrScalar scalar = instruction->results.items[0]->type.scalar;
    Recipe recipe = {operation, {scalar == IR_EXACT ? IR_I1 : scalar}};
    for (size_t i = 0; i < instruction->operands.count; i++)
        recipe.operands[i] = lower_value(lowering, operand(instruction, i), selection, 1);
    if (operation == IR_SELECT)
        return build_select(lowering->builder, recipe.operands[0], recipe.operands[1],
                            recipe.operands[2]);
    return build_elementwise(lowering->builder, recipe);
}

void lower_elementwise(Lowering *lowering, const IrInstruction *instruction) {
    if (instruction->operation == IR_CONVERT && lower_to_bf16_in_pairs(lowering, instruction))
        return;
    const IrValue *result = instruction->results.items[0];
    Binding *binding = new_binding(lowering, result, DTYPES[instruction->dtype].is_signed);
    for (uint32_t piece = 0; piece < piece_count(lowering, result->type.lanes); piece++) {
        Selection *selection = select_piece(lowering, result->type.lanes, piece);
        bind_lanes(binding, selection, lower_piece(lowering, instruction, selection));
    }
}

/* ---- Permutations ---- */

const IrValue *plain_variable(const IrValue *value) {
    if (value->type.scalar != IR_EXACT) return value->kind == IR_CONSTANT ? NULL : value;
    if (sym_kind(value->sym) != SYM_VARIABLE || sym_lanes(value->sym) != value->type.lanes)
        return NULL;
    return sym_variable_of(value->sym)->owner;
}

static void spread(Lowering *lowering, const IrValue *value, int bits, Lane *lanes) {
    Binding pieces = {.lanes = lanes};
    if (value->type.scalar != IR_EXACT && value->kind != IR_CONSTANT) {
        const Binding *held = binding_of(lowering, value);
        for (uint32_t i = 0; i < value->type.lanes; i++) lanes[i] = held->lanes[i];
        return;
    }
    for (uint32_t piece = 0; piece < piece_count(lowering, value->type.lanes); piece++) {
        Selection *selection = select_piece(lowering, value->type.lanes, piece);
        bind_lanes(&pieces, selection, lower_value(lowering, value, selection, bits));
    }
}

/* The lanes of the operands, end to end. */
static Binding concatenate(Lowering *lowering, const IrInstruction *instruction) {
    const IrValue *only =
        instruction->operands.count == 1 ? plain_variable(operand(instruction, 0)) : NULL;
    if (only) return *binding_of(lowering, only);
    size_t total = 0;
    for (size_t i = 0; i < instruction->operands.count; i++)
        total += operand(instruction, i)->type.lanes;
    Width width = storage_of(lowering, instruction->results.items[0]);
    Lane *lanes = NEW_ARRAY(lowering->context, Lane, total), *next = lanes;
    for (size_t i = 0; i < instruction->operands.count; i++) {
        spread(lowering, operand(instruction, i), width.bits, next);
        next += operand(instruction, i)->type.lanes;
    }
    return (Binding){lanes, width.is_signed};
}

void lower_permute(Lowering *lowering, const IrInstruction *instruction) {
    const IrValue *result = instruction->results.items[0];
    Binding sources = concatenate(lowering, instruction);
    Binding *binding = new_binding(lowering, result, sources.is_signed);
    for (uint32_t i = 0; i < result->type.lanes; i++)
        binding->lanes[i] = sources.lanes[instruction->lanes ? instruction->lanes[i] : i];
}
