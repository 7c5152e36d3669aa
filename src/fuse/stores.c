/* When a kernel makes its stores, and whether they pass the caches by. */
#include "fuse/kernel.h"
#include "stage/contract.h"
#include "stage/obligation.h"

enum {
    CPU_SKEWED_ROW = 512,                      /* in a shorter one, too few tiles are whole */
    CACHED_BYTES = 2 * TARGET_STREAMING_BYTES, /* of all the tensors together */
};

bool has_more_bytes(Stage *stage, const Tensor *tensor, int64_t bytes) {
    Algebra algebra = stage_algebra(stage);
    Sym size = extent_resolve(stage, layout_size(&algebra, tensor->layout));
    Sym is_more = sym_less(stage->context, sym_small(bytes / dtype_bytes(tensor->dtype)), size);
    return sym_is(arguments_decide(stage, is_more), 1);
}

/* What its innermost loop stores first; NULL if that stores nothing, or is a GPU's. */
static const Reach *main_store(const FusedKernel *kernel) {
    const Sweep *last = last_sweep(kernel);
    if (target_is_gpu(kernel->stage->target) || (last && !last->stores.count)) return NULL;
    return &(last ? last->stores.items : kernel->stores.items)->reach;
}

static bool moves_with(const FusedKernel *kernel, const Reach *reach, const Reach *store,
                       const Nest *nest) {
    for (size_t i = 0; i < nest->axes.count; i++) {
        const Coordinate *axis = nest->axes.items[i];
        if (moves_along(kernel, store, axis) && !moves_along(kernel, reach, axis)) return false;
    }
    return true;
}

/* For each element of the store, in the tensors that are as large as it: no weights. */
static int32_t bytes_moved(const FusedKernel *kernel, const Reach *store) {
    const Sweep *last = last_sweep(kernel);
    Map counted = {0};
    int32_t bytes = 0;
    for (size_t i = 0; i < kernel->reaches.count; i++) {
        const Reach *reach = &kernel->reaches.items[i];
        if (map_get(&counted, (uintptr_t)reach->tensor) ||
            !moves_with(kernel, reach, store, &kernel->rows) ||
            (last && !moves_with(kernel, reach, store, last->nest)))
            continue;
        map_set(kernel->stage->context, &counted, (uintptr_t)reach->tensor, &counted);
        bytes += dtype_bytes(reach->tensor->dtype);
    }
    return bytes;
}

static bool outgrows_caches(const FusedKernel *kernel, const Reach *store) {
    int64_t own_share = (int64_t)CACHED_BYTES * dtype_bytes(store->tensor->dtype);
    return has_more_bytes(kernel->stage, store->tensor, own_share / bytes_moved(kernel, store));
}

Sym line_elements(const Reach *reach) {
    return sym_small(TARGET_LINE_BYTES / dtype_bytes(reach->tensor->dtype));
}

/* Whether each step along the nest's axes, other than those with lanes and `except`, is whole cache
 * lines. */
static bool steps_by_lines(Stage *stage, const Reach *reach, const Nest *nest,
                           const Coordinate *except) {
    Sym aligned = sym_small(1);
    for (size_t i = 0; i < nest->axes.count; i++) {
        if (nest->axes.items[i] == except) continue;
        Sym stride = stride_along(stage, reach, nest->axes.items[i]);
        if (sym_same(stride, SYM_NONE)) return true;
        Sym spare = sym_modulo(stage->context, extent_resolve(stage, stride), line_elements(reach));
        aligned = sym_and(stage->context, aligned, sym_not(stage->context, spare));
    }
    return !sym_is(arguments_prefer(stage, aligned), 0);
}

void stream_only_whole_lines(FusedKernel *kernel, const Reach *store, const Nest *nest,
                             const Coordinate *along) {
    kernel->streams = kernel->streams && steps_by_lines(kernel->stage, store, nest, along);
}

void stream_only_aligned_rows(FusedKernel *kernel) {
    if (kernel->streams) stream_only_whole_lines(kernel, main_store(kernel), &kernel->rows, NULL);
}

/* Gives the last sweep the stores of the earlier ones that reduce along the same axes. */
static void put_off_stores(FusedKernel *kernel, Sweep *last) {
    for (size_t i = 0; i + 1 < kernel->sweeps.count; i++) {
        Sweep *sweep = kernel->sweeps.items[i];
        while (sweep->nest == last->nest && sweep->reductions.count && sweep->stores.count)
            APPEND(kernel->stage->context, last->stores,
                   sweep->stores.items[--sweep->stores.count]);
    }
}

/* The result's rows are long, run along the axis, and start inside cache lines. */
bool would_skew(FusedKernel *kernel, const Coordinate *along) {
    const Reach *store = main_store(kernel);
    return kernel->streams && sym_is(stride_along(kernel->stage, store, along), 1) &&
           !is_typically_less(kernel->stage, along->extent, CPU_SKEWED_ROW) &&
           !steps_by_lines(kernel->stage, store, &kernel->rows, NULL);
}

static bool is_worth_skewing(FusedKernel *kernel, const Nest *nest) {
    return nest->tiled_count == 1 && would_skew(kernel, nest->tiled[0]);
}

/* A strip down rows that start inside lines writes no whole one. A sweep along a row that reduces
 * nothing may start anywhere without changing a result, so it takes the earlier sweeps' stores too,
 * even if it must then compute a little again. */
static void align_last_sweep(FusedKernel *kernel, Sweep *last) {
    const Nest *nest = last->nest;
    const Reach *store = &last->stores.items[0].reach;
    if (runs_down_strips(kernel)) stream_only_whole_lines(kernel, store, nest, NULL);
    if (last->reductions.count || nest->axes.count || rows_together(kernel) > 1) return;
    bool drops_stash = kernel->sweeps.items[0]->stores.count && kernel->sweeps.count > 1 &&
                       cost_of_turns(kernel) < HEAVY_COST;
    bool is_stash_shuffled = nest->shuffle.word && kernel->stash_length && !drops_stash;
    if (is_stash_shuffled || !is_worth_skewing(kernel, nest)) return;
    if (drops_stash) kernel->stash_length = 0;
    last->is_skewed = true;
    if (!kernel->stash_length) put_off_stores(kernel, last);
}

/* The ends of a row that is not skewed share lines with other stores. Little is lost if each
 * register is a line, and the row is long; but to stream part of a line is ten times slower. */
static void align_pointwise(FusedKernel *kernel) {
    Stage *stage = kernel->stage;
    const Nest *rows = &kernel->rows;
    const Reach *store = main_store(kernel);
    bool is_short = kernel->looks_up || rows->is_unrolled;
    kernel->is_skewed = !is_short && is_worth_skewing(kernel, rows);
    bool has_rows = rows->tiled_count == 1 && rows->axes.count;
    if (kernel->is_skewed || !has_rows || !(is_short || is_narrow(store))) return;
    stream_only_aligned_rows(kernel);
    Sym spare = sym_modulo(stage->context, rows->tiled[0]->extent, line_elements(store));
    if (kernel->streams)
        kernel->streams = !sym_is(arguments_prefer(stage, sym_not(stage->context, spare)), 0);
}

/* Only whole cache lines can pass the caches by. */
void align_streams(FusedKernel *kernel) {
    if (!kernel->streams) return;
    if (last_sweep(kernel))
        align_last_sweep(kernel, last_sweep(kernel));
    else
        align_pointwise(kernel);
}

void choose_streaming(FusedKernel *kernel) {
    Sweep *last = last_sweep(kernel);
    /* What out= gives may be an input, which the later sweeps read again. */
    if (last && kernel->stage->state.fusion->given.count) put_off_stores(kernel, last);
    const Reach *store = main_store(kernel);
    /* The next kernel reads back what parts store. */
    kernel->streams = store && !kernel->part &&
                      has_more_bytes(kernel->stage, store->tensor, TARGET_STREAMING_BYTES);
    kernel->outgrows_caches = kernel->streams || (store && outgrows_caches(kernel, store));
}
