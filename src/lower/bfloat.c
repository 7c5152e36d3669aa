/* Rounding f32 to bf16 takes five instructions a register. A processor with bf16 products does two
 * registers in one, but flushes subnormals; so it does those in which a test finds none. */
#include "lower/lowering.h"

enum { REGISTER_FLOATS = 16, PAIR_LANES = 2 * REGISTER_FLOATS, LANES_A_TEST = 2 * PAIR_LANES };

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

static void round_lanes(Lowering *lowering, const IrValue *from, uint32_t first, uint32_t end,
                        Binding *binding) {
    Builder *builder = lowering->builder;
    IrValues pieces = {0};
    IrValue *any = build_integer(builder, IR_I1, 0);
    for (uint32_t lane = first; lane < end; lane += REGISTER_FLOATS) {
        Selection *selection = select_piece(lowering, from->type.lanes, lane / REGISTER_FLOATS);
        IrValue *piece =
            build_splat(builder, lower_held(lowering, from, selection), REGISTER_FLOATS);
        APPEND(lowering->context, pieces, piece);
        any = build_binary(builder, IR_OR, any,
                           build_elementwise(builder, (Recipe){IR_IS_SUBNORMAL, {IR_I1}, {piece}}));
    }
    IrValue *bits = build_pure(builder, (Recipe){IR_LANE_BITS, {IR_I64, 1}, {any}});
    IrValue *none =
        build_compare(builder, IR_INTEGER_EQUAL, bits, build_integer(builder, IR_I64, 0));
    IrValues pairs = lower_choice(lowering, none, PLACE_COLD, rounding_arm, &pieces);
    for (uint32_t i = 0; i < end - first; i++)
        binding->lanes[first + i] = (Lane){pairs.items[i / PAIR_LANES], i % PAIR_LANES};
}

bool lower_to_bf16_in_pairs(Lowering *lowering, const IrInstruction *conversion) {
    const IrValue *from = conversion->operands.items[0], *result = conversion->results.items[0];
    uint32_t lanes = result->type.lanes;
    if (!lowering->target->has_bf16_dot || lowering->piece_lanes != REGISTER_FLOATS ||
        from->type.scalar != IR_F32 || result->type.scalar != IR_BF16 ||
        from->type.lanes != lanes || lanes % PAIR_LANES)
        return false;
    Binding *binding = new_binding(lowering, result, false);
    for (uint32_t first = 0; first < lanes; first += LANES_A_TEST)
        round_lanes(lowering, from, first,
                    first + LANES_A_TEST < lanes ? first + LANES_A_TEST : lanes, binding);
    return true;
}
