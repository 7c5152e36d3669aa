/* What a CPU's kernel prefetches. The processor follows a stream by itself, but not across a sweep
 * that reads nothing new, nor where a tile is read from several places. */
#include "fuse/kernel.h"
#include "stage/contract.h"

enum {
    LONGEST_ROW = 128 << 10, /* a longer one would leave the cache before its turn */
    ELEMENTS_IN_FLIGHT = 4096,
    SPARE_COST = 12,
    TILES_AHEAD = 2,
    PATCH_DISTANCE = 64,
    FOLDED_DISTANCE = 4096,
    LONE_DISTANCE = 8192,
    GAPPED_DISTANCE = 1024,
    LONG_ROW_DISTANCE = 4096,
    SHORT_ROW_DISTANCE = 512,
    STRIP_DISTANCE = 12, /* rows of a wide strip of f32; narrower ones go twice as far */
    WIDE_STRIP = 256,
    SHORT_STRIP = 128, /* in rows */
    LOOKUPS_AHEAD = 24,
};

/* Those that move with its coordinate, and run along `lanes`; if `among` is not NULL, those in it.
 */
static void add_loads(FusedKernel *kernel, Lookahead *lookahead, const Map *among,
                      const Coordinate *lanes) {
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        const Formula *load = kernel->formulas.items[i];
        if (load->kind != FORMULA_LOAD || load->operands.count ||
            (among && !map_get(among, (uintptr_t)load)))
            continue;
        Sym stride = stride_along(kernel->stage, &load->reach, lookahead->along);
        if (!sym_same(stride, SYM_NONE) && !sym_is(stride, 0) &&
            reach_is_contiguous(kernel->stage, &load->reach, lanes))
            APPEND(kernel->stage->context, lookahead->reaches, &load->reach);
    }
}

static Lookahead look_along(FusedKernel *kernel, const Nest *nest, Coordinate *along,
                            int32_t distance) {
    Lookahead lookahead = {along, distance};
    add_loads(kernel, &lookahead, NULL, nest->tiled[0]);
    return lookahead;
}

/* What an earlier sweep has kept is only read. */
static int64_t cost_in(FusedKernel *kernel, const Sweep *sweep, const Formula *formula, Map *seen) {
    if (!formula || !formula->is_inner || map_get(seen, (uintptr_t)formula)) return 0;
    map_set(kernel->stage->context, seen, (uintptr_t)formula, kernel);
    bool is_kept = (formula->stash && kernel->stash_length) || formula->output;
    if (is_kept && formula->first_sweep != sweep) return 1;
    int64_t cost = formula->own_cost;
    for (size_t i = 0; i < formula->operands.count; i++)
        cost += cost_in(kernel, sweep, formula->operands.items[i], seen);
    return cost;
}

/* Also puts in `seen` the formulas that a turn evaluates. */
static int64_t cost_of_sweep(FusedKernel *kernel, const Sweep *sweep, Map *seen) {
    int64_t cost = 0;
    for (size_t i = 0; i < sweep->reductions.count; i++)
        cost += cost_in(kernel, sweep, sweep->reductions.items[i]->operands.items[0], seen);
    for (size_t i = 0; i < sweep->stores.count; i++)
        cost += cost_in(kernel, sweep, sweep->stores.items[i].formula, seen);
    return cost;
}

/* For what the sweep itself loads. */
static void look_along_sweep(FusedKernel *kernel, Sweep *sweep, Lookahead lookahead,
                             const Coordinate *lanes) {
    Map read = {0};
    cost_of_sweep(kernel, sweep, &read);
    sweep->lookahead = lookahead;
    add_loads(kernel, &sweep->lookahead, &read, lanes);
}

/* NULL where the results stay in the caches and no sweep has time to spare. */
static Sweep *slowest_later_sweep(FusedKernel *kernel) {
    Sweep *slowest = NULL;
    int64_t most = 0;
    for (size_t i = 1; i < kernel->sweeps.count; i++) {
        int64_t cost = cost_of_sweep(kernel, kernel->sweeps.items[i], &(Map){0});
        if (cost < most) continue;
        most = cost;
        slowest = kernel->sweeps.items[i];
    }
    return kernel->streams || most >= SPARE_COST || !slowest->stores.count ? slowest : NULL;
}

static void add_stores(FusedKernel *kernel, Lookahead *lookahead, const Store *stores, size_t count,
                       const Coordinate *lanes) {
    for (size_t i = 0; i < count; i++) {
        const Reach *reach = &stores[i].reach;
        if (reach_is_contiguous(kernel->stage, reach, lanes) &&
            !sym_same(stride_along(kernel->stage, reach, lookahead->along), SYM_NONE))
            APPEND(kernel->stage->context, lookahead->reaches, reach);
    }
}

/* For results that stay in the caches: a middle sweep fetches the lines that the last will write,
 * which itself fetches what the next row reads. */
static void look_to_stores(FusedKernel *kernel, Sweep *middle, Sweep *last, Lookahead next_row) {
    middle->lookahead = (Lookahead){next_row.along, 0};
    add_stores(kernel, &middle->lookahead, last->stores.items, last->stores.count,
               last->nest->tiled[0]);
    last->lookahead = next_row;
}

/* The next row is too far off, so each sweep looks further along its own. But where a light one
 * also stores into the caches, their queues are full already. */
static void look_along_long_row(FusedKernel *kernel, const Nest *nest) {
    if (kernel->sweeps.items[0]->stores.count && !kernel->streams &&
        cost_of_turns(kernel) < HEAVY_COST)
        return;
    for (size_t i = 0; i < kernel->sweeps.count; i++)
        look_along_sweep(kernel, kernel->sweeps.items[i],
                         (Lookahead){nest->tiled[0], LONG_ROW_DISTANCE}, nest->tiled[0]);
}

/* Rows abreast are too short and too many for the processor to follow, so each sweep fetches what
 * it will read and write in the next ones. */
static void look_tiles_ahead(FusedKernel *kernel, const Nest *nest) {
    Lookahead next = {kernel->rows.tiled[0], TILES_AHEAD * rows_abreast(kernel)};
    Sweep *reader = kernel->sweeps.items[0];
    for (size_t i = 1; i < kernel->sweeps.count; i++)
        if (cost_of_sweep(kernel, kernel->sweeps.items[i], &(Map){0}) >= HEAVY_COST)
            reader = kernel->sweeps.items[i];
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        Sweep *sweep = kernel->sweeps.items[i];
        sweep->lookahead = next;
        if (sweep == reader) add_loads(kernel, &sweep->lookahead, NULL, nest->tiled[0]);
        add_stores(kernel, &sweep->lookahead, sweep->stores.items, sweep->stores.count,
                   nest->tiled[0]);
    }
}

/* Whether it has chosen, for rows abreast that come from memory. */
static bool look_abreast(FusedKernel *kernel, const Nest *nest) {
    Coordinate *row = kernel->rows.tiled[0];
    if (!runs_across(kernel, nest->tiled[0], row)) {
        if (!kernel->streams) look_tiles_ahead(kernel, nest);
        return !kernel->streams;
    }
    if (rows_abreast(kernel) == CPU_SQUARE) return false;
    /* Half squares leave the second sweep time to fetch the next lines of a transposed input. */
    Lookahead *lookahead = &kernel->sweeps.items[1]->lookahead;
    *lookahead = (Lookahead){row, CPU_SQUARE};
    add_loads(kernel, lookahead, NULL, row);
    return true;
}

/* Memory takes longer to answer than a short row does to sweep. */
static Sym rows_in_flight(Context *context, const Lookahead *lookahead, Sym length) {
    Sym one = sym_small(1),
        each = sym_multiply(context, length, sym_small((int64_t)lookahead->reaches.count));
    return sym_maximum(
        context, one,
        sym_floor_divide(context, sym_small(ELEMENTS_IN_FLIGHT), sym_maximum(context, each, one)));
}

static void look_to_next_row(FusedKernel *kernel, const Nest *nest) {
    Stage *stage = kernel->stage;
    Coordinate *row = kernel->rows.tiled_count ? kernel->rows.tiled[0] : innermost(&kernel->rows);
    size_t count = kernel->sweeps.count;
    Sym is_long = sym_less(stage->context, sym_small(LONGEST_ROW), nest->tiled[0]->extent);
    if (!kernel->rows.tiled_count && sym_is(arguments_prefer(stage, is_long), 1)) {
        look_along_long_row(kernel, nest);
        return;
    }
    if (count < 2 || !row || innermost(nest)) return;
    if (rows_abreast(kernel) > 1 && kernel->outgrows_caches && look_abreast(kernel, nest)) return;
    Sweep *slowest = slowest_later_sweep(kernel), *last = last_sweep(kernel);
    bool has_middle =
        count > 2 && last->stores.count && !kernel->streams && rows_abreast(kernel) == 1;
    if (!slowest && !has_middle) return;
    Lookahead next_row = look_along(kernel, nest, row, rows_together(kernel));
    if (rows_together(kernel) == 1 && (kernel->outgrows_caches || !last->stores.count))
        next_row.scale = rows_in_flight(stage->context, &next_row, nest->tiled[0]->extent);
    if (has_middle) {
        look_to_stores(kernel, kernel->sweeps.items[count - 2], last, next_row);
        return;
    }
    slowest->lookahead = next_row;
    if (!kernel->streams || slowest != last) return;
    /* Memory would idle outside the sweep that writes, so the one before it asks too. */
    kernel->sweeps.items[count - 2]->lookahead = next_row;
    last->lookahead.distance *= 2;
}

static bool has_short_sweeps(const FusedKernel *kernel) {
    Stage *stage = kernel->stage;
    Sym longest = sym_small(0);
    for (size_t i = 0; i < kernel->nests.count; i++)
        longest = sym_maximum(stage->context, longest, nest_count(stage, kernel->nests.items[i]));
    return is_typically_less(stage, longest, SHORT_STRIP);
}

/* A strip is a few cache lines of each row, which is too little for the processor to follow. Much
 * of what is further down a short one is outside the tensor, so it fetches a later strip. */
static void look_down_strips(FusedKernel *kernel) {
    bool is_wide = kernel->rows.lanes[0] >= WIDE_STRIP && !kernel->rows.shuffle.word;
    bool is_short = has_short_sweeps(kernel);
    int32_t distance = is_wide ? STRIP_DISTANCE : 2 * STRIP_DISTANCE;
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        Sweep *sweep = kernel->sweeps.items[i];
        Coordinate *down = innermost(sweep->nest);
        if (!down) continue;
        sweep->is_backward = i % 2 && !is_short;
        Lookahead ahead = is_short ? (Lookahead){kernel->rows.tiled[0], WIDE_STRIP}
                                   : (Lookahead){down, sweep->is_backward ? -distance : distance};
        look_along_sweep(kernel, sweep, ahead, kernel->rows.tiled[0]);
        if (kernel->outgrows_caches && !kernel->streams && sweep == last_sweep(kernel))
            add_stores(kernel, &sweep->lookahead, sweep->stores.items, sweep->stores.count,
                       kernel->rows.tiled[0]);
    }
}

/* One stream alone is not followed far enough ahead to keep memory busy, nor are the parts of a
 * folded row. What neighbouring rows share is in the cache already. */
static void look_along_streams(FusedKernel *kernel) {
    const Nest *rows = &kernel->rows;
    bool is_folded = kernel->seam.is_folded;
    Lookahead all =
        look_along(kernel, rows, rows->tiled[0], is_folded ? FOLDED_DISTANCE : LONE_DISTANCE);
    Lookahead own = {all.along, all.distance};
    for (size_t i = 0; i < all.reaches.count; i++) {
        const Reach *reach = all.reaches.items[i];
        if (!innermost(rows) || !sym_is(stride_along(kernel->stage, reach, innermost(rows)), 0))
            APPEND(kernel->stage->context, own.reaches, reach);
    }
    if (is_folded || own.reaches.count == 1) kernel->lookahead = own;
}

/* To the next block if each is one tile high; else along a band, or along the tiles' rows. Results
 * that cannot pass the caches by must be fetched too. */
static void look_across_tiles(FusedKernel *kernel) {
    const Nest *rows = &kernel->rows;
    Lookahead *lookahead = &kernel->lookahead;
    if (kernel->follows_result)
        *lookahead = (Lookahead){rows->tiled[0], PATCH_DISTANCE, .ends_of = rows->tiled[1]};
    else if (rows->runs[0] == rows->lanes[0])
        *lookahead = (Lookahead){rows->tiled[0], rows->lanes[0]};
    else if (rows->runs[0] > rows->runs[1])
        *lookahead = (Lookahead){rows->tiled[0], TILES_AHEAD * rows->lanes[0]};
    else
        *lookahead = (Lookahead){rows->tiled[1], PATCH_DISTANCE};
    for (size_t i = 0; i < COUNT_OF(rows->tiled); i++) {
        add_loads(kernel, lookahead, NULL, rows->tiled[i]);
        if (!kernel->streams)
            add_stores(kernel, lookahead, kernel->stores.items, kernel->stores.count,
                       rows->tiled[i]);
    }
}

static void look_up_ahead(FusedKernel *kernel) {
    Stage *stage = kernel->stage;
    kernel->lookahead = (Lookahead){innermost(&kernel->rows), LOOKUPS_AHEAD, .reads_indices = true};
    for (size_t i = 0; i < kernel->formulas.count; i++)
        if (is_row_lookup(stage, kernel->formulas.items[i], kernel->rows.tiled[0]))
            APPEND(stage->context, kernel->lookahead.reaches, &kernel->formulas.items[i]->reach);
}

/* Loads with gaps are masked, and the processor does not follow those. Gives whether there are any.
 */
static bool look_along_gaps(FusedKernel *kernel, const Nest *nest, Lookahead *lookahead) {
    Lookahead all = look_along(kernel, nest, nest->tiled[0], GAPPED_DISTANCE);
    for (size_t i = 0; i < all.reaches.count; i++) {
        if (!all.reaches.items[i]->nearly_along) continue;
        *lookahead = all;
        return true;
    }
    return false;
}

/* Whether the processor is given no load that it would follow. */
static bool is_all_masked(const Nest *rows, const Lookahead *loads) {
    for (size_t i = 0; i < loads->reaches.count; i++)
        if (loads->reaches.items[i]->nearly_along) return true;
    return rows->runs[0] == rows->lanes[0] && !sym_is(rows->tiled[0]->extent, rows->runs[0]);
}

/* Several streams in the caches leave no time for it, and a wide result that is fetched from memory
 * to be written leaves no room. */
static void look_down_short_rows(FusedKernel *kernel) {
    const Nest *rows = &kernel->rows;
    int32_t elements = kernel->outgrows_caches ? 4 * SHORT_ROW_DISTANCE : SHORT_ROW_DISTANCE;
    Lookahead all = look_along(kernel, rows, innermost(rows), elements / rows->runs[0]);
    bool is_masked = is_all_masked(rows, &all);
    if (is_masked && kernel->outgrows_caches && !kernel->streams)
        add_stores(kernel, &all, kernel->stores.items, kernel->stores.count, rows->tiled[0]);
    bool pays = kernel->outgrows_caches
                    ? kernel->streams || is_narrow(&kernel->stores.items[0].reach)
                    : all.reaches.count == 1;
    if (is_masked || pays) kernel->lookahead = all;
}

static void look_along_interleaved(FusedKernel *kernel, const Nest *nest) {
    if (!nest->tiled_count) return;
    Coordinate *row = kernel->rows.tiled[0], *swept = nest->tiled[0];
    look_along_sweep(kernel, kernel->sweeps.items[0],
                     (Lookahead){nest->is_unrolled ? row : swept, SHORT_ROW_DISTANCE},
                     nest->is_unrolled ? swept : row);
}

static void look_along_rows(FusedKernel *kernel, const Nest *nest) {
    look_to_next_row(kernel, nest);
    for (size_t i = 0; i < kernel->sweeps.count; i++)
        if (kernel->sweeps.items[i]->lookahead.reaches.count) return;
    look_along_gaps(kernel, nest, &kernel->sweeps.items[0]->lookahead);
}

void choose_lookaheads(FusedKernel *kernel) {
    const Nest *rows = &kernel->rows;
    if (kernel->is_interleaved)
        look_along_interleaved(kernel, kernel->nests.items[0]);
    else if (kernel->nests.count == 1 && kernel->nests.items[0]->tiled_count)
        look_along_rows(kernel, kernel->nests.items[0]);
    else if (runs_down_strips(kernel))
        look_down_strips(kernel);
    else if (rows->tiled_count == 2 && kernel->outgrows_caches)
        look_across_tiles(kernel);
    else if (rows->is_unrolled)
        look_down_short_rows(kernel);
    else if (kernel->looks_up)
        look_up_ahead(kernel);
    else if (rows->tiled_count == 1 && !look_along_gaps(kernel, rows, &kernel->lookahead) &&
             kernel->streams)
        look_along_streams(kernel);
}
