/* A CPU takes a short row with no loop, and masks only its last tile. Each 16 elements of length
 * then take code of their own, which only many rows repay. */
#include "fuse/kernel.h"
#include "stage/contract.h"

/* In instructions, of a whole row. A heavier one hides its loop, and would be slow to compile. */
enum { MOST_COST = 320 };

static int32_t covering_lanes(Stage *stage, Sym extent) {
    Context *context = stage->context;
    Sym guess = arguments_guess(stage, extent);
    if (!sym_is_small(guess) || sym_small_value(guess) < 1) return 0;
    int32_t whole = (int32_t)(sym_small_value(guess) - 1) / CPU_SHORT_LANES * CPU_SHORT_LANES;
    Sym is_alike = sym_and(context, sym_less(context, sym_small(whole), extent),
                           sym_less_equal(context, extent, sym_small(whole + CPU_SHORT_LANES)));
    return sym_is(arguments_decide(stage, is_alike), 1) ? whole + CPU_SHORT_LANES : 0;
}

int32_t unrolled_length(const FusedKernel *kernel, Sym extent, int64_t registers, Sym is_repaid) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    int64_t affordable = MOST_COST / (cost_of_turns(kernel) + 1);
    if (affordable < registers) registers = affordable;
    /* A typical size promises that other sizes run the same code, as an export's ? does. */
    if (!sym_same(extent, arguments_typical(stage, extent)) || arguments_invent(stage, extent))
        return 0;
    Sym longest = sym_small(registers * stage->target->vector_bits / 32);
    Sym suits = sym_and(context, is_repaid, sym_less_equal(context, extent, longest));
    return sym_is(arguments_prefer(stage, suits), 1) ? covering_lanes(stage, extent) : 0;
}

bool suits_pairs(int32_t length) {
    return length % CPU_PAIR_LANES == 0 || length > 4 * CPU_PAIR_LANES;
}

/* Says whether the last tile is whole, so that lower does not make the row for both cases. */
static void settle_last_tile(Stage *stage, Coordinate *along, int32_t covered) {
    Sym all = sym_small(covered);
    Sym is_whole = arguments_decide(stage, sym_equal(stage->context, along->extent, all));
    if (sym_is(is_whole, 1)) along->extent = all;
    if (sym_is(is_whole, 0))
        along->extent = sym_minimum(stage->context, along->extent, sym_small(covered - 1));
}

void tile_unrolled(FusedKernel *kernel, Nest *nest, Coordinate *along, int32_t length,
                   int32_t lanes) {
    add_tiled(nest, along, lanes, 1);
    if (lanes > CPU_SHORT_LANES && splits_bf16(kernel, along)) shuffle_bf16(kernel->stage, nest);
    nest->runs[0] = length + length % lanes;
    nest->is_unrolled = true;
    settle_last_tile(kernel->stage, along, nest->runs[0]);
}
