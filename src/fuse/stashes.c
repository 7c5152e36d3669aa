/* On a CPU, what a later sweep would compute again waits in scratch memory, or is read back from an
 * output. */
#include "fuse/kernel.h"
#include "stage/contract.h"

enum {
    WORTH_STASHING = 10, /* instructions */
    WORTH_READING_BACK = 3,
    CPU_STASH_BYTES = 512 << 10,
    STRIP_STASH_BYTES = 2 << 20,
};

const Formula *held_by(const Store *store) {
    const Formula *held = store->formula;
    Dtype dtype = store->reach.tensor->dtype;
    if (held->array->type.dtype != dtype || !dtype_is_float(dtype)) return NULL;
    if (is_call_of(held, "to") && held->operands.items[0]->array->type.dtype == dtype)
        held = held->operands.items[0];
    return held->kind == FORMULA_MAP && held->cost >= WORTH_READING_BACK ? held : NULL;
}

/* An output that holds the formula, and is still in the cache; or NULL. */
static const Reach *cached_output(const FusedKernel *kernel, const Formula *formula) {
    if (kernel->streams || kernel->rows.tiled_count) return NULL;
    const Sweep *sweep = formula->first_sweep;
    for (size_t i = 0; i < sweep->stores.count; i++) {
        const Store *store = &sweep->stores.items[i];
        if (held_by(store) == formula &&
            reach_is_contiguous(kernel->stage, &store->reach, sweep->nest->tiled[0]))
            return &store->reach;
    }
    return NULL;
}

static void find_stashes(FusedKernel *kernel, const Sweep *sweep, Formula *formula, Map *seen) {
    if (!formula || !formula->is_inner || map_get(seen, (uintptr_t)formula)) return;
    map_set(kernel->stage->context, seen, (uintptr_t)formula, formula);
    bool is_repeated = formula->first_sweep && number_is_float(formula->array->type);
    if (is_repeated) formula->output = cached_output(kernel, formula);
    if (formula->output) return;
    if (is_repeated && formula->cost >= WORTH_STASHING) {
        formula->last_sweep = sweep;
        return;
    }
    if (!formula->first_sweep) formula->first_sweep = sweep;
    for (size_t i = 0; i < formula->operands.count; i++)
        find_stashes(kernel, sweep, formula->operands.items[i], seen);
}

static void give_stash(FusedKernel *kernel, Formula *formula) {
    Dtype dtype = formula->array->type.dtype;
    size_t i = 0;
    while (i < kernel->stashes.count &&
           (kernel->stashes.items[i].dtype != dtype ||
            kernel->stashes.items[i].last_sweep >= formula->first_sweep->number))
        i++;
    if (i == kernel->stashes.count) APPEND(kernel->stage->context, kernel->stashes, (Stash){dtype});
    kernel->stashes.items[i].last_sweep = formula->last_sweep->number;
    formula->stash = (int32_t)i + 1;
}

static void give_stashes(FusedKernel *kernel) {
    for (size_t i = 0; i < kernel->sweeps.count; i++)
        for (size_t j = 0; j < kernel->formulas.count; j++) {
            Formula *formula = kernel->formulas.items[j];
            if (formula->last_sweep && formula->first_sweep->number == i)
                give_stash(kernel, formula);
        }
}

/* The one axis that all sweeps go along; NULL if there is none. */
static const Coordinate *stashed_axis(const FusedKernel *kernel) {
    if (kernel->nests.count != 1 || kernel->is_interleaved) return NULL;
    const Nest *nest = kernel->nests.items[0];
    if (nest->axes.count + (size_t)nest->tiled_count != 1) return NULL;
    if (nest->tiled_count) return nest->tiled[0];
    return runs_down_strips(kernel) ? nest->axes.items[0] : NULL;
}

/* How long a row may be, with this many bytes kept for each element. */
static int32_t longest_stash(const FusedKernel *kernel, int32_t bytes) {
    const Nest *nest = kernel->nests.items[0];
    if (kernel->batch) return nest->runs[0];
    bytes *= rows_together(kernel);
    if (runs_down_strips(kernel)) return STRIP_STASH_BYTES / bytes;
    int32_t length = CPU_STASH_BYTES / bytes;
    length -= length % nest->lanes[0];
    /* One tile less keeps the rows of a tile out of each other's cache sets. */
    return rows_abreast(kernel) > 1 ? length - nest->lanes[0] : length;
}

void choose_stashes(FusedKernel *kernel) {
    const Coordinate *axis = stashed_axis(kernel);
    if (!axis) return;
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        Sweep *sweep = kernel->sweeps.items[i];
        sweep->number = i;
        Map seen = {0};
        for (size_t j = 0; j < sweep->reductions.count; j++)
            find_stashes(kernel, sweep, sweep->reductions.items[j]->operands.items[0], &seen);
        for (size_t j = 0; j < sweep->stores.count; j++)
            find_stashes(kernel, sweep, sweep->stores.items[j].formula, &seen);
    }
    give_stashes(kernel);
    int32_t bytes = 0;
    for (size_t i = 0; i < kernel->stashes.count; i++)
        bytes += dtype_bytes(kernel->stashes.items[i].dtype);
    if (!bytes) return;
    int32_t length = longest_stash(kernel, bytes);
    Sym fits = sym_less_equal(kernel->stage->context, axis->extent, sym_small(length));
    if (sym_is(arguments_decide(kernel->stage, fits), 1)) kernel->stash_length = length;
}
