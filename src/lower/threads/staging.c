/* Recognises the kernel, and works out by numbers, not by form, where each element goes. So it
 * matters neither how the threads' layout is written, nor how the tile is padded or swizzled. */
#include "lower/threads/staging.h"

#include "lower/threads/widening.h"
#include "sym/lanes.h"
#include <stdlib.h>

enum {
    LEAST_SIDE = 4,
    MOST_SIDE = 16,
    MOST_ELEMENTS = 128 * 128,
    MOST_INSTRUCTIONS = 512, /* turning.c recurses along them */
    SOME_STRIDE = 100003,    /* stands for what only the call knows; longer than any tile's row */
};

/* ---- The kernel's form ---- */

static IrValue *pointer_of(const IrInstruction *access) {
    return access->operands.items[0];
}

static bool has_in_place(const Pattern *pattern) {
    for (size_t i = 0; i < pattern->count; i++)
        if (has_in_place(&pattern->items[i])) return true;
    return pattern->in_place;
}

/* A call is refused if what it writes overlaps another argument, unless in_place allows that. */
static bool are_apart(const IrProgram *program, const IrValue *a, const IrValue *b) {
    int arguments = !a->instruction + !b->instruction;
    int allocations = is_made_by(a, IR_ALLOCATE) + is_made_by(b, IR_ALLOCATE);
    return a != b && arguments + allocations == 2 &&
           (allocations || !has_in_place(&program->signature.arguments));
}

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

static bool find_parts(Staging *staging, const IrProgram *program, const IrBlock *body) {
    bool has_met = false;
    for (size_t i = 0; i < body->instructions.count; i++) {
        if (!find_part(staging, body->instructions.items[i], has_met)) return false;
        has_met |= body->instructions.items[i]->operation == IR_BARRIER;
    }
    const IrInstruction *put = staging->put, *take = staging->take, *store = staging->store;
    if (!put || !take || !store || pointer_of(put) != pointer_of(take) ||
        pointer_of(put)->instruction->is_private || put->dtype != take->dtype ||
        !sym_is(put->operands.items[2]->sym, 1) || ir_lanes(take) != ir_lanes(store))
        return false;
    for (size_t i = 0; i < body->instructions.count; i++) {
        const IrInstruction *load = body->instructions.items[i];
        if (load->operation == IR_LOAD && load != take &&
            !are_apart(program, pointer_of(load), pointer_of(store)))
            return false;
    }
    return true;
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

/* ---- Pieces ---- */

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

static uint32_t side_within(uint32_t length, uint32_t side) {
    while (length % side) side /= 2;
    return side;
}

/* Of about `area` elements, with rows as long as given. */
static bool choose_pieces(Staging *staging, uint32_t columns, uint32_t length, uint32_t area) {
    uint32_t side = MOST_SIDE;
    while (side > LEAST_SIDE && side * length > area) side /= 2;
    staging->piece_columns = length;
    staging->piece_rows = side_within(staging->count / columns, side);
    staging->pieces_across = columns / length;
    staging->pieces_down = staging->count / columns / staging->piece_rows;
    return staging->piece_rows >= LEAST_SIDE && length >= LEAST_SIDE;
}

/* Of two elements of a thread's store with one address the last wins, so they keep their order. */
static bool order_by_pieces(Staging *staging, const uint32_t *rows, const uint32_t *columns) {
    uint32_t *choice = NEW_ARRAY(staging->context, uint32_t, staging->count);
    bool *is_filled = NEW_ARRAY(staging->context, bool, staging->count);
    uint32_t height = staging->piece_rows, width = staging->piece_columns;
    for (uint32_t i = 0, last = 0; i < staging->count; i++) {
        uint32_t piece = rows[i] / height * staging->pieces_across + columns[i] / width;
        uint32_t place = (piece * height + rows[i] % height) * width + columns[i] % width;
        if (is_filled[place] || (staging->takers.elements[i] && place < last)) return false;
        is_filled[last = place] = true;
        choice[place] = i;
    }
    staging->takers = holders_among(staging, staging->takers, choice);
    Holders putters = staging->putters;
    staging->putters = holders_among(staging, putters, choice);
    for (uint32_t i = 0; i < staging->count; i++)
        choice[columns[i] * height * staging->pieces_down + rows[i]] = i;
    staging->fetchers = holders_among(staging, putters, choice);
    return true;
}

/* The load runs down the result's columns. A piece is a square of registers; or, where that
 * would reorder a thread's elements, a few whole rows. */
static bool find_pieces(Staging *staging, const IrInstruction *load, const Target *target) {
    uint32_t *rows = NEW_ARRAY(staging->context, uint32_t, staging->count);
    uint32_t *columns = NEW_ARRAY(staging->context, uint32_t, staging->count);
    uint32_t height = find_runs_in(staging, load, staging->putters, rows);
    uint32_t width = find_runs_in(staging, staging->store, staging->takers, columns);
    if (height * width != staging->count) return false;
    uint32_t side = (uint32_t)(target->vector_bits / DTYPES[staging->put->dtype].bits);
    if (side > MOST_SIDE) side = MOST_SIDE;
    uint32_t lengths[] = {side_within(width, side), width};
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        if (choose_pieces(staging, width, lengths[i], side * side) &&
            order_by_pieces(staging, rows, columns))
            return true;
    return false;
}

const Staging *staging_find(IrProgram *program, const IrInstruction *launch, Uniformity *uniformity,
                            const Target *target) {
    const IrBlock *body = launch->blocks[0];
    Staging *staging = NEW(program->context, Staging);
    *staging = (Staging){program->context, uniformity};
    if (body->instructions.count > MOST_INSTRUCTIONS || !find_parts(staging, program, body))
        return NULL;
    uint32_t each = ir_lanes(staging->store);
    if (each != ir_lanes(staging->put) || each > MOST_ELEMENTS / launch->threads) return NULL;
    staging->count = launch->threads * each;
    staging->takers = holders_in_order(program->context, staging->count, each);
    if (!find_putters(staging)) return NULL;
    for (size_t i = 0; body->instructions.items[i] != staging->put; i++) {
        const IrInstruction *load = body->instructions.items[i];
        if (load->operation == IR_LOAD && ir_lanes(load) == each &&
            find_pieces(staging, load, target))
            return staging;
    }
    return NULL;
}
