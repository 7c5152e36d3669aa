/* The tiles of a CPU's kernel that has no sweeps, and the order in which its blocks take them. */
#include "fuse/kernel.h"
#include "stage/contract.h"
#include "stage/obligation.h"
#include "target/crowding.h"

enum {
    CPU_TINY_LANES = 4,
    CPU_FITTED_ROW = 5 * CPU_LANES, /* in a longer one, the last tile matters little */
    CPU_BANDED_ROW = 256,
    CPU_SHARED_ROW = 1 << 16,
    /* What a block takes: along one axis, along each of two, or as a band across two. */
    CPU_RUN = 4096,
    CPU_SQUARE_RUN = 128,
    CPU_BAND_LENGTH = 1024,
    CPU_BAND_WIDTH = 32,
    CPU_PATCHED_BYTES = 16 << 20,
    CPU_PATCH_LENGTH = 64,  /* of a band along the stores */
    CPU_MIXED_LENGTH = 256, /* of a band that also reads across itself */
};

/* A CPU writes memory in any order at about one speed, but reads it best in long runs. While much
 * of a result stays in the caches, it matters more that no two workers write to one line. */
static bool reads_in_bands(const FusedKernel *kernel, const Coordinate *written) {
    if (!kernel->outgrows_caches || kernel->streams) return kernel->streams;
    return is_typically_less(kernel->stage, written->extent, CPU_PATCH_LENGTH) ||
           has_more_bytes(kernel->stage, kernel->stores.items[0].reach.tensor, CPU_PATCHED_BYTES);
}

/* Whether a condition of crowding.h holds, of the result and a source that runs along `read`. */
static bool is_crowded(const FusedKernel *kernel, const Coordinate *read, const Coordinate *written,
                       Sym (*holds)(Context *, Pitches)) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    const Reach *source = load_along(kernel, read);
    if (!source) return false;
    Pitches pitches = {pitch_along(stage, &kernel->stores.items[0].reach, read),
                       pitch_along(stage, source, written)};
    if (sym_same(pitches.result, SYM_NONE) || sym_same(pitches.source, SYM_NONE)) return false;
    Sym condition =
        sym_and(context, crowding_is_possible(context, pitches), holds(context, pitches));
    return sym_is(arguments_prefer(stage, condition), 1);
}

/* For a result that runs along `inner`, and whose rows crowd the cache. */
static void tile_strips(FusedKernel *kernel, Coordinate *outer, Coordinate *inner) {
    Nest *rows = &kernel->rows;
    add_tiled(rows, outer, STRIP_ROWS, 1);
    add_tiled(rows, inner, CPU_SQUARE * CPU_SQUARE / STRIP_ROWS, 1);
    rows->runs[0] = CPU_BAND_WIDTH;
    rows->runs[1] = RESULT_STRIP_LENGTH;
}

/* Half a square leaves registers for arithmetic, whose spills would queue behind the stores that
 * miss the cache. Large sources are read a few whole rows at a time. */
static void tile_half_squares(FusedKernel *kernel, Coordinate *read, Coordinate *written) {
    Nest *rows = &kernel->rows;
    Sym line = line_elements(&kernel->stores.items[0].reach);
    bool fills_lines = kernel->streams && sym_small_value(line) > CPU_SQUARE;
    add_tiled(rows, written, fills_lines ? 2 * CPU_SQUARE : CPU_SQUARE, 1);
    add_tiled(rows, read, CPU_SQUARE / 2, 1);
    if (!kernel->outgrows_caches ||
        is_typically_less(kernel->stage, written->extent, CPU_SQUARE_RUN))
        rows->runs[0] = rows->runs[1] = CPU_SQUARE_RUN;
    else
        rows->runs[1] = load_along(kernel, written) ? CPU_MIXED_LENGTH : CPU_BAND_LENGTH;
}

static void tile_squares(FusedKernel *kernel, Coordinate *outer, Coordinate *inner,
                         const Coordinate *written) {
    Nest *rows = &kernel->rows;
    const Reach *store = &kernel->stores.items[0].reach;
    /* Narrow elements take twice the lanes to write whole lines, unless the loads would not fit the
     * registers and nothing streams. */
    const Coordinate *doubled =
        is_narrow(store) && (kernel->streams || !load_along(kernel, inner)) ? written : NULL;
    add_tiled(rows, outer, doubled == outer ? 2 * CPU_SQUARE : CPU_SQUARE, 1);
    add_tiled(rows, inner, doubled == inner ? 2 * CPU_SQUARE : CPU_SQUARE, 1);
    bool is_banded = reads_in_bands(kernel, written);
    rows->runs[0] = is_banded ? CPU_BAND_LENGTH : CPU_BAND_WIDTH;
    rows->runs[1] = kernel->streams ? CPU_BAND_WIDTH : CPU_PATCH_LENGTH;
    if (is_narrow(store) && is_banded && !kernel->streams) rows->runs[1] *= 2;
    if (load_along(kernel, inner)) rows->runs[0] = rows->runs[1] = CPU_SQUARE_RUN;
}

static size_t count_loads(const FusedKernel *kernel, const Coordinate *along) {
    size_t loads = 0;
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        const Formula *load = kernel->formulas.items[i];
        loads += load->kind == FORMULA_LOAD &&
                 sym_is(stride_along(kernel->stage, &load->reach, along), 1);
    }
    return loads;
}

/* A result that must be fetched to be written is best taken in a few long rows, if there is only
 * one source to fetch across them, and it has bands enough to share out. */
static bool tile_bands_of_result(FusedKernel *kernel, Coordinate *read, Coordinate *written) {
    Nest *rows = &kernel->rows;
    if (count_loads(kernel, read) != 1 ||
        is_typically_less(kernel->stage, read->extent, CPU_BANDED_ROW) ||
        is_typically_less(kernel->stage, written->extent, CPU_SQUARE_RUN))
        return false;
    add_tiled(rows, written, CPU_SQUARE, 1);
    add_tiled(rows, read, is_narrow(load_along(kernel, read)) ? 2 * CPU_SQUARE : CPU_SQUARE, 1);
    rows->runs[0] = 2 * CPU_RUN;
    kernel->follows_result = true;
    return true;
}

/* Tensors that run different ways meet in tiles. */
static void tile_both(FusedKernel *kernel, Coordinate *outer, Coordinate *inner) {
    const Reach *store = &kernel->stores.items[0].reach;
    Coordinate *written = reach_is_contiguous(kernel->stage, store, outer) ? outer : inner;
    Coordinate *read = written == outer ? inner : outer;
    stream_only_whole_lines(kernel, store, &kernel->rows, written);
    bool is_heavy = cost_of_turns(kernel) >= HEAVY_COST;
    bool waits_for_stores = !is_heavy && kernel->outgrows_caches && !kernel->streams &&
                            !is_crowded(kernel, read, written, crowding_is_possible);
    if (waits_for_stores && tile_bands_of_result(kernel, read, written)) return;
    if (is_heavy || waits_for_stores)
        tile_half_squares(kernel, read, written);
    else if (!kernel->streams && written == inner &&
             is_crowded(kernel, read, written, crowding_follows_result))
        tile_strips(kernel, read, written);
    else
        tile_squares(kernel, outer, inner, written);
}

/* Memory serves several streams best a line at a time from each, if the arithmetic keeps up. */
static bool goes_line_by_line(const FusedKernel *kernel, const Coordinate *axis) {
    return kernel->streams && count_loads(kernel, axis) > 1 &&
           !is_narrow(&kernel->stores.items[0].reach) &&
           cost_of_turns(kernel) < (int64_t)2 * HEAVY_COST;
}

/* Whether the rows share an operand, such as a weight, that is too long to stay in the cache from
 * one to the next. */
static bool shares_long_row(const FusedKernel *kernel) {
    const Nest *rows = &kernel->rows;
    const Coordinate *along = rows->tiled[0];
    for (size_t i = 0; rows->axes.count && i < kernel->reaches.count; i++) {
        const Reach *reach = &kernel->reaches.items[i];
        if (moves_along(kernel, reach, along) && !moves_along(kernel, reach, innermost(rows)))
            return !is_typically_less(kernel->stage, along->extent, CPU_SHARED_ROW);
    }
    return false;
}

static int32_t lanes_of_short_row(const FusedKernel *kernel, const Coordinate *along,
                                  int32_t length) {
    if (goes_line_by_line(kernel, along)) return CPU_SHORT_LANES;
    if (length % CPU_LANES == 0 && !is_typically_less(kernel->stage, along->extent, length))
        return CPU_LANES;
    bool rounds = kernel->stores.items[0].reach.tensor->dtype == MUNTIN_BF16;
    return rounds && suits_pairs(length) ? CPU_PAIR_LANES : CPU_SHORT_LANES;
}

/* A block takes a run of them, with no loop along any. */
static bool tile_short_rows(FusedKernel *kernel, Coordinate *along) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    Nest *rows = &kernel->rows;
    Sym count = sym_small(1);
    for (size_t i = 0; i < rows->axes.count; i++)
        if (rows->axes.items[i] != along)
            count = sym_multiply(context, count, rows->axes.items[i]->extent);
    int32_t length =
        unrolled_length(kernel, along->extent, CPU_UNROLLED_ROW, are_many_rows(context, count));
    if (!length) return false;
    tile_unrolled(kernel, rows, along, length, lanes_of_short_row(kernel, along, length));
    fix_small_strides(kernel, along);
    return true;
}

static void tile_one(FusedKernel *kernel, Coordinate *axis) {
    Nest *rows = &kernel->rows;
    if (rows->axes.count > 1 && tile_short_rows(kernel, axis)) return;
    bool is_by_lines = goes_line_by_line(kernel, axis);
    if (is_by_lines)
        add_tiled(rows, axis, CPU_SHORT_LANES, 1);
    else
        tile_along(kernel, rows, axis, CPU_LANES);
    fix_small_strides(kernel, axis);
    /* Many rows of one tile each are not worth a loop each. */
    if (is_by_lines || !rows->axes.count ||
        !is_typically_less(kernel->stage, axis->extent, CPU_LANES + 1))
        rows->runs[0] = CPU_RUN;
    kernel->goes_down = shares_long_row(kernel);
}

static bool looks_up_rows(const FusedKernel *kernel, const Coordinate *along) {
    for (size_t i = 0; i < kernel->formulas.count; i++)
        if (is_row_lookup(kernel->stage, kernel->formulas.items[i], along)) return true;
    return false;
}

/* The narrowest tile that holds the row. A tile that is partly outside it costs as much as a whole
 * one, and cannot pass the caches by, so a row of a few tiles takes narrower ones, down to a cache
 * line, if they fit it better. */
static int32_t lanes_that_fit(FusedKernel *kernel, const Coordinate *along) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    for (int32_t lanes = CPU_TINY_LANES; lanes <= CPU_LANES; lanes *= 2)
        if (is_typically_less(stage, along->extent, lanes + 1)) return lanes;
    if (!is_typically_less(stage, along->extent, CPU_FITTED_ROW)) return CPU_LANES;
    int64_t line = sym_small_value(line_elements(&kernel->stores.items[0].reach));
    Sym last = sym_subtract(context, along->extent, sym_small(1));
    int32_t lanes = CPU_LANES;
    while (lanes > line && lanes > CPU_SHORT_LANES &&
           is_typically_less(stage, sym_modulo(context, last, sym_small(lanes)), lanes / 2))
        lanes /= 2;
    return lanes;
}

/* A short row that is looked up is a block, and where it can be, one tile. Even a tiny one beats
 * gathering across the rows, which have no stride. */
static bool tile_lookups(FusedKernel *kernel, Coordinate *along) {
    Stage *stage = kernel->stage;
    if (!looks_up_rows(kernel, along) || is_typically_less(stage, along->extent, 2) ||
        !is_typically_less(stage, along->extent, CPU_LONG_ROW))
        return false;
    int32_t lanes = lanes_that_fit(kernel, along);
    add_tiled(&kernel->rows, along, lanes, 1);
    Sym fits = sym_less_equal(stage->context, along->extent, sym_small(lanes));
    if (!sym_is(arguments_prefer(stage, fits), 1))
        kernel->rows.runs[0] = 0;
    else if (sym_same(fits, arguments_typical(stage, fits))) /* so that a row is plainly one tile */
        along->extent = sym_minimum(stage->context, along->extent, sym_small(lanes));
    kernel->looks_up = true;
    return true;
}

static bool tile_interleaved(FusedKernel *kernel, Coordinate *along, Coordinate *tiny) {
    Stage *stage = kernel->stage;
    Nest *rows = &kernel->rows;
    int32_t lanes = fix_tiny_extent(stage, tiny);
    if (!lanes) return false;
    fix_small_strides(kernel, along);
    const Reach *store = &kernel->stores.items[0].reach;
    if (!sym_is(stride_along(stage, store, along), lanes))
        stream_only_whole_lines(kernel, store, rows, along);
    add_tiled(rows, along, (int32_t)sym_small_value(line_elements(store)), 1);
    add_tiled(rows, tiny, lanes, 1);
    rows->runs[0] = CPU_RUN;
    return true;
}

static void tile_beside_tiny(FusedKernel *kernel, Coordinate *along, Coordinate *tiny) {
    if (tile_interleaved(kernel, along, tiny)) return;
    tile_one(kernel, along);
    kernel->goes_down = true; /* or else workers would write to the same lines */
}

void tile_pointwise(FusedKernel *kernel) {
    Coordinate *first = best_axis(kernel, &kernel->rows), *second = second_axis(kernel, first);
    if (!first) return;
    if (second && !runs_across(kernel, first, second) && tile_lookups(kernel, first)) return;
    if (second && is_tiny(kernel, first) && !is_tiny(kernel, second))
        tile_beside_tiny(kernel, second, first);
    else if (!runs_across(kernel, first, second))
        tile_one(kernel, first);
    else if (is_tiny(kernel, second))
        tile_beside_tiny(kernel, first, second);
    else
        tile_both(kernel, second, first);
}
