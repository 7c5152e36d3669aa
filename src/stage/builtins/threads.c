/* What the threads of a block do together. Anything that can be made of these is in lib/. */
#include "stage/builtins/builtins.h"
#include "stage/flow.h"
#include "stage/obligation.h"
#include "stage/vector.h"

const Launch *expect_whole_warps(Stage *stage) {
    const Launch *launch = expect_launch(stage);
    int size = stage->target->warp_size;
    if (launch->threads % size == 0) return launch;
    stage_fail(stage, "launch it with block= a multiple of mt.target.warp_size",
               "this needs whole warps, of %d threads on %s, but the block has %d", size,
               stage->target->name, launch->threads);
}

enum { THREAD_NUMBER, WARP_NUMBER, LANE_NUMBER };

static const Value *builtin_position(Stage *stage, Arguments arguments) {
    Sym thread = expect_launch(stage)->thread, size = sym_small(stage->target->warp_size);
    if (arguments.variant == THREAD_NUMBER) return value_sym(stage, thread);
    return value_sym(stage, (arguments.variant == WARP_NUMBER ? sym_floor_divide : sym_modulo)(
                                stage->context, thread, size));
}

static const Value *builtin_barrier(Stage *stage, Arguments arguments) {
    const Launch *launch = expect_launch(stage);
    Wide id = value_is_absent(arguments.at[0])
                  ? 0
                  : expect_constant_integer(stage, arguments.at[0], "a barrier's id");
    Wide threads = value_is_absent(arguments.at[1])
                       ? launch->threads
                       : expect_constant_integer(stage, arguments.at[1], "a barrier's threads");
    bool is_partial = threads != launch->threads;
    if (id < is_partial || id >= TARGET_BARRIER_COUNT) {
        stage_fail(stage, "barrier 0 is the whole block's; number the others from 1",
                   "a barrier's id must be from %d to %d", is_partial, TARGET_BARRIER_COUNT - 1);
    }
    int size = stage->target->warp_size;
    if (is_partial && (threads < 1 || threads > launch->threads || threads % size)) {
        stage_fail(stage, "count threads in multiples of mt.target.warp_size",
                   "a barrier for %s threads is not for whole warps of %d, in a block of %d",
                   wide_text(threads).text, size, launch->threads);
    }
    if (launch->threads == 1) return value_none();
    IrInstruction *barrier = stage_emit(stage, IR_BARRIER, NULL, 0);
    barrier->index = is_partial ? (uint32_t)id : 0;
    barrier->threads = is_partial ? (uint32_t)threads : 0;
    return value_none();
}

static const Value *builtin_warp_barrier(Stage *stage, Arguments arguments) {
    (void)arguments;
    expect_whole_warps(stage);
    stage_emit(stage, IR_WARP_BARRIER, NULL, 0);
    return value_none();
}

static const Value *builtin_shuffle(Stage *stage, Arguments arguments) {
    Context *context = stage->context;
    expect_whole_warps(stage);
    Number value = number_settled(
        stage, number_used(stage, expect_number(stage, arguments.at[0], "what is shuffled")));
    Sym lane = expect_integer(stage, arguments.at[1], "a lane");
    int last = stage->target->warp_size - 1;
    require(stage, sym_within(context, lane, sym_small(0), sym_small(last)),
            "lane %v is outside the warp\tkeep the lane from 0 to %d", lane, last);
    IrValue *operands[] = {number_operand(stage, value), ir_expression(stage->program, lane, 1)};
    Range range = number_is_float(value) ? (Range){0} : sym_range(context, value.sym);
    /* There a lane that has faulted gives 0, and the others may use it before the trap. */
    if (stage->target->architecture == ARCHITECTURE_AMD) range = range_union(range, (Range){0, 0});
    value.ir = emit_elementwise(stage, IR_EXCHANGE, operands, 2, ir_scalar_of(value.dtype), range);
    value.sym = value.ir->sym;
    value.gathered = NULL;
    return value_number(stage, value);
}

static const Value *builtin_vote(Stage *stage, Arguments arguments) {
    bool is_ballot = arguments.variant == IR_BALLOT;
    const Launch *launch = is_ballot ? expect_whole_warps(stage) : expect_launch(stage);
    Sym truth = stage_truth(stage, arguments.at[0]);
    if (launch->threads == 1) return value_sym(stage, truth);
    IrValue *operand = ir_expression(stage->program, truth, 1);
    Range range =
        is_ballot ? range_of_bits(stage->target->warp_size, false) : (Range){0, launch->threads};
    return value_sym(
        stage,
        emit_elementwise(stage, (IrOperation)arguments.variant, &operand, 1, IR_EXACT, range)->sym);
}

const Builtin THREAD_BUILTINS[] = {
    {"thread_rank", NULL, builtin_position, THREAD_NUMBER},
    {"warp_idx", NULL, builtin_position, WARP_NUMBER},
    {"lane_idx", NULL, builtin_position, LANE_NUMBER},
    {"barrier", "id?, threads?", builtin_barrier, 0},
    {"warp_barrier", "", builtin_warp_barrier, 0},
    {"shuffle", "value, lane", builtin_shuffle, 0},
    {"ballot", "condition", builtin_vote, IR_BALLOT},
    {"block_count", "condition", builtin_vote, IR_TALLY},
    {0},
};
