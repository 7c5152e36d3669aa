/* Checks and prints. A check is one test, and all that its message needs is made only on failure.
 */
#include "lower/lowering.h"

/* Appends a print or a fault, with the high operands from `first` on, at one lane. */
static IrInstruction *report(Lowering *lowering, IrOperation operation, const IrInstruction *high,
                             size_t first, Selection *lane) {
    IrValues values = {0};
    for (size_t i = first; i < high->operands.count; i++) {
        IrValue *value = lower_value(lowering, high->operands.items[i], lane, 128);
        if (ir_is_float(value->type.scalar))
            value = build_convert(lowering->builder, value, IR_F64);
        APPEND(lowering->context, values, value);
    }
    if (is_device(lowering))
        require_device_message(lowering, values.count);
    else if (operation == IR_FAULT && lowering->kernel)
        APPEND(lowering->context, values, lowering->kernel->block_number);
    IrInstruction *low = build_effect(lowering->builder, operation, values.items, values.count);
    low->message = high->message;
    low->index = (uint32_t)lowering->program->messages.count;
    APPEND(lowering->context, lowering->program->messages, high->message);
    return low;
}

void lower_print(Lowering *lowering, const IrInstruction *print) {
    report(lowering, IR_PRINT, print, 0, lowering->first_lane);
}

/* ---- Vectors ---- */

static IrValue *lane_bits(Lowering *lowering, IrValue *condition, const Selection *selection) {
    Builder *builder = lowering->builder;
    condition = build_binary(builder, IR_AND, condition, selection_mask(lowering, selection));
    if (selection->size == 1) return build_resize(builder, condition, 64, false);
    condition = build_splat(builder, condition, selection->size);
    return build_pure(builder, (Recipe){IR_LANE_BITS, {IR_I64, 1}, {condition}});
}

void lower_lane_bits(Lowering *lowering, const IrInstruction *instruction) {
    Builder *builder = lowering->builder;
    const IrValue *condition = instruction->operands.items[0];
    IrValue *bits = build_integer(builder, IR_I64, 0);
    for (uint32_t piece = 0; piece < piece_count(lowering, condition->type.lanes); piece++) {
        Selection *selection = select_piece(lowering, condition->type.lanes, piece);
        IrValue *part =
            lane_bits(lowering, lower_value(lowering, condition, selection, 1), selection);
        part = build_with_constant(builder, IR_SHIFT_LEFT, part, selection->lanes[0]);
        bits = build_binary(builder, IR_OR, bits, part);
    }
    bind_lanes(new_binding(lowering, instruction->results.items[0], false), lowering->first_lane,
               bits);
}

static IrValue *failing_bits(Lowering *lowering, IrValue *holds, const Selection *selection) {
    return lane_bits(lowering, build_not(lowering->builder, holds), selection);
}

static IrValue *is_zero(Builder *builder, IrValue *word) {
    return build_compare(builder, IR_INTEGER_EQUAL, word, build_integer(builder, IR_I64, 0));
}

static IrValue *holds_everywhere(Lowering *lowering, Sym condition) {
    Builder *builder = lowering->builder;
    uint32_t lanes = sym_lanes(condition), full = lanes / lowering->piece_lanes;
    IrValue *holds = build_integer(builder, IR_I1, 1), *failing = build_integer(builder, IR_I64, 0);
    for (uint32_t piece = 0; piece < piece_count(lowering, lanes); piece++) {
        Selection *selection = select_piece(lowering, lanes, piece);
        IrValue *here = lower_condition(lowering, condition, selection);
        holds = piece < full ? build_binary(builder, IR_AND, holds, here) : here;
        if (piece + 1 >= full)
            failing =
                build_binary(builder, IR_OR, failing, failing_bits(lowering, holds, selection));
    }
    return is_zero(builder, failing);
}

static Selection *first_failing_lane(Lowering *lowering, Sym condition) {
    Builder *builder = lowering->builder;
    Selection *first = NEW(lowering->context, Selection);
    first->size = 1;
    first->least_bits = 64;
    for (uint32_t piece = piece_count(lowering, sym_lanes(condition)); piece-- > 0;) {
        Selection *selection = select_piece(lowering, sym_lanes(condition), piece);
        IrValue *bits =
            failing_bits(lowering, lower_condition(lowering, condition, selection), selection);
        IrValue *lane = build_pure(builder, (Recipe){IR_TRAILING_ZEROS, bits->type, {bits}});
        lane = build_with_constant(builder, IR_INTEGER_ADD, lane, selection->lanes[0]);
        first->chosen = first->chosen
                            ? build_select(builder, is_zero(builder, bits), first->chosen, lane)
                            : lane;
    }
    return first;
}

/* ---- Checks ---- */

typedef struct Test {
    const IrInstruction *check;
    Selection *lane; /* NULL to test them all */
} Test;

static IrValues test_arm(Lowering *lowering, void *data, bool holds) {
    const Test *test = data;
    if (holds) return (IrValues){0};
    Sym condition = test->check->operands.items[0]->sym;
    report(lowering, IR_FAULT, test->check, 1,
           test->lane ? test->lane : first_failing_lane(lowering, condition));
    return (IrValues){0};
}

static void lower_test(Lowering *lowering, Test test) {
    Sym condition = test.check->operands.items[0]->sym;
    IrValue *holds = test.lane ? lower_condition(lowering, condition, test.lane)
                               : holds_everywhere(lowering, condition);
    if (!is_integer_constant(holds, 1)) lower_choice(lowering, holds, PLACE_COLD, test_arm, &test);
}

/* A scalar condition under which this one holds in every lane; 0 if it has none. */
static Sym sufficient_scalar(Context *context, Sym condition) {
    if (sym_lanes(condition) == 1) return condition;
    if (!sym_is_logical(context, condition, SYM_OR)) return sym_small(0);
    return sym_or(context, sufficient_scalar(context, sym_operand(condition, 0)),
                  sufficient_scalar(context, sym_operand(condition, 1)));
}

static IrValues lanes_arm(Lowering *lowering, void *test, bool is_settled) {
    if (!is_settled) lower_test(lowering, *(const Test *)test);
    return (IrValues){0};
}

/* A scalar's obligation is waived in the lanes that are masked off, but it nearly always holds. */
static void lower_vector_check(Lowering *lowering, Test test) {
    Sym enough = sufficient_scalar(lowering->context, test.check->operands.items[0]->sym);
    if (sym_is(enough, 0))
        lower_test(lowering, test);
    else
        lower_choice(lowering, lower_condition(lowering, enough, lowering->first_lane), PLACE_COLD,
                     lanes_arm, &test);
}

void lower_check(Lowering *lowering, const IrInstruction *check) {
    uint32_t lanes = sym_lanes(check->operands.items[0]->sym);
    if (lowering->kernel && !is_device(lowering) && lanes > 1) {
        lower_vector_check(lowering, (Test){check});
        return;
    }
    for (uint32_t lane = 0; lane < lanes; lane++)
        lower_test(lowering, (Test){check, select_lanes(lowering, &lane, 1)});
}
