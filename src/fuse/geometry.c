/* How a kernel's loops lie over a CPU's lanes and workers. What depends on sizes is
 * decided by the arguments at hand, and tested by the launch plan. Nothing depends on the number of
 * workers. */
#include "fuse/kernel.h"
#include "stage/contract.h"
#include "stage/obligation.h"
#include "target/crowding.h"

enum {
    CPU_STRIP_LANES = 256, /* down a column, wide strips keep the prefetchers and the TLB in step */
    LIGHT_COST = 8,        /* up to this, a wide strip stays in registers and its code is small */
    MANY_ROWS = 256,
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

bool splits_bf16(const FusedKernel *kernel, const Coordinate *axis) {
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
void shuffle_bf16(Stage *stage, Nest *nest) {
    int64_t shifts[CPU_STRIP_LANES];
    int32_t lanes = nest->lanes[0], half = stage->target->vector_bits / 32;
    for (int32_t i = 0; i < lanes; i++) shifts[i] = i % half * 2 + i / half % 2 - i % (2 * half);
    nest->shuffle = sym_table(stage->context, shifts, (uint32_t)lanes);
}

void tile_along(FusedKernel *kernel, Nest *nest, Coordinate *axis, int32_t widest) {
    Stage *stage = kernel->stage;
    int32_t lanes =
        widest > CPU_LANES && !is_typically_less(stage, axis->extent, (int64_t)2 * widest) ? widest
        : is_typically_less(stage, axis->extent, CPU_LANES - CPU_SHORT_LANES + 1) ? CPU_SHORT_LANES
                                                                                  : CPU_LANES;
    add_tiled(nest, axis, lanes, 1);
    if (lanes >= CPU_LANES && splits_bf16(kernel, axis)) shuffle_bf16(stage, nest);
}

int64_t cost_of_turns(const FusedKernel *kernel) {
    int64_t cost = 0;
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        const Formula *formula = kernel->formulas.items[i];
        cost += formula->is_inner || !kernel->sweeps.count ? formula->own_cost : 0;
    }
    return cost;
}

size_t reduction_count(const FusedKernel *kernel) {
    size_t count = 0;
    for (size_t i = 0; i < kernel->sweeps.count; i++)
        count += kernel->sweeps.items[i]->reductions.count;
    return count;
}

static bool can_go_together(const FusedKernel *kernel) {
    return !kernel->part && kernel->nests.count == 1 && kernel->nests.items[0]->axes.count == 1 &&
           kernel->rows.axes.count;
}

/* Half a square spills less. It leaves half of each line that it reads for the next rows, so those
 * must not push each other out. */
static int32_t rows_of_square(const FusedKernel *kernel, const Coordinate *across,
                              const Coordinate *along) {
    Stage *stage = kernel->stage;
    const Reach *source = load_along(kernel, across);
    Sym pitch = source ? pitch_along(stage, source, along) : SYM_NONE;
    if (sym_same(pitch, SYM_NONE)) return CPU_SQUARE;
    Sym may_crowd = crowding_is_possible(stage->context, (Pitches){pitch, pitch});
    return sym_is(arguments_prefer(stage, may_crowd), 0) ? CPU_SQUARE / 2 : CPU_SQUARE;
}

/* The input runs across the rows and the rest along them: they meet in square tiles, which the
 * first sweep turns and keeps. */
static bool tile_turned_rows(FusedKernel *kernel, Coordinate *across, Coordinate *along) {
    Nest *nest = kernel->nests.items[0];
    if (!runs_across(kernel, along, across) || is_tiny(kernel, across)) return false;
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        Formula *load = kernel->formulas.items[i];
        if (load->kind == FORMULA_LOAD && reach_is_contiguous(kernel->stage, &load->reach, across))
            load->cost = HEAVY_COST;
    }
    add_tiled(&kernel->rows, across, rows_of_square(kernel, across, along), 1);
    add_tiled(nest, along, CPU_SQUARE, 1);
    return true;
}

Sym are_many_rows(Context *context, Sym count) {
    return sym_less_equal(context, sym_small(MANY_ROWS), count);
}

int32_t rows_abreast(const FusedKernel *kernel) {
    bool is_both =
        kernel->rows.tiled_count && kernel->nests.count && kernel->nests.items[0]->tiled_count;
    return is_both ? kernel->rows.lanes[0] : 1;
}

int32_t rows_together(const FusedKernel *kernel) {
    if (kernel->batch) return kernel->batch;
    return kernel->rows.tiled_count ? kernel->rows.lanes[0] : 1;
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
    if (tile_interleaved_sweeps(kernel, across, along)) return;
    if (lanes_go_across(kernel, across, along)) {
        tile_along(kernel, &kernel->rows, across, widest_strip(kernel));
        return;
    }
    if (along && can_go_together(kernel) &&
        (tile_turned_rows(kernel, across, along) || tile_batch(kernel, along) ||
         tile_abreast(kernel, along)))
        return;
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
        tile_pointwise(kernel);
    choose_stashes(kernel);
    align_streams(kernel);
    choose_lookaheads(kernel);
    if (kernel->batch) choose_handovers(kernel);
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
