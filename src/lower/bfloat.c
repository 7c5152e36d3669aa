/* Rounding f32 to bf16 takes five instructions a register. A processor with bf16 products does two
 * registers in one, but flushes subnormals; so it does those in which a test finds none. */
#include "lower/lowering.h"

enum { REGISTER_FLOATS = 16, PAIR_LANES = 2 * REGISTER_FLOATS };

static IrValues rounding_arm(Lowering *lowering, void *data, bool all_normal) {
    Builder *builder = lowering->builder;
    IrValue *const *pieces = (IrValue *const *)data;
    IrValue *pair = all_normal
                        ? build_pure(builder, (Recipe){IR_NORMAL_TO_BF16,
                                                       {IR_BF16, PAIR_LANES},
                                                       {lanes_join(builder, pieces[0], pieces[1])}})
                        : lanes_join(builder, build_convert(builder, pieces[0], IR_BF16),
                                     build_convert(builder, pieces[1], IR_BF16));
    IrValues results = {0};
    APPEND(lowering->context, results, pair);
    return results;
}

/* One instruction tests two masks, and to join more would take a turn of a vector unit each. */
static IrValue *round_pair(Lowering *lowering, const IrValue *from, uint32_t first_piece) {
    Builder *builder = lowering->builder;
    IrValue *pieces[2], *subnormals[2];
    for (uint32_t i = 0; i < COUNT_OF(pieces); i++) {
        Selection *selection = select_piece(lowering, from->type.lanes, first_piece + i);
        pieces[i] = build_splat(builder, lower_held(lowering, from, selection), REGISTER_FLOATS);
        IrValue *mask = build_elementwise(builder, (Recipe){IR_IS_SUBNORMAL, {IR_I1}, {pieces[i]}});
        subnormals[i] = build_pure(builder, (Recipe){IR_LANE_BITS, {IR_I64, 1}, {mask}});
    }
    IrValue *any = build_binary(builder, IR_OR, subnormals[0], subnormals[1]);
    IrValue *none =
        build_compare(builder, IR_INTEGER_EQUAL, any, build_integer(builder, IR_I64, 0));
    return lower_choice(lowering, none, PLACE_COLD, rounding_arm, (void *)pieces).items[0];
}

bool lower_to_bf16_in_pairs(Lowering *lowering, const IrInstruction *conversion) {
    const IrValue *from = conversion->operands.items[0], *result = conversion->results.items[0];
    uint32_t lanes = result->type.lanes;
    if (!lowering->target->has_bf16_dot || lowering->piece_lanes != REGISTER_FLOATS ||
        from->type.scalar != IR_F32 || result->type.scalar != IR_BF16 ||
        from->type.lanes != lanes || lanes % PAIR_LANES)
        return false;
    Binding *binding = new_binding(lowering, result, false);
    for (uint32_t first = 0; first < lanes; first += PAIR_LANES) {
        IrValue *pair = round_pair(lowering, from, first / REGISTER_FLOATS);
        for (uint32_t i = 0; i < PAIR_LANES; i++) binding->lanes[first + i] = (Lane){pair, i};
    }
    return true;
}
