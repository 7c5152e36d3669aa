/* Branches and loops. A loop is made twice where its tiles may be ragged, and its body several
 * times where it is to be unrolled. */
#include "lower/lowering.h"

/* A larger loop is not made twice: beside that much work, a branch for each access is nothing. */
enum { VERSIONED_SIZE_LIMIT = 4000 };

/* Where a high exit or repeat goes, and the high values that take its operands. */
typedef struct Jump {
    IrOperation operation;
    IrInstruction *target;
    IrValue *const *receivers;
} Jump;

static void set_jump(Lowering *lowering, const IrInstruction *high, Jump jump) {
    map_set(lowering->context, &lowering->jumps, (uintptr_t)high,
            context_copy(lowering->context, &jump, 1, sizeof jump));
}

void lower_jump(Lowering *lowering, const IrInstruction *jump) {
    const Jump *route = map_get(&lowering->jumps, (uintptr_t)jump->target);
    IrValues pieces = {0};
    for (size_t i = 0; i < jump->operands.count; i++)
        pack_pieces(lowering, &pieces, jump->operands.items[i], route->receivers[i]);
    build_jump(lowering->builder, route->operation, route->target, pieces);
}

/* Appends the instruction, with results of the same types as `like`. */
static IrValues finish(Builder *builder, IrInstruction *instruction, IrValues like) {
    build_append(builder, instruction);
    for (size_t i = 0; i < like.count; i++) build_result(builder, instruction, like.items[i]->type);
    return instruction->results;
}

/* ---- Branches ---- */

/* A test for a ragged tile is the opposite of the one that an access made for a whole one. */
static IrValue *known_opposite(Lowering *lowering, const IrInstruction *choice) {
    Sym condition = choice->operands.items[0]->sym;
    if (!lowering->kernel || is_device(lowering) || sym_kind(condition) != SYM_NOT_NEGATIVE ||
        recall_lowered(lowering, condition, lowering->first_lane, 1))
        return NULL;
    return recall_lowered(lowering, sym_not(lowering->context, condition), lowering->first_lane, 1);
}

void lower_branches(Lowering *lowering, const IrInstruction *instruction) {
    Builder *builder = lowering->builder;
    bool is_if = instruction->operation == IR_IF;
    IrValue *condition = is_if ? known_opposite(lowering, instruction) : NULL;
    bool swaps = condition != NULL;
    if (is_if && !swaps)
        condition = lower_value(lowering, instruction->operands.items[0], lowering->first_lane, 1);
    IrInstruction *low =
        build_instruction(builder, instruction->operation, &condition, condition != NULL);
    set_jump(lowering, instruction, (Jump){IR_EXIT, low, instruction->results.items});
    for (int arm = 0; arm < (condition ? 2 : 1); arm++) {
        place_open_arm(builder, low, arm, PLACE_BRANCH);
        const IrBlock *block = instruction->blocks[arm != swaps];
        if (block) lower_instructions(lowering, block);
        place_close(builder);
    }
    build_append(builder, low);
    for (size_t i = 0; i < instruction->results.count; i++) {
        const IrValue *result = instruction->results.items[i];
        size_t first = low->results.count;
        for (uint32_t piece = 0; piece < piece_count(lowering, result->type.lanes); piece++)
            build_result(builder, low, piece_type(lowering, result, piece));
        unpack_pieces(lowering, result, result, low->results.items + first);
    }
}

IrValues lower_choice(Lowering *lowering, IrValue *condition, PlaceKind otherwise, Arm *arm,
                      void *data) {
    Builder *builder = lowering->builder;
    IrInstruction *choice = build_instruction(builder, IR_IF, &condition, 1);
    choice->likely = otherwise == PLACE_COLD;
    IrValues values = {0};
    for (int i = 0; i < 2; i++) {
        place_open_arm(builder, choice, i, i == 0 ? PLACE_BRANCH : otherwise);
        values = arm(lowering, data, i == 0);
        if (values.count) build_jump(builder, IR_EXIT, choice, values);
        place_close(builder);
    }
    return finish(builder, choice, values);
}

/* ---- Loops ---- */

typedef struct Loop {
    const IrInstruction *high;
    IrValue *count; /* may be NULL */
    IrValues first_values;
    Syms wholeness;
} Loop;

/* One turn, which ends in `operation` on `target` wherever it would repeat. */
static void lower_turn(Lowering *lowering, const IrInstruction *loop, IrValue *index,
                       IrValue *const *carried, IrOperation operation, IrInstruction *target) {
    const IrValues *parameters = &loop->blocks[0]->parameters;
    bind_lanes(new_binding(lowering, parameters->items[0], false), lowering->first_lane, index);
    for (size_t i = 1; i < parameters->count; i++)
        carried = unpack_pieces(lowering, parameters->items[i], parameters->items[i], carried);
    set_jump(lowering, loop, (Jump){operation, target, parameters->items + 1});
    lower_instructions(lowering, loop->blocks[0]);
}

static IrValues lower_inner_turn(Lowering *lowering, const IrInstruction *loop, IrValue *index,
                                 IrValues carried) {
    Builder *builder = lowering->builder;
    IrInstruction *scope = build_instruction(builder, IR_SCOPE, NULL, 0);
    place_open_arm(builder, scope, 0, PLACE_BRANCH);
    lower_turn(lowering, loop, index, carried.items, IR_EXIT, scope);
    place_close(builder);
    return finish(builder, scope, carried);
}

/* Opens the body of a new loop, whose parameters are its index and then what it carries. */
static IrInstruction *open_loop(Builder *builder, IrValue *count, IrType index_type,
                                IrValues first_values) {
    IrInstruction *low = build_instruction(builder, IR_LOOP, &count, 1);
    place_open_arm(builder, low, 0, PLACE_LOOP);
    build_parameter(builder, low, low->blocks[0], index_type);
    for (size_t i = 0; i < first_values.count; i++) {
        APPEND(builder->context, low->operands, first_values.items[i]);
        build_parameter(builder, low, low->blocks[0], first_values.items[i]->type);
    }
    return low;
}

static IrValues carried_by(const IrInstruction *low) {
    IrValues parameters = low->blocks[0]->parameters;
    return (IrValues){parameters.items + 1, parameters.count - 1};
}

/* `count` times `turns` turns of the high loop, from the index `start`. */
static IrValues lower_turns(Lowering *lowering, const IrInstruction *loop, IrValue *start,
                            IrValue *count, uint32_t turns, IrValues first_values) {
    Builder *builder = lowering->builder;
    IrInstruction *low = open_loop(builder, count, start->type, first_values);
    IrValue *index = low->blocks[0]->parameters.items[0];
    IrValues carried = carried_by(low);
    lower_poll(lowering, loop, index, turns);
    index = build_with_constant(builder, IR_INTEGER_MULTIPLY, index, turns);
    index = build_binary(builder, IR_INTEGER_ADD, index, start);
    for (uint32_t turn = 0; turn + 1 < turns; turn++)
        carried = lower_inner_turn(
            lowering, loop, build_with_constant(builder, IR_INTEGER_ADD, index, turn), carried);
    index = build_with_constant(builder, IR_INTEGER_ADD, index, turns - 1);
    lower_turn(lowering, loop, index, carried.items, IR_REPEAT, low);
    place_close(builder);
    return finish(builder, low, count ? first_values : (IrValues){0});
}

/* Counting a round's turns, a few at a time, takes the place of the jump back. */
static IrValues lower_rounds(Lowering *lowering, const Loop *loop, int64_t turns) {
    enum { TURNS_A_COUNT = 4 };
    Builder *builder = lowering->builder;
    IrInstruction *low = open_loop(builder, NULL, (IrType){IR_I64, 1}, loop->first_values);
    IrValue *start = build_with_constant(builder, IR_INTEGER_MULTIPLY,
                                         low->blocks[0]->parameters.items[0], turns);
    IrValues values = lower_turns(lowering, loop->high, start,
                                  build_integer(builder, IR_I64, turns / TURNS_A_COUNT),
                                  TURNS_A_COUNT, carried_by(low));
    IrValue *is_due = build_integer(builder, IR_I1, 1);
    build_effect(builder, IR_POLL, &is_due, 1);
    build_jump(builder, IR_REPEAT, low, values);
    place_close(builder);
    return finish(builder, low, (IrValues){0});
}

static IrValues lower_unrolled(Lowering *lowering, const Loop *loop, uint32_t turns) {
    Builder *builder = lowering->builder;
    int64_t round = turns_between_polls(lowering, loop->high);
    if (round) return lower_rounds(lowering, loop, round);
    IrValue *zero = build_integer(builder, loop->count ? loop->count->type.scalar : IR_I64, 0);
    if (loop->count && sym_is(loop->high->operands.items[0]->sym, 1))
        return lower_inner_turn(lowering, loop->high, zero, loop->first_values);
    if (turns < 2 || !loop->count)
        return lower_turns(lowering, loop->high, zero, loop->count, 1, loop->first_values);
    IrValue *rounds = build_with_constant(builder, IR_QUOTIENT, loop->count, turns);
    IrValues values = lower_turns(lowering, loop->high, zero, rounds, turns, loop->first_values);
    if (sym_divisor(loop->high->operands.items[0]->sym) % turns == 0) return values;
    IrValue *done = build_with_constant(builder, IR_INTEGER_MULTIPLY, rounds, turns);
    IrValue *rest = build_binary(builder, IR_INTEGER_SUBTRACT, loop->count, done);
    return lower_turns(lowering, loop->high, done, rest, 1, values);
}

/* Only the whole version is versioned again, or unrolled, so copies grow in number by one with each
 * level of a nest. */
static IrValues version_arm(Lowering *lowering, void *data, bool whole) {
    const Loop *loop = data;
    uint32_t versions_left = lowering->versions_left;
    lowering->versions_left = whole ? versions_left - 1 : 0;
    assume_wholeness(lowering, loop->wholeness, whole);
    IrValues results = lower_unrolled(lowering, loop, whole ? loop->high->unroll : 1);
    lowering->versions_left = versions_left;
    return results;
}

static IrValues whole_version_arm(Lowering *lowering, void *loop, bool whole) {
    return whole ? version_arm(lowering, loop, true) : (IrValues){0};
}

static bool nests_loops(const IrBlock *block, int levels) {
    for (size_t i = 0; block && levels && i < block->instructions.count; i++) {
        const IrInstruction *each = block->instructions.items[i];
        int within = levels - (each->operation == IR_LOOP);
        if (each->blocks[0] &&
            (nests_loops(each->blocks[0], within) || nests_loops(each->blocks[1], within)))
            return true;
    }
    return levels == 0;
}

/* Far outside the innermost loop, a test costs too little to repay a copy. */
static IrValues lower_versions(Lowering *lowering, Loop *loop) {
    enum { FAR_LEVELS = 3 };
    if (lowering->versions_left && !nests_loops(loop->high->blocks[0], FAR_LEVELS) &&
        block_size(lowering, loop->high->blocks[0]) <= VERSIONED_SIZE_LIMIT)
        loop->wholeness = invariant_wholeness(lowering, loop->high);
    if (!loop->wholeness.count) return lower_unrolled(lowering, loop, loop->high->unroll);
    IrValue *whole = build_integer(lowering->builder, IR_I1, 1);
    for (size_t i = 0; i < loop->wholeness.count; i++)
        whole =
            build_binary(lowering->builder, IR_AND, whole,
                         lower_condition(lowering, loop->wholeness.items[i], lowering->first_lane));
    if (loop->count) return lower_choice(lowering, whole, PLACE_BRANCH, version_arm, loop);
    /* A loop with no count must stay last in its block, and nothing falls out of the first one. */
    lower_choice(lowering, whole, PLACE_BRANCH, whole_version_arm, loop);
    return version_arm(lowering, loop, false);
}

void lower_loop(Lowering *lowering, const IrInstruction *high) {
    Context *context = lowering->context;
    IrValue *const *parameters = high->blocks[0]->parameters.items;
    const IrValue *count = high->operands.items[0];
    Loop loop = {high};
    /* No machine lasts for 2 ** 64 turns. */
    if (count) {
        Sym turns = sym_minimum(context, count->sym, sym_constant(context, UINT64_MAX));
        bool is_short = sym_range(context, turns).high <= UINT32_MAX;
        loop.count = lower_integer(lowering, turns, lowering->first_lane,
                                   is_short ? least_bits(lowering->first_lane) : 64);
    }
    for (size_t i = 1; i < high->operands.count; i++)
        pack_pieces(lowering, &loop.first_values, high->operands.items[i], parameters[i]);
    IrValues results = lower_versions(lowering, &loop);
    IrValue *const *pieces = count ? results.items : loop.first_values.items;
    for (size_t i = 0; i < high->results.count; i++)
        pieces = unpack_pieces(lowering, high->results.items[i], parameters[i + 1], pieces);
}
