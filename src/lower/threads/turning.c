/* Writes a staging kernel as loops over its pieces. A piece's store asks for its operands, and each
 * is computed for the threads that held it: across the barrier, for those that put it there. */
#include "lower/threads/staging.h"

#include "lower/threads/widening.h"

typedef struct Turning Turning;

/* One side of the barrier. */
typedef struct Side {
    Turning *turning;
    Holders holders;
    Map values, syms;
} Side;

struct Turning {
    Writer *writer;
    const Staging *staging;
    const Pieces *pieces;
    uint32_t lanes;
    Map own; /* the kernel's instructions; other values are the host's, or the block's index */
    IrValue *block[3];
    Sym band, in_band; /* which piece */
    Side putting, taking;
    Relay relay; /* at the piece's own tile */
    bool has_failed;
};

static IrValue *turned_value(Side *side, IrValue *old);

static Sym give_up(Turning *turning) {
    turning->has_failed = true;
    return sym_small(0);
}

/* As a table, and a step from each piece to the next. */
static Sym by_piece(Turning *turning, const int64_t *values) {
    if (!values) return give_up(turning);
    const Staging *staging = turning->staging;
    Context *context = staging->context;
    const Pieces *pieces = turning->pieces;
    uint32_t lanes = turning->lanes, band = lanes * pieces->in_band;
    int64_t to_piece = pieces->in_band > 1 ? values[lanes] - values[0] : 0;
    int64_t to_band = pieces->bands > 1 ? values[band] - values[0] : 0;
    for (uint32_t i = 0; i < staging->count; i++)
        if (values[i] !=
            values[i % lanes] + (Wide)to_band * (i / band) + (Wide)to_piece * (i % band / lanes))
            return give_up(turning);
    Sym steps =
        sym_add(context, sym_multiply(context, turning->band, sym_constant(context, to_band)),
                sym_multiply(context, turning->in_band, sym_constant(context, to_piece)));
    return sym_add(context, sym_table(context, values, lanes), steps);
}

static Sym turned_sym(Side *side, Sym old);

/* Terms with the same factors besides the holder's: a stride, say, times a row. */
typedef struct Multiple {
    Sym common, held;
} Multiple;

static Multiple multiple_of(Context *context, const SymTerm *term) {
    Multiple multiple = {sym_small(1), sym_constant(context, term->coefficient)};
    for (uint32_t i = 0; i < term->factor_count; i++) {
        Sym *part = is_the_holders(context, term->factors[i]) ? &multiple.held : &multiple.common;
        *part = sym_multiply(context, *part, term->factors[i]);
    }
    return multiple;
}

/* A row or a column may step evenly from piece to piece where its terms alone do not. */
static Sym turned_sum(Side *side, SymSum sum) {
    Context *context = side->turning->staging->context;
    LIST(Multiple) multiples = {0};
    for (uint32_t i = 0; i < sum.term_count; i++) {
        Multiple multiple = multiple_of(context, &sum.terms[i]);
        size_t j = 0;
        while (j < multiples.count && !sym_same(multiples.items[j].common, multiple.common)) j++;
        if (j == multiples.count)
            APPEND(context, multiples, (Multiple){multiple.common, sym_small(0)});
        multiples.items[j].held = sym_add(context, multiples.items[j].held, multiple.held);
    }
    Sym total = sym_constant(context, sum.constant);
    for (size_t i = 0; i < multiples.count; i++) {
        Sym product = turned_sym(side, multiples.items[i].held);
        SymSum common = sym_sum(multiples.items[i].common);
        for (uint32_t j = 0; common.term_count && j < common.terms[0].factor_count; j++)
            product = sym_multiply(context, product, turned_sym(side, common.terms[0].factors[j]));
        total = sym_add(context, total, product);
    }
    return total;
}

static Sym turned_parts(Side *side, Sym old) {
    Turning *turning = side->turning;
    switch (sym_kind(old)) {
    case SYM_SUM: return turned_sum(side, sym_sum(old));
    case SYM_VARIABLE: return turned_value(side, sym_variable_of(old)->owner)->sym;
    default: break;
    }
    Sym operands[3];
    for (uint32_t i = 0; i < sym_operand_count(old); i++)
        operands[i] = turned_sym(side, sym_operand(old, i));
    return sym_apply(turning->staging->context, sym_kind(old), operands);
}

/* The largest parts that depend only on the holder become numbers, so no division is left. */
static Sym turned_sym(Side *side, Sym old) {
    const Staging *staging = side->turning->staging;
    if (sym_is_constant(old)) return old;
    Sym *known = map_get(&side->syms, old.word);
    if (known) return *known;
    Sym sym = is_the_holders(staging->context, old)
                  ? by_piece(side->turning, staging_values(staging, side->holders, old))
                  : turned_parts(side, old);
    map_set(staging->context, &side->syms, old.word,
            context_copy(staging->context, &sym, 1, sizeof sym));
    return sym;
}

/* With no results. */
static IrInstruction *write_turned(Side *side, const IrInstruction *old) {
    Writer *writer = side->turning->writer;
    IrInstruction *copy = context_copy(writer->context, old, 1, sizeof *old);
    copy->operands = copy->results = (IrValues){0};
    for (size_t i = 0; i < old->operands.count; i++)
        APPEND(writer->context, copy->operands, turned_value(side, old->operands.items[i]));
    write_append(writer, copy);
    return copy;
}

static IrValue *in_every_lane(Turning *turning, IrValue *value) {
    if (value->type.lanes > 1) return value;
    const uint32_t *zeros = NEW_ARRAY(turning->writer->context, uint32_t, turning->lanes);
    return write_pick(turning->writer, value, zeros, turning->lanes);
}

static uint32_t lanes_for(const Turning *turning, const IrValue *old) {
    return old->type.lanes > 1 || is_varying(turning->staging->uniformity, old) ? turning->lanes
                                                                                : 1;
}

static IrValue *put_value(Turning *turning) {
    IrValue *value = turning->staging->put->operands.items[3];
    return in_every_lane(turning, turned_value(&turning->putting, value));
}

static IrInstruction *access_relay(Turning *turning, IrOperation operation, IrValue *data) {
    Sym slots = by_piece(turning, turning->pieces->slots);
    return write_access(turning->writer, operation, turning->relay.pointer,
                        turning->staging->put->dtype,
                        sym_add(turning->writer->context, turning->relay.first, slots), data);
}

static IrValue *relayed_value(Turning *turning) {
    Writer *writer = turning->writer;
    Form form = form_of(writer->context, turning->staging->take->results.items[0]);
    form.type.lanes = turning->lanes;
    return write_result(writer, access_relay(turning, IR_LOAD, placeholder(writer, form)), form);
}

/* What is only stored, and under the same mask, needs no fill. */
static IrValue *taken_value(Turning *turning) {
    const Staging *staging = turning->staging;
    IrValue *const *take = staging->take->operands.items;
    IrValue *const *store = staging->store->operands.items;
    IrValue *value = turning->relay.is_filled ? relayed_value(turning) : put_value(turning);
    if (store[3] == staging->take->results.items[0] && sym_same(store[2]->sym, take[2]->sym) &&
        sym_newest(store[1]->sym) < store[3]->id)
        return value;
    return write_select(turning->writer, turned_sym(&turning->taking, take[2]->sym), value,
                        in_every_lane(turning, turned_value(&turning->taking, take[3])));
}

static IrValue *turned_result(Side *side, const IrValue *old) {
    Turning *turning = side->turning;
    const IrInstruction *instruction = old->instruction;
    if (instruction == turning->staging->take) return taken_value(turning);
    Form form = form_of(turning->writer->context, old);
    form.type.lanes = lanes_for(turning, old);
    if (instruction->operation == IR_PERMUTE) {
        IrValue *operand = turned_value(side, instruction->operands.items[0]);
        return write_name(turning->writer,
                          form.type.lanes > 1 ? in_every_lane(turning, operand) : operand, form);
    }
    if (instruction->operation != IR_SCRATCH)
        return write_result(turning->writer, write_turned(side, instruction), form);
    turning->has_failed = true;
    return placeholder(turning->writer, form);
}

static IrValue *turned_value(Side *side, IrValue *old) {
    Turning *turning = side->turning;
    Writer *writer = turning->writer;
    if (old->kind == IR_CONSTANT)
        return ir_float_constant(writer->program,
                                 (IrType){old->type.scalar, lanes_for(turning, old)}, old->real);
    if (old->kind == IR_EXPRESSION || is_made_by(old, IR_THREAD))
        return ir_expression(writer->program, turned_sym(side, old->sym), lanes_for(turning, old));
    for (size_t axis = 0; axis < COUNT_OF(turning->block); axis++)
        if (old == turning->staging->launch->blocks[0]->parameters.items[axis])
            return turning->block[axis];
    if (old->kind != IR_RESULT || !map_get(&turning->own, (uintptr_t)old->instruction)) {
        turning->has_failed |= old->type.lanes > 1;
        return old;
    }
    IrValue *value = map_get(&side->values, (uintptr_t)old);
    if (!value) value = turned_result(side, old);
    map_set(writer->context, &side->values, (uintptr_t)old, value);
    return value;
}

/* What traffic.c makes for the next block's tile. Its offset takes no instruction to compute. */
static bool is_tile_prefetch(const Staging *staging, const IrInstruction *instruction) {
    return instruction->operation == IR_PREFETCH && instruction->hint_if.word &&
           ir_lanes(instruction) == ir_lanes(staging->put);
}

static void fetch_ahead(const Turning *turning) {
    const IrBlock *body = turning->staging->launch->blocks[0];
    Turning ahead = *turning; /* if this fails, only the wrong lines are fetched */
    Side fetching = {&ahead, turning->pieces->fetchers};
    for (size_t i = 0; i < body->instructions.count; i++)
        if (is_tile_prefetch(turning->staging, body->instructions.items[i]))
            write_turned(&fetching, body->instructions.items[i]);
}

static void write_piece(Turning *turning) {
    const IrInstruction *store = turning->staging->store;
    bool only_fills = turning->relay.pointer && !turning->relay.is_filled;
    IrValue *value =
        only_fills ? put_value(turning) : turned_value(&turning->taking, store->operands.items[3]);
    if (!turning->relay.pointer) fetch_ahead(turning);
    if (only_fills)
        access_relay(turning, IR_STORE, value);
    else
        write_turned(&turning->taking, store);
}

/* Each index keeps the range that the kernel's own arithmetic relies on. */
static void place_block(Turning *turning, Strip strip, Sym number) {
    Writer *writer = turning->writer;
    const IrValues *indices = &turning->staging->launch->blocks[0]->parameters;
    strip.first[strip.axis] = sym_add(writer->context, strip.first[strip.axis], number);
    turning->relay = strip.relay;
    if (strip.relay.pointer)
        turning->relay.first =
            sym_add(writer->context, strip.relay.first,
                    sym_multiply(writer->context, number, sym_small(strip.relay.step)));
    for (size_t axis = 0; axis < COUNT_OF(turning->block); axis++)
        turning->block[axis] = write_name(writer, write_scalar(writer, strip.first[axis]),
                                          form_of(writer->context, indices->items[axis]));
}

bool turn_strip(Writer *writer, const Staging *staging, const Pieces *pieces, Strip strip) {
    Context *context = writer->context;
    const IrBlock *body = staging->launch->blocks[0];
    Turning turning = {writer, staging, pieces, pieces->shape.rows * pieces->shape.columns};
    for (size_t i = 0; i < body->instructions.count; i++)
        map_set(context, &turning.own, (uintptr_t)body->instructions.items[i], (void *)body);
    turning.putting = (Side){&turning, pieces->putters};
    turning.taking = (Side){&turning, pieces->takers};
    writer->span = staging->store->span;
    Sym in_block = sym_small(pieces->in_band);
    Loop bands = loop_open(writer, sym_small(pieces->bands));
    Loop along = loop_open(writer, sym_multiply(context, strip.count, in_block));
    turning.band = bands.index;
    turning.in_band = sym_modulo(context, along.index, in_block);
    place_block(&turning, strip, sym_floor_divide(context, along.index, in_block));
    write_piece(&turning);
    loop_close(writer, along);
    loop_close(writer, bands);
    return !turning.has_failed;
}
