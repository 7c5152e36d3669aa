/* Rounding f32 to bf16 takes five instructions a register. A processor with bf16 products does two
 * registers in one, but flushes subnormals; so it does those in which a test finds none. */
#include "lower/lowering.h"

enum { REGISTER_FLOATS = 16, PAIR_LANES = 2 * REGISTER_FLOATS, LONG_CHAIN = 8 };

/* Gives a value for each two pieces. */
static IrValues rounding_arm(Lowering *lowering, void *data, bool all_normal) {
    Builder *builder = lowering->builder;
    const IrValues *pieces = data;
    IrValues pairs = {0};
    for (size_t i = 0; i < pieces->count; i += 2) {
        IrValue *a = pieces->items[i], *b = pieces->items[i + 1];
        IrValue *pair = all_normal ? build_pure(builder, (Recipe){IR_NORMAL_TO_BF16,
                                                                  {IR_BF16, PAIR_LANES},
                                                                  {lanes_join(builder, a, b)}})
                                   : lanes_join(builder, build_convert(builder, a, IR_BF16),
                                                build_convert(builder, b, IR_BF16));
        APPEND(lowering->context, pairs, pair);
    }
    return pairs;
}

static IrValues round_pairs(Lowering *lowering, const IrValue *from, uint32_t first,
                            uint32_t lanes) {
    Builder *builder = lowering->builder;
    IrValues pieces = {0};
    IrValue *any = build_integer(builder, IR_I64, 0);
    for (uint32_t lane = first; lane < first + lanes; lane += REGISTER_FLOATS) {
        Selection *selection = select_piece(lowering, from->type.lanes, lane / REGISTER_FLOATS);
        IrValue *piece =
            build_splat(builder, lower_held(lowering, from, selection), REGISTER_FLOATS);
        IrValue *mask = build_elementwise(builder, (Recipe){IR_IS_SUBNORMAL, {IR_I1}, {piece}});
        any = build_binary(builder, IR_OR, any,
                           build_pure(builder, (Recipe){IR_LANE_BITS, {IR_I64, 1}, {mask}}));
        APPEND(lowering->context, pieces, piece);
    }
    IrValue *none =
        build_compare(builder, IR_INTEGER_EQUAL, any, build_integer(builder, IR_I64, 0));
    return lower_choice(lowering, none, PLACE_COLD, rounding_arm, &pieces);
}

/* Whether it ends a series of so many operations on as many lanes, each waiting for the last. */
static bool ends_chain(const IrValue *value, int length) {
    if (!length) return true;
    const IrInstruction *instruction = value->instruction;
    if (value->kind != IR_RESULT || !ir_is_pure(instruction)) return false;
    for (size_t i = 0; i < instruction->operands.count; i++) {
        const IrValue *operand = instruction->operands.items[i];
        if (operand && operand->type.lanes == value->type.lanes && ends_chain(operand, length - 1))
            return true;
    }
    return false;
}

/* One instruction tests two masks, and to join more takes a turn of a vector unit each. But LLVM
 * computes a pair only after the last one's test, and a long chain needs four registers at once. */
static uint32_t lanes_of_test(const IrValue *from) {
    bool takes_four = from->type.lanes % (2 * PAIR_LANES) == 0 && ends_chain(from, LONG_CHAIN);
    return takes_four ? 2 * PAIR_LANES : PAIR_LANES;
}

bool lower_to_bf16_in_pairs(Lowering *lowering, const IrInstruction *conversion) {
    const IrValue *from = conversion->operands.items[0], *result = conversion->results.items[0];
    uint32_t lanes = result->type.lanes;
    if (!lowering->target->has_bf16_dot || lowering->piece_lanes != REGISTER_FLOATS ||
        from->type.scalar != IR_F32 || result->type.scalar != IR_BF16 ||
        from->type.lanes != lanes || lanes % PAIR_LANES)
        return false;
    Binding *binding = new_binding(lowering, result, false);
    uint32_t group = lanes_of_test(from);
    for (uint32_t first = 0; first < lanes; first += group) {
        IrValues pairs = round_pairs(lowering, from, first, group);
        for (uint32_t i = 0; i < group; i++)
            binding->lanes[first + i] = (Lane){pairs.items[i / PAIR_LANES], i % PAIR_LANES};
    }
    return true;
}
