/* How a kernel's loops lie over a CPU's lanes and workers. What depends on sizes is
 * decided by the arguments at hand, and tested by the launch plan. Nothing depends on the number of
 * workers. */
#include "fuse/kernel.h"
#include "stage/contract.h"
#include "stage/obligation.h"

enum {
    CPU_LANES = 64, /* a few registers, so that sums do not wait on each other */
    CPU_SHORT_LANES = 16,
    CPU_TINY_LANES = 4,
    CPU_LONG_ROW = 1536,
    CPU_STRIP_LANES = 256, /* down a column, wide strips keep the prefetchers and the TLB in step */
    LIGHT_COST = 8,        /* up to this, a wide strip stays in registers and its code is small */
    HEAVY_COST = 16,
    CPU_SQUARE = 16,
    /* What a pointwise block takes: along one axis, along each of two, or as a band across two. */
    CPU_RUN = 4096,
    CPU_SQUARE_RUN = 128,
    CPU_BAND_LENGTH = 1024,
    CPU_BAND_WIDTH = 32,
    CPU_PATCHED_BYTES = 16 << 20,
    CPU_PATCH_LENGTH = 64, /* of a band along the stores */
    CPU_BUSY_BLOCKS = 16,
    CPU_WORTHY_TURNS = 1024,
    ACCURATE_TURNS = 1 << 14, /* of one running sum */
};

bool is_typically_less(Stage *stage, Sym extent, int64_t limit) {
    return sym_is(arguments_prefer(stage, sym_less(stage->context, extent, sym_small(limit))), 1);
}

void add_tiled(Nest *nest, Coordinate *axis, int32_t lanes, int32_t threads) {
    remove_axis(nest, axis);
    nest->tiled[nest->tiled_count] = axis;
    nest->lanes[nest->tiled_count] = lanes;
    nest->runs[nest->tiled_count] = lanes * threads;
    nest->threads[nest->tiled_count++] = threads;
}

/* Whether evens_then_odds serves: all that moves along the axis is bf16. */
static bool splits_bf16(const FusedKernel *kernel, const Coordinate *axis) {
    if (!target_has_avx512(kernel->stage->target)) return false;
    for (size_t i = 0; i < kernel->reaches.count; i++) {
        const Reach *reach = &kernel->reaches.items[i];
        Sym stride = stride_along(kernel->stage, reach, axis);
        if (!sym_is(stride, 0) && !(sym_is(stride, 1) && reach->tensor->dtype == MUNTIN_BF16))
            return false;
    }
    return votes_for(kernel, axis) > 0;
}

/* A register of bf16 becomes its even elements in f32 by a shift, and its odd ones by a mask. In
 * their own order they would need permutations. */
static Sym evens_then_odds(Stage *stage, int32_t lanes) {
    int64_t shifts[CPU_STRIP_LANES];
    int32_t half = stage->target->vector_bits / 32;
    for (int32_t i = 0; i < lanes; i++) shifts[i] = i % half * 2 + i / half % 2 - i % (2 * half);
    return sym_table(stage->context, shifts, (uint32_t)lanes);
}

static void tile_along(FusedKernel *kernel, Nest *nest, Coordinate *axis, int32_t widest) {
    Stage *stage = kernel->stage;
    int32_t lanes =
        widest > CPU_LANES && !is_typically_less(stage, axis->extent, (int64_t)2 * widest) ? widest
        : is_typically_less(stage, axis->extent, CPU_LANES - CPU_SHORT_LANES + 1) ? CPU_SHORT_LANES
                                                                                  : CPU_LANES;
    add_tiled(nest, axis, lanes, 1);
    if (lanes >= CPU_LANES && splits_bf16(kernel, axis))
        nest->shuffle = evens_then_odds(stage, lanes);
}

/* A CPU writes memory in any order at about one speed, but reads it best in long runs. While much
 * of a result stays in the caches, it matters more that no two workers write to one line. */
static bool reads_in_bands(const FusedKernel *kernel, const Coordinate *written) {
    if (!kernel->outgrows_caches || kernel->streams) return kernel->streams;
    return is_typically_less(kernel->stage, written->extent, CPU_PATCH_LENGTH) ||
           has_more_bytes(kernel->stage, kernel->stores.items[0].reach.tensor, CPU_PATCHED_BYTES);
}

/* Tensors that run different ways meet in tiles. */
static void tile_both(FusedKernel *kernel, Coordinate *outer, Coordinate *inner) {
    Nest *rows = &kernel->rows;
    const Reach *store = &kernel->stores.items[0].reach;
    const Coordinate *written = reach_is_contiguous(kernel->stage, store, outer) ? outer : inner;
    stream_only_whole_lines(kernel, store, rows, written);
    bool is_narrow = DTYPES[store->tensor->dtype].bits < 32;
    /* Narrow elements take twice the lanes along the inner axis, or wherever whole lines must
     * stream. */
    const Coordinate *doubled = !is_narrow ? NULL : kernel->streams ? written : inner;
    add_tiled(rows, outer, doubled == outer ? 2 * CPU_SQUARE : CPU_SQUARE, 1);
    add_tiled(rows, inner, doubled == inner ? 2 * CPU_SQUARE : CPU_SQUARE, 1);
    bool is_banded = reads_in_bands(kernel, written);
    rows->runs[0] = is_banded ? CPU_BAND_LENGTH : CPU_BAND_WIDTH;
    rows->runs[1] = kernel->streams ? CPU_BAND_WIDTH : CPU_PATCH_LENGTH;
    if (is_narrow && is_banded && !kernel->streams) rows->runs[1] *= 2;
    if (has_load_along(kernel, inner)) rows->runs[0] = rows->runs[1] = CPU_SQUARE_RUN;
}

/* Of a pointwise kernel's one tile, or of a turn of each sweep. */
static int64_t cost_of_turns(const FusedKernel *kernel) {
    int64_t cost = 0;
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        const Formula *formula = kernel->formulas.items[i];
        cost += formula->is_inner || !kernel->sweeps.count ? formula->own_cost : 0;
    }
    return cost;
}

/* Memory serves several streams best a line at a time from each, if the arithmetic keeps up. */
static bool goes_line_by_line(const FusedKernel *kernel, const Coordinate *axis) {
    size_t loads = 0;
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        const Formula *load = kernel->formulas.items[i];
        loads += load->kind == FORMULA_LOAD &&
                 sym_is(stride_along(kernel->stage, &load->reach, axis), 1);
    }
    bool is_narrow = DTYPES[kernel->stores.items[0].reach.tensor->dtype].bits < 32;
    return kernel->streams && loads > 1 && !is_narrow && cost_of_turns(kernel) < 2 * HEAVY_COST;
}

static void tile_one(FusedKernel *kernel, Coordinate *axis) {
    Nest *rows = &kernel->rows;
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
}

static bool looks_up_rows(const FusedKernel *kernel, const Coordinate *along) {
    for (size_t i = 0; i < kernel->formulas.count; i++)
        if (is_row_lookup(kernel->stage, kernel->formulas.items[i], along)) return true;
    return false;
}

/* A short row that is looked up is a block, and where it can be, one tile. Even a tiny one beats
 * gathering across the rows, which have no stride. */
static bool tile_lookups(FusedKernel *kernel, Coordinate *along) {
    Stage *stage = kernel->stage;
    if (!looks_up_rows(kernel, along) || is_typically_less(stage, along->extent, 2) ||
        !is_typically_less(stage, along->extent, CPU_LONG_ROW))
        return false;
    int32_t lanes = CPU_TINY_LANES;
    while (lanes < CPU_LANES && !is_typically_less(stage, along->extent, lanes + 1)) lanes *= 2;
    add_tiled(&kernel->rows, along, lanes, 1);
    Sym fits = sym_less_equal(stage->context, along->extent, sym_small(lanes));
    if (!sym_is(arguments_prefer(stage, fits), 1))
        kernel->rows.runs[0] = 0;
    else if (sym_same(fits, arguments_typical(stage, fits))) /* so that a row is plainly one tile */
        along->extent = sym_minimum(stage->context, along->extent, sym_small(lanes));
    kernel->looks_up = true;
    return true;
}

static void arrange_pointwise(FusedKernel *kernel) {
    Coordinate *first = best_axis(kernel, &kernel->rows), *second = second_axis(kernel, first);
    if (!first) return;
    if (second && !runs_across(kernel, first, second) && tile_lookups(kernel, first)) return;
    if (second && is_tiny(kernel, first) && !is_tiny(kernel, second))
        tile_one(kernel, second);
    else if (!runs_across(kernel, first, second) || is_tiny(kernel, second))
        tile_one(kernel, first);
    else
        tile_both(kernel, second, first);
}

size_t reduction_count(const FusedKernel *kernel) {
    size_t count = 0;
    for (size_t i = 0; i < kernel->sweeps.count; i++)
        count += kernel->sweeps.items[i]->reductions.count;
    return count;
}

static bool can_go_abreast(const FusedKernel *kernel) {
    return !kernel->part && kernel->nests.count == 1 && kernel->nests.items[0]->axes.count == 1 &&
           kernel->rows.axes.count;
}

/* A row shorter than `tiny` goes with four times the usual number of others, and one shorter than
 * `brief` with twice. Each row of each tensor is a stream, and a processor follows only so many. */
typedef struct RowLengths {
    int64_t tiny, brief;
} RowLengths;

static RowLengths row_lengths(const FusedKernel *kernel, const Coordinate *along) {
    static const RowLengths BY_TENSORS[] = {{128, 768}, {64, 256}, {0, 128}};
    const Coordinate *row = kernel->rows.axes.items[kernel->rows.axes.count - 1];
    size_t tensors = 0;
    for (size_t i = 0; i < kernel->reaches.count && tensors < COUNT_OF(BY_TENSORS); i++) {
        const Reach *reach = &kernel->reaches.items[i];
        tensors +=
            reach_is_contiguous(kernel->stage, reach, along) && moves_along(kernel, reach, row);
    }
    RowLengths lengths = BY_TENSORS[tensors ? tensors - 1 : 0];
    if (reduction_count(kernel) > 2)
        lengths.tiny = 0; /* their totals would not fit the registers */
    return lengths;
}

/* Each sweep of a short row waits for the last one's reduction, and a register holds too little of
 * that to hide it. So several rows share the registers, and the reductions' shuffles. */
static bool tile_abreast(FusedKernel *kernel, Coordinate *along) {
    Stage *stage = kernel->stage;
    Nest *rows = &kernel->rows, *nest = kernel->nests.items[0];
    if (!can_go_abreast(kernel)) return false;
    RowLengths lengths = row_lengths(kernel, along);
    bool is_short = is_typically_less(stage, along->extent, lengths.brief);
    bool is_shortest =
        is_short && lengths.tiny && is_typically_less(stage, along->extent, lengths.tiny);
    bool splits = !is_short && splits_bf16(kernel, along);
    bool waits_for_memory = kernel->streams || (!splits && cost_of_turns(kernel) < HEAVY_COST);
    if (!is_short && (waits_for_memory || !is_typically_less(stage, along->extent, CPU_LONG_ROW)))
        return false;
    int32_t lanes = splits ? 2 * CPU_SHORT_LANES : CPU_SHORT_LANES;
    int32_t count = (stage->target->has_many_registers ? 4 : 2) << (is_short + is_shortest);
    add_tiled(rows, rows->axes.items[rows->axes.count - 1], count, 1);
    add_tiled(nest, along, lanes, 1);
    if (splits) nest->shuffle = evens_then_odds(stage, lanes);
    return true;
}

/* The input runs across the rows and the rest along them: they meet in square tiles, which the
 * first sweep turns and keeps. */
static bool tile_squares(FusedKernel *kernel, Coordinate *across, Coordinate *along) {
    Nest *nest = kernel->nests.items[0];
    if (!can_go_abreast(kernel) || !runs_across(kernel, along, across) || is_tiny(kernel, across))
        return false;
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        Formula *load = kernel->formulas.items[i];
        if (load->kind == FORMULA_LOAD && reach_is_contiguous(kernel->stage, &load->reach, across))
            load->cost = HEAVY_COST;
    }
    add_tiled(&kernel->rows, across, CPU_SQUARE, 1);
    add_tiled(nest, along, CPU_SQUARE, 1);
    return true;
}

int32_t rows_abreast(const FusedKernel *kernel) {
    bool is_both =
        kernel->rows.tiled_count && kernel->nests.count && kernel->nests.items[0]->tiled_count;
    return is_both ? kernel->rows.lanes[0] : 1;
}

bool runs_down_strips(const FusedKernel *kernel) {
    return kernel->rows.tiled_count && kernel->nests.count && !kernel->nests.items[0]->tiled_count;
}

/* Each reduction holds registers across the strip. For a large result, a longer compile is worth
 * fewer, longer reads. */
static int32_t widest_strip(const FusedKernel *kernel) {
    if (cost_of_turns(kernel) <= LIGHT_COST)
        return reduction_count(kernel) > 1 ? CPU_STRIP_LANES / 2 : CPU_STRIP_LANES;
    return kernel->streams ? CPU_STRIP_LANES / 2 : CPU_LANES;
}

static void arrange_sweeps(FusedKernel *kernel) {
    Coordinate *across = best_axis(kernel, &kernel->rows), *along = swept_axis(kernel);
    if (lanes_go_across(kernel, across, along)) {
        tile_along(kernel, &kernel->rows, across, widest_strip(kernel));
        return;
    }
    if (along && (tile_squares(kernel, across, along) || tile_abreast(kernel, along))) return;
    for (size_t i = 0; i < kernel->nests.count; i++) {
        Nest *nest = kernel->nests.items[i];
        if (nest->axes.count) tile_along(kernel, nest, best_axis(kernel, nest), CPU_LANES);
    }
}

Sym nest_count(Stage *stage, const Nest *nest) {
    Sym extents[MUNTIN_MAX_RANK];
    for (size_t i = 0; i < nest->axes.count; i++) extents[i] = nest->axes.items[i]->extent;
    return extents_product(stage, extents, (int32_t)nest->axes.count);
}

Sym nest_turns(Stage *stage, const Nest *nest) {
    Sym factors[3] = {nest_count(stage, nest)};
    for (int32_t i = 0; i < nest->tiled_count; i++) {
        Sym width = sym_small((int64_t)nest->lanes[i] * nest->threads[i]);
        factors[i + 1] = sym_ceil_divide(stage->context, nest->tiled[i]->extent, width);
    }
    return extents_product(stage, factors, nest->tiled_count + 1);
}

void kernel_arrange(FusedKernel *kernel) {
    kernel->threads = kernel->team = 1;
    simplify_axes(kernel);
    choose_streaming(kernel);
    if (target_is_gpu(kernel->stage->target)) {
        arrange_teams(kernel);
        return;
    }
    if (kernel->sweeps.count)
        arrange_sweeps(kernel);
    else
        arrange_pointwise(kernel);
    choose_stashes(kernel);
    align_streams(kernel);
    choose_lookaheads(kernel);
}

static Sharing worker_sharing(FusedKernel *kernel, const Sweep *sweep) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    /* In parts, a large normalisation reads memory again for each sweep, and a few cores fill it.
     */
    bool is_read_again =
        kernel->outgrows_caches && kernel->sweeps.count > 1 && cost_of_turns(kernel) < HEAVY_COST;
    int64_t blocks = is_read_again ? CPU_BUSY_BLOCKS / 2 : CPU_BUSY_BLOCKS;
    Sym turns = nest_turns(stage, sweep->nest);
    Sym is_starved =
        sym_and(context, sym_less(context, nest_turns(stage, &kernel->rows), sym_small(blocks)),
                sym_less(context, sym_small((int64_t)4 * CPU_WORTHY_TURNS), turns));
    return (Sharing){turns, sym_small(CPU_WORTHY_TURNS), is_starved, sym_small(2 * blocks)};
}

Sym sweep_parts(FusedKernel *kernel, const Sweep *sweep) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    Sharing sharing = (target_is_gpu(stage->target) ? team_sharing : worker_sharing)(kernel, sweep);
    Sym turns = sharing.turns;
    Sym is_long = sym_and(context, sym_small(sweep->reductions.count > 0),
                          sym_less(context, sym_small(ACCURATE_TURNS), turns));
    Sym needs_parts = arguments_settle(stage, sym_or(context, sharing.is_starved, is_long));
    bool must_suit_any = stage->entry->breadth && !sym_is_constant(needs_parts);
    if (!sym_is(needs_parts, 1) && !must_suit_any) return SYM_NONE;
    if (must_suit_any) turns = sym_maximum(context, turns, sym_small(1));
    Sym shared_out =
        sym_minimum(context, sym_ceil_divide(context, turns, sharing.worthy), sharing.enough);
    return sym_maximum(context, shared_out,
                       sym_ceil_divide(context, turns, sym_small(ACCURATE_TURNS / 2)));
}
