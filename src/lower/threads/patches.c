/* The launches that turn a staging kernel's tiles. Blocks may run in any order, so their pieces can
 * be mixed. */
#include "lower/threads/planner.h"

static const uint32_t STRIP_LENGTHS[] = {[RESULT_ROWS] = RESULT_STRIP_LENGTH,
                                         [SOURCE_ROWS] = SOURCE_STRIP_LENGTH};

/* A relay fits the first cache, and gives the result runs that are long enough to spread its
 * stores. */
enum { RELAY_RESULT_BYTES = 512, RELAY_SOURCE_LENGTH = 64, RELAY_PIECE_LENGTH = 32 };

static Sym extent_along(const Planner *planner, int axis) {
    return planner->staging->launch->operands.items[axis]->sym;
}

/* Of one thread a block. The writer is left in its kernel. */
static IrInstruction *open_launch(Planner *planner, const Sym *grid, Sym *indices) {
    Writer *writer = &planner->writer;
    IrInstruction *launch =
        context_copy(planner->context, planner->staging->launch, 1, sizeof *launch);
    launch->operands = (IrValues){0};
    launch->threads = 1;
    writer->block = launch->blocks[0] = NEW(planner->context, IrBlock);
    for (int axis = 0; axis < AXES; axis++) {
        APPEND(planner->context, launch->operands, write_scalar(writer, grid[axis]));
        indices[axis] = write_index(writer, launch, grid[axis]);
    }
    return launch;
}

/* Squares; or, where those would reorder a thread's elements, a few whole rows. */
static const Pieces *cut_squares(const Planner *planner) {
    uint32_t side = planner->side, width = planner->staging->tile.columns, rows = MOST_SIDE;
    const Pieces *squares = staging_cut(planner->staging, (Shape){side, side}, false);
    while (rows > LEAST_SIDE && rows * width > side * side) rows /= 2;
    return squares ? squares : staging_cut(planner->staging, (Shape){rows, width}, false);
}

IrInstruction *launch_by_blocks(Planner *planner) {
    const Pieces *pieces = cut_squares(planner);
    if (!pieces) return NULL;
    Sym grid[] = {extent_along(planner, 0), extent_along(planner, 1), extent_along(planner, 2)};
    Strip block = {.count = sym_small(1)};
    IrInstruction *launch = open_launch(planner, grid, block.first);
    return turn_strip(&planner->writer, planner->staging, pieces, block) ? launch : NULL;
}

/* Pieces with a square's area. */
static const Pieces *cut_strips(const Planner *planner, Role along) {
    uint32_t side = planner->side, few = side < STRIP_ROWS ? side : STRIP_ROWS;
    uint32_t many = side * side / few;
    return along == RESULT_ROWS ? staging_cut(planner->staging, (Shape){few, many}, false)
                                : staging_cut(planner->staging, (Shape){many, few}, true);
}

/* An axis of the grid, cut evenly into patches, none of which is empty. The clamps here and in
 * blocks_from only give ranges. */
typedef struct Patches {
    Sym extent, count, blocks;
    int64_t most; /* blocks */
} Patches;

static Patches cut_axis(const Planner *planner, Role role, uint32_t length) {
    Context *context = planner->context;
    uint32_t side = tile_along(planner, role);
    Sym extent = extent_along(planner, planner->axes[role]);
    int64_t most = (length + side - 1) / side;
    Sym count = sym_ceil_divide(context, extent, sym_small(most));
    Sym blocks = sym_ceil_divide(context, extent, sym_maximum(context, count, sym_small(1)));
    return (Patches){extent, count, sym_minimum(context, blocks, sym_small(most)), most};
}

/* In the patch that starts there. */
static Sym blocks_from(Context *context, const Patches *cut, Sym first) {
    Sym left = sym_subtract(context, cut->extent, first);
    return sym_maximum(context, sym_minimum(context, left, cut->blocks), sym_small(1));
}

/* From the indices of a new block: its place in its patch, its patch along the result's rows, and
 * the rest. So workers seldom write to the same line. The last patch may have places to spare. */
static Strip strip_at(const Planner *planner, const Patches *cuts, Role along, const Sym *indices) {
    Context *context = planner->context;
    Sym patch = sym_modulo(context, indices[2], cuts[SOURCE_ROWS].count);
    Sym first[] = {sym_multiply(context, indices[1], cuts[RESULT_ROWS].blocks),
                   sym_multiply(context, patch, cuts[SOURCE_ROWS].blocks),
                   sym_floor_divide(context, indices[2], cuts[SOURCE_ROWS].count)};
    first[other_than(along)] = sym_add(context, first[other_than(along)], indices[0]);
    Strip strip = {.count = blocks_from(context, &cuts[along], first[along]),
                   .axis = planner->axes[along]};
    for (int role = 0; role < AXES; role++) strip.first[planner->axes[role]] = first[role];
    return strip;
}

/* Each new block is a strip of the old. */
IrInstruction *launch_by_strips(Planner *planner, Role along) {
    Context *context = planner->context;
    Writer *writer = &planner->writer;
    const Pieces *pieces = cut_strips(planner, along);
    if (!pieces) return NULL;
    Role beside = other_than(along);
    Patches cuts[] = {cut_axis(planner, RESULT_ROWS, STRIP_LENGTHS[along]),
                      cut_axis(planner, SOURCE_ROWS, STRIP_LENGTHS[along])};
    Sym layers = extent_along(planner, planner->axes[NEITHER]), indices[AXES];
    Sym grid[] = {cuts[beside].blocks, cuts[RESULT_ROWS].count,
                  sym_multiply(context, cuts[SOURCE_ROWS].count, layers)};
    IrInstruction *launch = open_launch(planner, grid, indices);
    launch->hint_if = SYM_NONE;
    Strip strip = strip_at(planner, cuts, along, indices);
    Sym is_inside = sym_less(context, strip.first[planner->axes[beside]], cuts[beside].extent);
    IrInstruction *inside = write_construct(writer, IR_IF, write_scalar(writer, is_inside));
    writer->block = inside->blocks[0];
    bool is_turned = turn_strip(writer, planner->staging, pieces, strip);
    ir_append(writer->program, launch->blocks[0], inside);
    return is_turned ? launch : NULL;
}

typedef struct Patch {
    Sym first[AXES], counts[NEITHER];
    IrValue *relay;
    int64_t steps[NEITHER]; /* between its tiles there */
} Patch;

/* Single rows of the result, unless it takes several to have a register's worth of each stripe. */
static const Pieces *cut_relayed(const Planner *planner, Role along) {
    bool is_narrow = dtype_bytes(planner->staging->put->dtype) < 4;
    return along == SOURCE_ROWS
               ? staging_cut(planner->staging, (Shape){RELAY_PIECE_LENGTH, STRIP_ROWS}, true)
               : staging_cut(planner->staging, (Shape){is_narrow ? 4 : 1, RELAY_PIECE_LENGTH},
                             false);
}

/* Fills the relay along the source's rows, or empties it along the result's. */
static bool turn_patch(Planner *planner, const Patch *patch, Role along) {
    Context *context = planner->context;
    const Pieces *pieces = cut_relayed(planner, along);
    if (!pieces) return false;
    Role beside = other_than(along);
    Loop loop = loop_open(&planner->writer, patch->counts[beside]);
    Relay relay = {patch->relay, sym_multiply(context, loop.index, sym_small(patch->steps[beside])),
                   patch->steps[along], .is_filled = along == RESULT_ROWS};
    Strip strip = {{patch->first[0], patch->first[1], patch->first[2]},
                   patch->counts[along],
                   planner->axes[along],
                   relay};
    Sym *first = &strip.first[planner->axes[beside]];
    *first = sym_add(context, *first, loop.index);
    bool is_turned = turn_strip(&planner->writer, planner->staging, pieces, strip);
    loop_close(&planner->writer, loop);
    return is_turned;
}

/* Each new block is a patch of the old. */
IrInstruction *launch_by_relay(Planner *planner) {
    Context *context = planner->context;
    Writer *writer = &planner->writer;
    int64_t bytes = dtype_bytes(planner->staging->put->dtype);
    Patches cuts[] = {cut_axis(planner, RESULT_ROWS, (uint32_t)(RELAY_RESULT_BYTES / bytes)),
                      cut_axis(planner, SOURCE_ROWS, RELAY_SOURCE_LENGTH)};
    Sym layers = extent_along(planner, planner->axes[NEITHER]), indices[AXES];
    Sym grid[] = {cuts[RESULT_ROWS].count, cuts[SOURCE_ROWS].count, layers};
    IrInstruction *launch = open_launch(planner, grid, indices);
    launch->hint_if = SYM_NONE;
    Patch patch = {0};
    patch.first[planner->axes[NEITHER]] = indices[NEITHER];
    int64_t size = planner->staging->count + TARGET_LINE_BYTES / bytes; /* to spread the sets */
    for (Role role = RESULT_ROWS; role < NEITHER; role++) {
        Sym first = sym_multiply(context, indices[role], cuts[role].blocks);
        patch.first[planner->axes[role]] = first;
        patch.counts[role] = blocks_from(context, &cuts[role], first);
        patch.steps[role] = size;
        size *= cuts[role].most;
    }
    patch.relay = write_scratch(writer, (uint64_t)(size * bytes));
    /* It is this launch's alone, so it moves here from the prologue that all of them share. */
    write_append(writer,
                 writer->prologue.instructions.items[--writer->prologue.instructions.count]);
    bool is_turned =
        turn_patch(planner, &patch, SOURCE_ROWS) && turn_patch(planner, &patch, RESULT_ROWS);
    return is_turned ? launch : NULL;
}
