/* On a CPU, the shortest rows go in batches. Each row makes a sweep, with no loop; then what they
 * found is finished for many at once, in the lanes of a register, and kept for the next sweep. */
#include "fuse/kernel.h"
#include "stage/contract.h"

enum {
    LONGEST_ROW = 16, /* in registers */
    PAIR_LANES = 2 * CPU_SHORT_LANES,
    /* Fewer rows would wait for their totals, and more would leave the first cache. */
    LEAST_ROWS = 16,
    MOST_ROWS = 64,
    MOST_ELEMENTS = 4096,
};

/* ---- The tiles ---- */

/* An exact integer may not fit any dtype, so it cannot be kept. */
static bool reduces_only_floats(const FusedKernel *kernel) {
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        const Formula *formula = kernel->formulas.items[i];
        if (formula->kind == FORMULA_REDUCE && !number_is_float(formula->array->type)) return false;
    }
    return true;
}

/* Each 16 elements of length take code of their own, which few rows would not repay. A typical size
 * promises that other sizes run the same code. */
static bool suits_batches(const FusedKernel *kernel, Sym length) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    if (!reduces_only_floats(kernel) || !sym_same(length, arguments_typical(stage, length)))
        return false;
    Sym longest = sym_small(LONGEST_ROW * stage->target->vector_bits / 32);
    Sym suits =
        sym_or(context, sym_less_equal(context, length, sym_small(PAIR_LANES)),
               sym_and(context, has_many_rows(kernel), sym_less_equal(context, length, longest)));
    return sym_is(arguments_prefer(stage, suits), 1);
}

/* The fewest whole tiles' lanes that cover a row, which the program is then specialised on; or 0.
 */
static int32_t covering_lanes(Stage *stage, Sym extent) {
    Context *context = stage->context;
    Sym guess = arguments_guess(stage, extent);
    if (!sym_is_small(guess) || sym_small_value(guess) < 1) return 0;
    int32_t whole = (int32_t)(sym_small_value(guess) - 1) / CPU_SHORT_LANES * CPU_SHORT_LANES;
    Sym is_alike = sym_and(context, sym_less(context, sym_small(whole), extent),
                           sym_less_equal(context, extent, sym_small(whole + CPU_SHORT_LANES)));
    return sym_is(arguments_decide(stage, is_alike), 1) ? whole + CPU_SHORT_LANES : 0;
}

/* Pairs of registers move bf16 faster, unless the last one is half empty and there are few. */
static bool goes_in_pairs(const FusedKernel *kernel, const Coordinate *along, int32_t length) {
    return length > (length % PAIR_LANES ? 4 * PAIR_LANES : PAIR_LANES) &&
           splits_bf16(kernel, along);
}

/* Says whether the last turn is whole, so that lower does not make each sweep for both cases. */
static void settle_last_turn(Stage *stage, Coordinate *along, int32_t covered) {
    Sym all = sym_small(covered);
    Sym is_whole = arguments_decide(stage, sym_equal(stage->context, along->extent, all));
    if (sym_is(is_whole, 1)) along->extent = all;
    if (sym_is(is_whole, 0))
        along->extent = sym_minimum(stage->context, along->extent, sym_small(covered - 1));
}

bool tile_batch(FusedKernel *kernel, Coordinate *along) {
    Nest *nest = kernel->nests.items[0];
    int32_t length =
        suits_batches(kernel, along->extent) ? covering_lanes(kernel->stage, along->extent) : 0;
    if (!length) return false;
    stream_only_aligned_rows(kernel);
    int32_t lanes = goes_in_pairs(kernel, along, length) ? PAIR_LANES : CPU_SHORT_LANES;
    add_tiled(nest, along, lanes, 1);
    if (lanes == PAIR_LANES) shuffle_bf16(kernel->stage, nest);
    nest->runs[0] = length + length % lanes;
    settle_last_turn(kernel->stage, along, nest->runs[0]);
    kernel->batch = MOST_ROWS;
    while (kernel->batch > LEAST_ROWS && kernel->batch * length > MOST_ELEMENTS) kernel->batch /= 2;
    return true;
}

/* ---- What passes between sweeps ---- */

/* Whether it is made of totals and other floats alone, so that no check can be pending on it: to
 * store it would make that check too soon. */
static bool cannot_fault(Context *context, const Formula *formula, Map *faultless) {
    if (formula->kind == FORMULA_REDUCE || map_get(faultless, (uintptr_t)formula)) return true;
    Number type = formula->array->type;
    if (!number_is_float(type) && type.dtype != MUNTIN_BOOL) return false;
    if (formula->kind != FORMULA_MAP) return !formula->operands.count;
    for (size_t i = 0; i < formula->operands.count; i++) {
        const Formula *operand = formula->operands.items[i];
        if (operand && !cannot_fault(context, operand, faultless)) return false;
    }
    map_set(context, faultless, (uintptr_t)formula, faultless);
    return true;
}

typedef struct Search {
    Context *context;
    Sweep *giver;
    Map seen, faultless;
} Search;

static void find_handovers(Search *search, Formula *formula) {
    if (!formula || !formula->level || formula->kind == FORMULA_REDUCE ||
        map_get(&search->seen, (uintptr_t)formula))
        return;
    map_set(search->context, &search->seen, (uintptr_t)formula, formula);
    if (!formula->is_inner && number_is_float(formula->array->type) &&
        cannot_fault(search->context, formula, &search->faultless)) {
        APPEND(search->context, search->giver->handed, formula);
        return;
    }
    for (size_t i = 0; i < formula->operands.count; i++)
        find_handovers(search, formula->operands.items[i]);
}

void choose_handovers(FusedKernel *kernel) {
    Search search = {kernel->stage->context};
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        Sweep *sweep = kernel->sweeps.items[i];
        for (size_t j = 0; j < sweep->reductions.count; j++) {
            find_handovers(&search, sweep->reductions.items[j]->operands.items[0]);
            APPEND(search.context, sweep->handed, sweep->reductions.items[j]);
        }
        for (size_t j = 0; j < sweep->stores.count; j++)
            find_handovers(&search, sweep->stores.items[j].formula);
        search.giver = sweep;
    }
}
