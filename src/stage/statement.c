#include "stage/flow.h"
#include "stage/obligation.h"
#include "stage/python/python.h"
#include "stage/refusal.h"
#include "stage/scope.h"
#include "stage/tensor.h"
#include "stage/vector.h"

static void unpack(Stage *stage, const Node *target, const Value *value) {
    Items items = stage_iterate(stage, value);
    size_t star = 0;
    while (star < target->count && target->children[star]->kind != NODE_STARRED) star++;
    bool has_star = star < target->count;
    if (has_star ? items.count + 1 < target->count : items.count != target->count) {
        stage_fail(stage, "give one name for each item", "%s cannot be unpacked into %zu names",
                   value_describe(stage, value), (size_t)target->count - has_star);
    }
    size_t spare = items.count + 1 - target->count;
    for (size_t i = 0; i < target->count; i++) {
        const Node *child = target->children[i];
        if (i == star)
            assign(stage, child->children[0], value_list(stage, items.at + i, spare));
        else
            assign(stage, child, items.at[i < star ? i : i + spare - 1]);
    }
}

static void assign_item(Stage *stage, const Node *target, const Value *object, const Value *index,
                        const Value *value) {
    stage->state.subscript = target;
    stage_assign_subscript(stage, object, index, value);
    stage->state.subscript = NULL;
}

void assign(Stage *stage, const Node *target, const Value *value) {
    Span span = locate(stage, target);
    if (target->kind == NODE_NAME) {
        scope_write(stage, target, value);
    } else if (target->kind == NODE_SUBSCRIPT) {
        const Value *object = evaluate(stage, target->children[0]);
        assign_item(stage, target, object, evaluate(stage, target->children[1]), value);
    } else if (target->kind == NODE_ATTRIBUTE) {
        stage_fail(stage, "structs are frozen: make a new one with the field changed",
                   "the attribute '%s' cannot be assigned", target->text);
    } else if (value) {
        unpack(stage, target, value);
    } else {
        for (size_t i = 0; i < target->count; i++) assign(stage, target->children[i], NULL);
    }
    stage->state.span = span;
}

static void execute_assign(Stage *stage, const Node *node) {
    const Value *value = evaluate(stage, node->children[node->count - 1]);
    for (size_t i = 0; i + 1 < node->count; i++) assign(stage, node->children[i], value);
}

/* Gives what to store in the view; or NULL, having gone through it a tile at a time. */
static const Value *update_view(Stage *stage, const Node *node, const Value *view) {
    const Node *source = node->children[1];
    bool is_vector = stage->state.launch && tensor_fits_vector(stage, view->tensor);
    /* A product must reach evaluate_update as it is written, to be fused with the sum. */
    const Value *right = is_vector && source->kind == NODE_BINARY ? NULL : evaluate(stage, source);
    if (right && (!is_vector || value_decay(right)->kind == VALUE_TENSOR)) {
        view_update(stage, view, node->op, right);
        return NULL;
    }
    /* Padding is skipped by the store, so what is read there does not matter. */
    const Value *old = stage_call(stage, stage_attribute(stage, view, "load"),
                                  (Call){NULL, 0, &(Keyword){"fill", value_integer(stage, 0)}, 1});
    return right ? stage_update(stage, node->op, old, right)
                 : evaluate_update(stage, node->op, old, source);
}

static void execute_update(Stage *stage, const Node *node) {
    const Node *target = node->children[0];
    if (target->kind != NODE_SUBSCRIPT) {
        assign(stage, target,
               evaluate_update(stage, node->op, evaluate(stage, target), node->children[1]));
        return;
    }
    const Value *object = evaluate(stage, target->children[0]);
    const Value *index = evaluate(stage, target->children[1]);
    stage->state.subscript = target;
    const Value *old = stage_subscript(stage, object, index);
    stage->state.subscript = NULL;
    const Value *value = old->kind == VALUE_TENSOR && object->kind == VALUE_TENSOR
                             ? update_view(stage, node, old)
                             : evaluate_update(stage, node->op, old, node->children[1]);
    if (value) assign_item(stage, target, object, index, value);
}

static const Value *if_arm(Stage *stage, bool is_true, void *data) {
    execute(stage, ((const Node *)data)->children[is_true ? 1 : 2]);
    return NULL;
}

static void execute_expression(Stage *stage, const Node *node) {
    if (node->kind == NODE_STRING || node->kind == NODE_NAMED_ESCAPE) return;
    const Value *value = evaluate(stage, node);
    if (value->kind != VALUE_LAUNCH) return;
    stage_fail(stage, "add .launch(grid=...)", "the kernel '%s' is called, but never launched",
               value->partial.callee->definition->name);
}

static void execute_return(Stage *stage, const Node *node) {
    const Value *value = node->children[0] ? evaluate(stage, node->children[0]) : value_none();
    if (!stage->state.returns) fail_unsupported(stage, node, "it belongs inside a function");
    join_leave(stage, stage->state.returns, value);
}

static void execute_jump(Stage *stage, const Node *node) {
    Join *join = node->kind == NODE_BREAK ? stage->state.breaks : stage->state.continues;
    if (!join) fail_unsupported(stage, node, "it belongs inside a loop");
    join_leave(stage, join, NULL);
}

static Sym assertion_truth(Stage *stage, const Node *test) {
    if (test->kind == NODE_BOOLEAN) return evaluate_truth(stage, test);
    const Value *value = evaluate(stage, test);
    if (!value_is_vector(value)) return stage_truth(stage, value);
    return number_settled(stage, number_convert(stage, value->number, MUNTIN_BOOL)).sym;
}

static void execute_assert(Stage *stage, const Node *node) {
    Sym truth = assertion_truth(stage, node->children[0]);
    if (sym_is(truth, 1)) return;
    Report report = {.stage = stage};
    report_text(&report, "assertion failed: ");
    if (node->children[1])
        python_report(&report, evaluate(stage, node->children[1]));
    else
        report_text(&report, span_quote(stage->context, node->children[0]->span));
    report_format(&report, "\tgive the function arguments for which this holds");
    require_report(stage, truth, &report);
}

/* There is nothing to catch it, so it is an assertion that fails. */
static void execute_raise(Stage *stage, const Node *node) {
    if (is_refusal(node)) {
        execute_refusal(stage, node);
        return;
    }
    const Node *exception = node->children[0];
    if (!exception) fail_unsupported(stage, node, "name an exception: raise ValueError(\"why\")");
    bool is_call = exception->kind == NODE_CALL;
    const Node *type = is_call ? exception->children[0] : exception;
    Report report = {.stage = stage};
    if (!type->span.source->is_library)
        report_text(&report, span_quote(stage->context, type->span));
    for (size_t i = 1; is_call && i < exception->count; i++) {
        if (type->span.source->is_library)
            report.section = i == 1 ? MESSAGE_CAUSE : MESSAGE_HELP;
        else
            report_text(&report, ": ");
        python_report(&report, evaluate(stage, exception->children[i]));
    }
    if (report.section != MESSAGE_HELP)
        report_format(&report, "\tgive the function arguments for which it does not raise");
    /* The library raises, on a compile-time condition, for code that is wrong wherever it stands.
     */
    const Frame *frame = stage->state.frame;
    if (type->span.source->is_library && frame->branches == stage->state.branches &&
        !report.values.count)
        report_fail(&report, MUNTIN_COMPILE_ERROR);
    require_report(stage, sym_small(0), &report);
}

static void execute_definition(Stage *stage, const Node *node) {
    const Node *decorators = node->children[DEFINITION_DECORATORS];
    const Value *value = value_definition(stage, definition_new(stage, node, stage->state.scope));
    for (size_t i = decorators->count; i-- > 0;) {
        Span span = locate(stage, decorators->children[i]);
        value = stage_call_with(stage, evaluate(stage, decorators->children[i]), &value, 1);
        stage->state.span = span;
    }
    scope_write(stage, node->children[DEFINITION_NAME], value);
}

/* At a module's top level it guards imports, which do not fail here until they are used. */
static void execute_try(Stage *stage, const Node *node) {
    if (!stage->state.module || stage->state.frame)
        fail_unsupported(stage, node, "test the condition with if; errors reach the caller");
    execute(stage, node->children[0]);
    execute(stage, node->children[2]);
    execute(stage, node->children[3]);
}

static void execute_node(Stage *stage, void *data) {
    const Node *node = data;
    if (node->is_async) fail_unsupported(stage, node, "remove 'async'");
    switch (node->kind) {
    case NODE_EXPRESSION_STATEMENT: execute_expression(stage, node->children[0]); break;
    case NODE_ASSIGN: execute_assign(stage, node); break;
    case NODE_AUGMENTED_ASSIGN: execute_update(stage, node); break;
    case NODE_ANNOTATED_ASSIGN:
        if (node->children[2]) assign(stage, node->children[0], evaluate(stage, node->children[2]));
        break;
    case NODE_PASS:
    case NODE_GLOBAL:
    case NODE_NONLOCAL: break;
    case NODE_BREAK:
    case NODE_CONTINUE: execute_jump(stage, node); break;
    case NODE_RETURN: execute_return(stage, node); break;
    case NODE_RAISE: execute_raise(stage, node); break;
    case NODE_ASSERT: execute_assert(stage, node); break;
    case NODE_DELETE:
        for (size_t i = 0; i < node->count; i++) assign(stage, node->children[i], NULL);
        break;
    case NODE_IMPORT:
    case NODE_IMPORT_FROM: execute_import(stage, node); break;
    case NODE_IF: flow_branch(stage, evaluate_guard(stage, node), if_arm, (void *)node); break;
    case NODE_WHILE: execute_while(stage, node); break;
    case NODE_FOR: execute_for(stage, node); break;
    case NODE_TRY: execute_try(stage, node); break;
    case NODE_FUNCTION:
    case NODE_CLASS: execute_definition(stage, node); break;
    case NODE_MATCH: fail_unsupported(stage, node, "use if and elif");
    default: fail_unsupported(stage, node, "do this in Python, around the call");
    }
}

void execute(Stage *stage, const Node *node) {
    if (node->kind == NODE_SEQUENCE) {
        for (size_t i = 0; i < node->count && stage->reachable; i++)
            execute(stage, node->children[i]);
        return;
    }
    if (stage->state.is_abandoned) return;
    Span span = locate(stage, node);
    stage_spend(stage, 1);
    stage_descend(stage);
    /* What comes next may need the names that it did not set. */
    if (!flow_attempt(stage, execute_node, (void *)node))
        stage->state.is_abandoned = node->kind != NODE_EXPRESSION_STATEMENT;
    stage_ascend(stage);
    stage->state.span = span;
}
