/* The evaluator's errors, its limits, and the one place where instructions are emitted. */
#include "stage/contract.h"

void stage_leave_trial(Stage *stage) {
    if (!stage->state.trial_end) return;
    stage->context->error->status = MUNTIN_COMPILE_ERROR;
    context_throw(stage->context);
}

/* An error in a helper is often its caller's doing, so show the call too. */
static void note_caller(Stage *stage, Diagnostic *diagnostic) {
    const Frame *frame = stage->state.frame;
    while (frame && frame->definition->node->span.source->is_library) frame = frame->caller;
    if (diagnostic->note || !frame || !frame->caller || !frame->call.source) return;
    if (frame->definition->role == MUNTIN_ROLE_KERNEL ||
        frame->call.start == stage->state.span.start)
        return;
    diagnostic->note =
        string_format(stage->context, "in '%s', which is called here", frame->definition->name);
    diagnostic->note_excerpts[0] = span_locate(stage->context, frame->call).excerpt;
}

void stage_fail_with(Stage *stage, Diagnostic diagnostic) {
    stage_leave_trial(stage);
    if (!diagnostic.location.line)
        diagnostic.location = span_locate(stage->context, stage->state.span);
    note_caller(stage, &diagnostic);
    fail_with(stage->context, &diagnostic);
}

void stage_fail(Stage *stage, const char *help, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *cause = string_format_list(stage->context, format, arguments);
    va_end(arguments);
    stage_fail_with(stage,
                    (Diagnostic){.status = MUNTIN_COMPILE_ERROR, .cause = cause, .help = help});
}

void stage_spend(Stage *stage, size_t steps) {
    if (steps > STAGE_STEP_LIMIT - stage->steps) {
        stage_fail(stage, "unroll less: a loop over range() runs in the kernel instead",
                   "evaluating this at compile time takes more than %d steps", STAGE_STEP_LIMIT);
    }
    stage->steps += steps;
    if (stage->steps > stage->state.trial_end) stage_leave_trial(stage);
}

void stage_descend(Stage *stage) {
    if (++stage->state.depth <= STAGE_DEPTH_LIMIT) return;
    bool is_fusing = stage->state.fusion && !stage->state.is_tracing;
    stage_fail(
        stage,
        is_fusing
            ? "cut the chain of operations into several fused functions, and call those from a "
              "host function"
            : "helpers are inlined, so end a recursion on a compile-time condition, or use a loop",
        "calls and expressions are nested more than %d deep", STAGE_DEPTH_LIMIT);
}

void stage_ascend(Stage *stage) {
    stage->state.depth--;
}

IrInstruction *stage_emit(Stage *stage, IrOperation operation, IrValue *const *operands,
                          size_t count) {
    stage_leave_trial(stage);
    uint32_t lanes = 1;
    for (size_t i = 0; i < count; i++) {
        require_no_dims(stage, operands[i]);
        if (operands[i] && operands[i]->type.lanes > lanes) lanes = operands[i]->type.lanes;
    }
    stage->code += (lanes + 15) / 16;
    if (stage->code > STAGE_CODE_LIMIT) {
        stage_fail(stage, "unroll less, or loop over smaller Vectors",
                   "this makes more than %d instructions", STAGE_CODE_LIMIT);
    }
    IrInstruction *instruction =
        ir_instruction(stage->program, operation, stage->state.span, operands, count);
    ir_append(stage->program, stage->state.block, instruction);
    return instruction;
}
