/* On a CPU, the shortest rows go in batches. Each row makes a sweep, with no loop; then what they
 * found is finished for many at once, in the lanes of a register, and kept for the next sweep. */
#include "fuse/kernel.h"
#include "stage/contract.h"

enum {
    LONGEST_LIGHT_ROW = 22, /* in registers, of one that has several totals to wait for */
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

bool tile_batch(FusedKernel *kernel, Coordinate *along) {
    Context *context = kernel->stage->context;
    if (!reduces_only_floats(kernel)) return false;
    Sym is_repaid =
        sym_or(context, sym_less_equal(context, along->extent, sym_small(CPU_PAIR_LANES)),
               are_many_rows(context, innermost(&kernel->rows)->extent));
    bool mostly_waits = reduction_count(kernel) > 1 && last_sweep(kernel)->stores.count &&
                        cost_of_turns(kernel) < HEAVY_COST;
    int32_t length = unrolled_length(
        kernel, along->extent, mostly_waits ? LONGEST_LIGHT_ROW : CPU_UNROLLED_ROW, is_repaid);
    if (!length) return false;
    bool goes_in_pairs =
        length > CPU_PAIR_LANES && suits_pairs(length) && splits_bf16(kernel, along);
    tile_unrolled(kernel, kernel->nests.items[0], along, length,
                  goes_in_pairs ? CPU_PAIR_LANES : CPU_SHORT_LANES);
    stream_only_aligned_rows(kernel);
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
