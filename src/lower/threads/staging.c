/* Recognises the kernel, and works out by numbers, not by form, where each element goes. So it
 * matters neither how the threads' layout is written, nor how the tile is padded or swizzled. */
#include "lower/threads/staging.h"

#include "lower/threads/widening.h"
#include "sym/lanes.h"
#include <stdlib.h>

enum {
    MOST_ELEMENTS = 128 * 128,
    MOST_INSTRUCTIONS = 512, /* turning.c recurses along them */
    SOME_STRIDE = 100003,    /* stands for what only the call knows; longer than any tile's row */
};

/* ---- The kernel's form ---- */

static bool is_lane_by_lane(const IrInstruction *instruction) {
    if (instruction->operation == IR_PERMUTE)
        return instruction->operands.count == 1 &&
               (!instruction->lanes || instruction->operands.items[0]->type.lanes == 1);
    return ir_is_pure(instruction) && instruction->operation != IR_PACK &&
           instruction->operation != IR_LANE_BITS;
}

static bool is_only(const IrInstruction **place, const IrInstruction *instruction) {
    bool was_empty = !*place;
    *place = instruction;
    return was_empty;
}

static bool find_part(Staging *staging, const IrInstruction *instruction, bool has_met) {
    switch (instruction->operation) {
    case IR_THREAD:
    case IR_SCRATCH:
    case IR_PREFETCH: return true;
    case IR_BARRIER: return !instruction->threads;
    case IR_LOAD:
        return !is_made_by(pointer_of(instruction), IR_SCRATCH) ||
               (has_met && is_only(&staging->take, instruction));
    case IR_STORE: return is_only(has_met ? &staging->store : &staging->put, instruction);
    default: return is_lane_by_lane(instruction);
    }
}

static bool find_parts(Staging *staging, const IrBlock *body) {
    bool has_met = false;
    for (size_t i = 0; i < body->instructions.count; i++) {
        if (!find_part(staging, body->instructions.items[i], has_met)) return false;
        has_met |= body->instructions.items[i]->operation == IR_BARRIER;
    }
    const IrInstruction *put = staging->put, *take = staging->take, *store = staging->store;
    return put && take && store && pointer_of(put) == pointer_of(take) &&
           !pointer_of(put)->instruction->is_private && put->dtype == take->dtype &&
           sym_is(put->operands.items[2]->sym, 1) && ir_lanes(take) == ir_lanes(store);
}

/* ---- Numbers for each element ---- */

typedef struct Reckoning {
    const Staging *staging;
    Holders holders;
    bool is_guess; /* whether what is the same for the whole block may be made up */
} Reckoning;

static Sym reckon_leaf(void *user, Sym leaf) {
    const Reckoning *reckoning = user;
    const Staging *staging = reckoning->staging;
    if (sym_kind(leaf) == SYM_TABLE) return leaf;
    if (is_made_by(sym_variable_of(leaf)->owner, IR_THREAD))
        return sym_table(staging->context, reckoning->holders.threads, staging->count);
    bool is_plain = sym_lanes(leaf) == 1 && !is_varying_sym(staging->uniformity, leaf);
    return is_plain && reckoning->is_guess ? sym_small(SOME_STRIDE) : leaf;
}

static void note_unknown(void *user, Sym leaf) {
    bool *has_unknown = user;
    *has_unknown |=
        sym_kind(leaf) == SYM_VARIABLE && !is_made_by(sym_variable_of(leaf)->owner, IR_THREAD);
}

bool is_the_holders(Context *context, Sym sym) {
    bool has_unknown = false;
    sym_visit_leaves(context, sym, note_unknown, &has_unknown);
    return !has_unknown;
}

static const int64_t *reckon(Reckoning reckoning, Sym sym) {
    Context *context = reckoning.staging->context;
    sym = sym_at_lanes(context, sym, reckoning.holders.elements, reckoning.staging->count);
    if (!sym.word) return NULL;
    sym = sym_substitute(context, sym, reckon_leaf, &reckoning);
    if (sym_newest(sym) || !is_modest(context, sym, 60)) return NULL;
    Sym rest;
    return lane_constants(context, sym, reckoning.staging->count, &rest);
}

const int64_t *staging_values(const Staging *staging, Holders holders, Sym sym) {
    return reckon((Reckoning){staging, holders}, sym);
}

static Holders holders_in_order(Context *context, uint32_t count, uint32_t each) {
    Holders holders = {NEW_ARRAY(context, int64_t, count), NEW_ARRAY(context, uint32_t, count)};
    for (uint32_t i = 0; i < count; i++) {
        holders.threads[i] = i / each;
        holders.elements[i] = i % each;
    }
    return holders;
}

static Holders holders_among(const Staging *staging, Holders all, const uint32_t *choice) {
    Holders chosen = holders_in_order(staging->context, staging->count, 1);
    for (uint32_t i = 0; i < staging->count; i++) {
        chosen.threads[i] = all.threads[choice[i]];
        chosen.elements[i] = all.elements[choice[i]];
    }
    return chosen;
}

/* For each element that is taken, which one was put there. Each place must be put once. */
static bool find_putters(Staging *staging) {
    Context *context = staging->context;
    Holders all = holders_in_order(context, staging->count, ir_lanes(staging->put));
    const int64_t *put = staging_values(staging, all, offset_of(staging->put));
    const int64_t *taken = staging_values(staging, staging->takers, offset_of(staging->take));
    if (!put || !taken) return false;
    Map places = {0};
    for (uint32_t i = 0; i < staging->count; i++) {
        if (put[i] < 0 || map_get(&places, (uintptr_t)put[i] + 1)) return false;
        map_set(context, &places, (uintptr_t)put[i] + 1, (void *)&put[i]);
    }
    uint32_t *choice = NEW_ARRAY(context, uint32_t, staging->count);
    for (uint32_t i = 0; i < staging->count; i++) {
        const int64_t *found = taken[i] < 0 ? NULL : map_get(&places, (uintptr_t)taken[i] + 1);
        if (!found) return false;
        choice[i] = (uint32_t)(found - put);
    }
    staging->putters = holders_among(staging, all, choice);
    return true;
}

/* ---- The tile ---- */

static int compare_offsets(const void *first, const void *second) {
    int64_t a = **(const int64_t *const *)first, b = **(const int64_t *const *)second;
    return (a > b) - (a < b);
}

/* How far each element is into its run of adjacent ones, in the tensor that is accessed. Only speed
 * depends on it. Gives the longest run's length, or 0. */
static uint32_t find_runs_in(const Staging *staging, const IrInstruction *access, Holders holders,
                             uint32_t *places) {
    const int64_t *offsets = reckon((Reckoning){staging, holders, true}, offset_of(access));
    if (!offsets) return 0;
    const int64_t **sorted = NEW_ARRAY(staging->context, const int64_t *, staging->count);
    for (uint32_t i = 0; i < staging->count; i++) sorted[i] = &offsets[i];
    qsort((void *)sorted, staging->count, sizeof *sorted, compare_offsets);
    uint32_t longest = 0;
    for (uint32_t i = 0, place = 0; i < staging->count; i++) {
        place = i && *sorted[i] == *sorted[i - 1] + 1 ? place + 1 : 0;
        places[sorted[i] - offsets] = place;
        if (place >= longest) longest = place + 1;
    }
    return longest;
}

/* The load runs down the result's columns. */
static bool find_tile(Staging *staging, const IrInstruction *load) {
    staging->load = load;
    staging->rows = NEW_ARRAY(staging->context, uint32_t, staging->count);
    staging->columns = NEW_ARRAY(staging->context, uint32_t, staging->count);
    staging->tile.rows = find_runs_in(staging, load, staging->putters, staging->rows);
    staging->tile.columns =
        find_runs_in(staging, staging->store, staging->takers, staging->columns);
    return staging->tile.rows * staging->tile.columns == staging->count;
}

const Staging *staging_find(IrProgram *program, const IrInstruction *launch,
                            Uniformity *uniformity) {
    const IrBlock *body = launch->blocks[0];
    Staging *staging = NEW(program->context, Staging);
    *staging = (Staging){program->context, uniformity, launch};
    if (body->instructions.count > MOST_INSTRUCTIONS || !find_parts(staging, body)) return NULL;
    uint32_t each = ir_lanes(staging->store);
    if (each != ir_lanes(staging->put) || each > MOST_ELEMENTS / launch->threads) return NULL;
    staging->count = launch->threads * each;
    staging->takers = holders_in_order(program->context, staging->count, each);
    if (!find_putters(staging)) return NULL;
    for (size_t i = 0; body->instructions.items[i] != staging->put; i++) {
        const IrInstruction *load = body->instructions.items[i];
        if (load->operation == IR_LOAD && ir_lanes(load) == each && find_tile(staging, load))
            return staging;
    }
    return NULL;
}

/* ---- Pieces ---- */

static uint32_t side_within(uint32_t length, uint32_t side) {
    while (length % side) side /= 2;
    return side;
}

/* The element at each place; NULL if two have one place. Of two elements of a thread's store with
 * one address the last wins, so they must keep their order. */
static uint32_t *order_by_pieces(const Staging *staging, const Pieces *pieces, bool runs_down) {
    uint32_t *choice = NEW_ARRAY(staging->context, uint32_t, staging->count);
    bool *is_filled = NEW_ARRAY(staging->context, bool, staging->count);
    uint32_t height = pieces->shape.rows, width = pieces->shape.columns;
    for (uint32_t i = 0, last = 0; i < staging->count; i++) {
        uint32_t row = staging->rows[i], column = staging->columns[i];
        uint32_t down = row / height, across = column / width;
        uint32_t piece =
            runs_down ? across * pieces->in_band + down : down * pieces->in_band + across;
        uint32_t place = (piece * height + row % height) * width + column % width;
        if (is_filled[place] || (staging->takers.elements[i] && place < last)) return NULL;
        is_filled[last = place] = true;
        choice[place] = i;
    }
    return choice;
}

static int64_t slot_of(const Staging *staging, uint32_t element) {
    int64_t stripe = side_within(staging->tile.columns, STRIP_ROWS);
    int64_t row = staging->rows[element], column = staging->columns[element];
    return (column / stripe * staging->tile.rows + row) * stripe + column % stripe;
}

const Pieces *staging_cut(const Staging *staging, Shape shape, bool runs_down) {
    Shape tile = staging->tile;
    uint32_t fewest_rows = shape.rows < LEAST_SIDE ? shape.rows : LEAST_SIDE;
    shape = (Shape){side_within(tile.rows, shape.rows), side_within(tile.columns, shape.columns)};
    if (shape.rows < fewest_rows || shape.columns < LEAST_SIDE) return NULL;
    uint32_t down = tile.rows / shape.rows, across = tile.columns / shape.columns;
    Pieces *pieces = NEW(staging->context, Pieces);
    *pieces = (Pieces){shape, runs_down ? across : down, runs_down ? down : across};
    uint32_t *choice = order_by_pieces(staging, pieces, runs_down);
    if (!choice) return NULL;
    pieces->takers = holders_among(staging, staging->takers, choice);
    pieces->putters = holders_among(staging, staging->putters, choice);
    pieces->slots = NEW_ARRAY(staging->context, int64_t, staging->count);
    for (uint32_t i = 0; i < staging->count; i++) pieces->slots[i] = slot_of(staging, choice[i]);
    for (uint32_t i = 0; i < staging->count; i++)
        choice[staging->columns[i] * tile.rows + staging->rows[i]] = i;
    pieces->fetchers = holders_among(staging, staging->putters, choice);
    return pieces;
}
