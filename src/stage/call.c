/* Functions, and calls of them, which inline the body. */
#include "stage/builtins/builtins.h"
#include "stage/contract.h"
#include "stage/flow.h"
#include "stage/fuser.h"
#include "stage/scope.h"

const Node *definition_parameters(const Definition *definition) {
    const Node *node = definition->node;
    return node->children[node->kind == NODE_LAMBDA ? 0 : DEFINITION_PARAMETERS];
}

Definition *definition_new(Stage *stage, const Node *node, Scope *scope) {
    Definition *definition = NEW(stage->context, Definition);
    bool is_class = node->kind == NODE_CLASS;
    *definition = (Definition){.role = is_class ? MUNTIN_ROLE_OBJECT : MUNTIN_ROLE_HELPER,
                               .name = node->kind == NODE_LAMBDA ? "<lambda>" : node->text,
                               .node = node,
                               .scope = scope};
    /* A method is made anew each time that it is named, so its defaults wait until needed. */
    if (is_class || scope != stage->state.scope) return definition;
    const Node *parameters = definition_parameters(definition);
    definition->defaults = NEW_ARRAY(stage->context, const Value *, parameters->count);
    for (size_t i = 0; i < parameters->count; i++) {
        const Node *fallback = parameters->children[i]->children[1];
        if (fallback) definition->defaults[i] = evaluate(stage, fallback);
    }
    return definition;
}

const Value *value_definition(Stage *stage, const Definition *definition) {
    Value *value =
        value_new(stage, definition->node->kind == NODE_CLASS ? VALUE_CLASS : VALUE_FUNCTION);
    value->definition = definition;
    return value;
}

bool definition_is_global(const Definition *definition) {
    return !definition->scope->parent;
}

static const Node *body_of(const Definition *definition) {
    const Node *node = definition->node;
    return node->children[node->kind == NODE_LAMBDA ? 1 : DEFINITION_BODY];
}

Activation *activate(Stage *stage, const Definition *definition, Call call, bool is_entry) {
    if (definition->node->is_async) fail_unsupported(stage, definition->node, "remove 'async'");
    Activation *activation = NEW(stage->context, Activation);
    activation->frame = (Frame){definition, stage->state.span, stage->state.frame};
    const Node *parameters = definition_parameters(definition);
    const Value **values = bind_arguments(stage, definition, parameters, call);
    apply_signature(stage, &activation->frame, parameters, values, is_entry);

    activation->began = stage->clock;
    Scope *scope = activation->scope = scope_new(stage, definition->scope);
    for (size_t i = 0; i < parameters->count; i++) {
        const Node *parameter = parameters->children[i];
        Span span = locate(stage, parameter);
        cell_write(stage, scope_declare(stage, scope, parameter->text, parameter->hash), values[i]);
        stage->state.span = span;
    }
    NodeList locals = names_bound_by(stage, body_of(definition));
    for (size_t i = 0; i < locals.count; i++)
        scope_declare(stage, scope, locals.items[i]->text, locals.items[i]->hash);
    return activation;
}

const Value *run_activation(Stage *stage, Activation *activation) {
    const Definition *definition = activation->frame.definition;
    State state = stage->state;
    stage->state.scope = activation->scope;
    stage->state.frame = &activation->frame;
    activation->frame.branches = stage->state.branches;
    stage->state.breaks = stage->state.continues = NULL;
    stage->state.subscript = NULL;
    stage_descend(stage);
    const Value *value;
    bool always_raises = false;
    if (definition->node->kind == NODE_LAMBDA) {
        value = evaluate(stage, body_of(definition));
    } else {
        Join returns;
        join_begin(stage, &returns);
        /* The variables of the call end with it, so they are newer than anything worth merging. */
        returns.mark.time = activation->began;
        stage->state.returns = &returns;
        execute(stage, body_of(definition));
        locate(stage, definition->node->children[DEFINITION_NAME]);
        const char *what = returns.edges.count ? string_format(stage->context, "the result of '%s'",
                                                               definition->name)
                                               : NULL;
        value = join_end(stage, &returns, value_none(), what);
        always_raises =
            value && value->kind == VALUE_NONE && raise_in(returns.block, returns.position);
    }
    stage->state = state;
    if (always_raises) flow_abandon(stage);
    return value;
}

const Value *call_definition(Stage *stage, const Definition *definition, Call call, bool is_entry) {
    if (definition->role == MUNTIN_ROLE_FUSE && !stage->state.is_tracing)
        return stage->entry->fuser->call(stage, definition, call, is_entry);
    return run_activation(stage, activate(stage, definition, call, is_entry));
}

static const Value *call_partial(Stage *stage, const Value *partial, Call call) {
    Context *context = stage->context;
    Call bound = partial->partial.call;
    Values positional = {0};
    LIST(Keyword) keywords = {0};
    for (size_t i = 0; i < bound.count; i++) APPEND(context, positional, bound.positional[i]);
    for (size_t i = 0; i < call.count; i++) APPEND(context, positional, call.positional[i]);
    for (size_t i = 0; i < call.keyword_count; i++) APPEND(context, keywords, call.keywords[i]);
    for (size_t i = 0; i < bound.keyword_count; i++) {
        bool is_replaced = false;
        for (size_t j = 0; j < call.keyword_count; j++)
            is_replaced |= string_equal(call.keywords[j].name, bound.keywords[i].name);
        if (!is_replaced) APPEND(context, keywords, bound.keywords[i]);
    }
    stage_descend(stage);
    const Value *value =
        stage_call(stage, partial->partial.callee,
                   (Call){positional.items, positional.count, keywords.items, keywords.count});
    stage_ascend(stage);
    return value;
}

static const Value *call_function(Stage *stage, const Value *callee, Call call) {
    if (callee->definition->role != MUNTIN_ROLE_KERNEL)
        return call_definition(stage, callee->definition, call, false);
    Value *launch = value_new(stage, VALUE_LAUNCH);
    launch->partial = value_partial(stage, callee, call)->partial;
    return launch;
}

const Value *stage_call(Stage *stage, const Value *callee, Call call) {
    const Value *inner = NULL;
    switch (callee->kind) {
    case VALUE_BUILTIN: return call_builtin(stage, callee->builtin, call);
    case VALUE_FUNCTION: return call_function(stage, callee, call);
    case VALUE_PARTIAL: return call_partial(stage, callee, call);
    case VALUE_CLASS: return record_construct(stage, callee, call);
    case VALUE_UNAVAILABLE: fail_unavailable(stage, callee);
    case VALUE_DTYPE:
    case VALUE_LAYOUT:
    case VALUE_SWIZZLE:
    case VALUE_COMPOSED:
    case VALUE_RECORD: inner = stage_find_attribute(stage, callee, "__call__"); break;
    case VALUE_FOREIGN: /* only a method that has source, which comes bound to its object */
        inner = stage_find_attribute(stage, callee, "__call__");
        if (inner && inner->kind != VALUE_PARTIAL) inner = NULL;
        break;
    default: break;
    }
    if (inner) return stage_call(stage, inner, call);
    stage_fail(stage,
               "compiled code can call mt's functions, and functions written in Python itself",
               "%s cannot be called in compiled code", value_describe(stage, callee));
}

const Value *stage_call_with(Stage *stage, const Value *callee, const Value *const *positional,
                             size_t count) {
    return stage_call(stage, callee, (Call){positional, count, NULL, 0});
}

typedef LIST(Keyword) Keywords;

static void evaluate_keywords(Stage *stage, const Node *node, Keywords *keywords) {
    const Value *value = evaluate(stage, node->children[0]);
    if (node->kind == NODE_KEYWORD) {
        APPEND(stage->context, *keywords, (Keyword){node->text, value});
        return;
    }
    if (value->kind != VALUE_DICT) fail_expected(stage, value, "what follows **", "a dict");
    Items items = value_items(stage, value);
    for (size_t i = 0; i < items.count; i += 2) {
        const char *name = expect_string(stage, items.at[i], "a keyword");
        APPEND(stage->context, *keywords, (Keyword){name, items.at[i + 1]});
    }
}

const Value *evaluate_call(Stage *stage, const Node *node) {
    const Value *callee = evaluate(stage, node->children[0]);
    bool under_where = stage->state.under_where;
    Values positional = {0};
    Keywords keywords = {0};
    for (size_t i = 1; i < node->count; i++) {
        const Node *argument = node->children[i];
        if (callee->kind == VALUE_BUILTIN &&
            builtin_is(callee->builtin, i == 1 ? DISCARDS_FIRST : DISCARDS_REST))
            stage->state.under_where = true;
        if (argument->kind == NODE_KEYWORD || argument->kind == NODE_DOUBLE_STARRED)
            evaluate_keywords(stage, argument, &keywords);
        else
            evaluate_into(stage, argument, &positional);
    }
    stage->state.under_where = under_where;
    return stage_call(stage, callee,
                      (Call){positional.items, positional.count, keywords.items, keywords.count});
}
