/* Specialising on a condition: the arguments at hand decide it, and the program begins by testing
 * that they decide it the same way. A call for which they do not goes to another specialisation. */
#include "stage/contract.h"
#include "stage/flow.h"
#include "stage/obligation.h"

typedef struct Guess {
    Stage *stage;
    bool is_known, is_invented;
} Guess;

static Sym guess_leaf(void *user, Sym leaf) {
    Guess *guess = user;
    bool is_variable = sym_kind(leaf) == SYM_VARIABLE && sym_variable_of(leaf)->id;
    const Sym *value =
        is_variable ? map_get(&guess->stage->given, sym_variable_of(leaf)->id) : NULL;
    guess->is_known &= value != NULL;
    guess->is_invented |= value && map_get(&guess->stage->invented, sym_variable_of(leaf)->id);
    return value ? *value : leaf;
}

Sym arguments_guess(Stage *stage, Sym sym) {
    Guess guess = {stage, true};
    Sym value = sym_substitute(stage->context, sym, guess_leaf, &guess);
    return guess.is_known && sym_is_constant(value) ? value : SYM_NONE;
}

bool arguments_invent(Stage *stage, Sym sym) {
    Guess guess = {stage};
    sym_substitute(stage->context, sym, guess_leaf, &guess);
    return guess.is_invented;
}

Sym arguments_settle(Stage *stage, Sym condition) {
    Sym truth = sym_is_constant(condition) ? SYM_NONE : arguments_guess(stage, condition);
    if (sym_same(truth, SYM_NONE)) return condition;
    if (map_get(&stage->decided, condition.word)) return truth;
    stage_leave_trial(stage);
    map_set(stage->context, &stage->decided, condition.word, stage);
    Report report = {.stage = stage};
    report_text(&report, "the arguments are like those that this was compiled for");
    Message *message = context_copy(stage->context, &report.message, 1, sizeof(Message));
    message->status = STATUS_MISMATCH;
    IrValue *holds = ir_expression(
        stage->program, sym_is(truth, 1) ? condition : sym_not(stage->context, condition), 1);
    IrInstruction *check = ir_instruction(stage->program, IR_CHECK, stage->state.span, &holds, 1);
    check->message = message;
    ir_append(stage->program, &stage->decisions, check);
    stage->program->signature.has_decisions = true;
    return truth;
}

Sym arguments_decide(Stage *stage, Sym condition) {
    return stage->entry->breadth ? condition : arguments_settle(stage, condition);
}

static Sym typical_leaf(void *user, Sym leaf) {
    Stage *stage = user;
    const Dim *dim = map_get(&stage->typical, leaf.word);
    return dim ? sym_constant(stage->context, dim->typical) : leaf;
}

Sym arguments_typical(Stage *stage, Sym sym) {
    return sym_substitute(stage->context, sym, typical_leaf, stage);
}

Sym arguments_prefer(Stage *stage, Sym condition) {
    return arguments_decide(stage, arguments_typical(stage, condition));
}

void arguments_require(Stage *stage, Sym condition, const Report *report) {
    if (sym_is(arguments_guess(stage, condition), 0) && flow_is_certain(stage) &&
        !report->values.count)
        report_fail(report, MUNTIN_LAUNCH_ERROR);
    require_report(stage, condition, report);
}
