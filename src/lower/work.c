/* Guesses at how much a kernel does, from which the runtime decides whether to wake its workers,
 * and a loop when to poll. */
#include "lower/lowering.h"

#include "sym/interval.h"

enum {
    BLOCK_OVERHEAD = 4,
    UNKNOWN_TRIP_COUNT = 1024, /* too many turns cost a wake-up, but too few cost the parallelism */
    /* Both factors of a loop's work stop here, so that the host multiplies them in one word. */
    FACTOR_LIMIT = INT32_MAX,
};

static uint32_t own_size(const Lowering *lowering, const IrInstruction *instruction) {
    if (instruction->operation == IR_PERMUTE) return 1;
    uint32_t lanes = instruction->results.count ? instruction->results.items[0]->type.lanes : 1;
    for (size_t i = 0; i < instruction->operands.count; i++) {
        const IrValue *operand = instruction->operands.items[i];
        if (operand && operand->type.lanes > lanes) lanes = operand->type.lanes;
    }
    return piece_count(lowering, lanes);
}

uint64_t block_size(const Lowering *lowering, const IrBlock *block) {
    uint64_t size = 0;
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        size += own_size(lowering, instruction) + block_size(lowering, instruction->blocks[0]) +
                block_size(lowering, instruction->blocks[1]);
    }
    return size;
}

static Sym limited(Context *context, Sym factor) {
    if (sym_range(context, factor).high <= FACTOR_LIMIT) return factor;
    return sym_minimum(context, factor, sym_small(FACTOR_LIMIT));
}

typedef struct Middle {
    Context *context;
    const IrInstruction *launch;
} Middle;

/* The block in the middle of the grid stands for all. */
static Sym at_middle(void *user, Sym leaf) {
    const Middle *middle = user;
    const IrValues *coordinates = &middle->launch->blocks[0]->parameters;
    for (size_t i = 0; i < coordinates->count; i++) {
        if (!sym_same(leaf, coordinates->items[i]->sym)) continue;
        Sym extent = middle->launch->operands.items[i]->sym;
        return sym_floor_divide(middle->context,
                                sym_subtract(middle->context, extent, sym_small(1)), sym_small(2));
    }
    return leaf;
}

static Sym trip_count(Context *context, const IrValue *count, const IrInstruction *launch) {
    if (!count) return sym_small(UNKNOWN_TRIP_COUNT);
    Sym typical = sym_substitute(context, count->sym, at_middle, &(Middle){context, launch});
    /* Variables older than the block's coordinates are the host's. */
    if (sym_newest(typical) < launch->blocks[0]->parameters.items[0]->id)
        return limited(context, sym_maximum(context, typical, sym_small(0)));
    Wide most = sym_range(context, count->sym).high;
    return sym_small(most >= 0 && most < UNKNOWN_TRIP_COUNT ? (int64_t)most : UNKNOWN_TRIP_COUNT);
}

static Sym block_work(const Lowering *lowering, const IrBlock *block, const IrInstruction *launch) {
    Context *context = lowering->context;
    Sym work = sym_small(0);
    int64_t flat = 0;
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        flat += own_size(lowering, instruction);
        if (!instruction->blocks[0]) continue;
        Sym inner = sym_add(context, block_work(lowering, instruction->blocks[0], launch),
                            block_work(lowering, instruction->blocks[1], launch));
        if (instruction->operation == IR_LOOP)
            inner = sym_multiply(context, limited(context, inner),
                                 trip_count(context, instruction->operands.items[0], launch));
        work = sym_add(context, work, inner);
    }
    return sym_add(context, work, sym_small(flat));
}

Sym launch_work(const Lowering *lowering, const IrInstruction *launch) {
    Context *context = lowering->context;
    Sym work = block_work(lowering, launch->blocks[0], launch);
    work = sym_add(context, work, sym_small(BLOCK_OVERHEAD));
    return sym_range(context, work).high > INT64_MAX ? limited(context, work) : work;
}

/* ---- Polls ----
 * The runtime polls between blocks. Inside one, an ordinary innermost loop is left as it is, and
 * the loop around it polls. */

enum {
    POLL_PERIOD = 1 << 22,
    LONG_WORK = 1 << 28,
    TIGHT_WORK = 10,               /* in a longer turn, a poll's test is lost in the rest */
    ORDINARY_TRIP_COUNT = 1 << 16, /* stands for a run-time count of up to 32 bits */
};

/* The index of a loop with no count may still be known to stay small. */
static uint64_t lengthy_trip_count(Context *context, const IrInstruction *loop) {
    const IrValue *count = loop->operands.items[0];
    Range range = sym_range(context, (count ? count : loop->blocks[0]->parameters.items[0])->sym);
    if (range.high > UINT32_MAX || range.low > LONG_WORK) return LONG_WORK;
    return (uint64_t)wide_maximum(wide_maximum(range.low, 0),
                                  wide_minimum(range.high, ORDINARY_TRIP_COUNT));
}

/* Its work if its loops are long, up to LONG_WORK. */
static uint64_t lengthy_work(const Lowering *lowering, const IrInstruction *instruction) {
    uint64_t work = own_size(lowering, instruction);
    for (int arm = 0; arm < 2 && instruction->blocks[arm]; arm++) {
        const IrBlock *block = instruction->blocks[arm];
        for (size_t i = 0; i < block->instructions.count && work < LONG_WORK; i++)
            work += lengthy_work(lowering, block->instructions.items[i]);
    }
    if (instruction->operation == IR_LOOP)
        work *= lengthy_trip_count(lowering->context, instruction);
    return work < LONG_WORK ? work : LONG_WORK;
}

/* How many turns of this much work lie between two polls: a power of two. */
static int64_t poll_period(Sym work) {
    int64_t period = POLL_PERIOD;
    while (period > 1 && period * sym_value(work) > POLL_PERIOD) period /= 2;
    return period;
}

/* Whether the work so far has just passed a multiple of POLL_PERIOD. */
static IrValue *is_due(Lowering *lowering, IrValue *index, Sym work) {
    Builder *builder = lowering->builder;
    IrValue *turns = build_with_constant(builder, IR_INTEGER_ADD, index, 1);
    if (sym_is_constant(work)) {
        IrValue *rest = build_with_constant(builder, IR_AND, turns, poll_period(work) - 1);
        return build_not(builder, build_not_zero(builder, rest));
    }
    IrValue *step = lower_word(lowering, work);
    IrValue *done = build_binary(builder, IR_INTEGER_MULTIPLY, turns, step);
    return build_compare(builder, IR_UNSIGNED_LESS,
                         build_with_constant(builder, IR_AND, done, POLL_PERIOD - 1), step);
}

static bool needs_polls(const Lowering *lowering, const IrInstruction *loop) {
    return lowering->kernel && !is_device(lowering) && lengthy_work(lowering, loop) >= LONG_WORK;
}

static Sym turn_work(const Lowering *lowering, const IrInstruction *loop) {
    return limited(lowering->context,
                   block_work(lowering, loop->blocks[0], lowering->kernel->high));
}

int64_t turns_between_polls(const Lowering *lowering, const IrInstruction *loop) {
    if (loop->operands.items[0] || !needs_polls(lowering, loop)) return 0;
    Sym work = turn_work(lowering, loop);
    return sym_is_constant(work) && sym_value(work) <= TIGHT_WORK ? poll_period(work) : 0;
}

void lower_poll(Lowering *lowering, const IrInstruction *loop, IrValue *index, uint32_t turns) {
    Context *context = lowering->context;
    if (!needs_polls(lowering, loop) || turns_between_polls(lowering, loop)) return;
    Sym turn = turn_work(lowering, loop);
    IrValue *due = is_due(lowering, build_resize(lowering->builder, index, 64, false),
                          sym_multiply(context, turn, sym_small(turns)));
    build_effect(lowering->builder, IR_POLL, &due, 1);
}
