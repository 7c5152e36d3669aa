/* Matching the arguments of a call to parameters, by Python's rules. */
#include "stage/contract.h"
#include "stage/fuser.h"
#include <string.h>

/* What binding needs to know of a parameter, be it a def's, a struct's field or a built-in's. */
typedef struct Parameter {
    const char *name;
    ParameterKind kind;
} Parameter;

typedef struct Binder {
    Stage *stage;
    const char *callee;
    const Parameter *parameters;
    size_t count;
    const Value **values;
    bool takes_out; /* besides its parameters, as a fused function does */
} Binder;

static noreturn void fail_binding(const Binder *binder, const char *problem) {
    Stage *stage = binder->stage;
    Text help = {.context = stage->context};
    text_format(&help, "it takes (");
    for (size_t i = 0; i < binder->count; i++) {
        ParameterKind kind = binder->parameters[i].kind;
        const char *stars = kind == PARAMETER_STARRED          ? "*"
                            : kind == PARAMETER_DOUBLE_STARRED ? "**"
                                                               : "";
        text_format(&help, "%s%s%s", i ? ", " : "", stars, binder->parameters[i].name);
    }
    text_append(&help, binder->takes_out ? "), and out=" : ")");
    stage_fail_with(
        stage,
        (Diagnostic){.status =
                         stage_is_binding_entry(stage) ? MUNTIN_LAUNCH_ERROR : MUNTIN_COMPILE_ERROR,
                     .cause = string_format(stage->context, "%s() %s", binder->callee, problem),
                     .help = text_string(&help)});
}

static void bind_positional(const Binder *binder, Call call) {
    size_t i = 0;
    for (; i < binder->count && binder->parameters[i].kind <= PARAMETER_ORDINARY; i++)
        if (i < call.count) binder->values[i] = call.positional[i];
    size_t spare = call.count > i ? call.count - i : 0;
    if (i < binder->count && binder->parameters[i].kind == PARAMETER_STARRED) {
        binder->values[i] = value_tuple(binder->stage, spare ? call.positional + i : NULL, spare);
    } else if (spare) {
        fail_binding(binder,
                     string_format(binder->stage->context,
                                   "takes at most %zu positional argument%s, but is given %zu", i,
                                   i == 1 ? "" : "s", call.count));
    }
}

static bool bind_keyword(const Binder *binder, Keyword keyword) {
    for (size_t i = 0; i < binder->count; i++) {
        Parameter parameter = binder->parameters[i];
        bool is_named =
            parameter.kind == PARAMETER_ORDINARY || parameter.kind == PARAMETER_KEYWORD_ONLY;
        if (!is_named || !string_equal(parameter.name, keyword.name)) continue;
        if (binder->values[i])
            fail_binding(
                binder, string_format(binder->stage->context, "is given '%s' twice", keyword.name));
        binder->values[i] = keyword.value;
        return true;
    }
    return false;
}

static void bind(const Binder *binder, Call call) {
    Stage *stage = binder->stage;
    bind_positional(binder, call);
    bool takes_any =
        binder->count && binder->parameters[binder->count - 1].kind == PARAMETER_DOUBLE_STARRED;
    Values others = {0};
    stage_spend(stage, call.keyword_count * binder->count / 64); /* each keyword is a search */
    for (size_t i = 0; i < call.keyword_count; i++) {
        Keyword keyword = call.keywords[i];
        if (bind_keyword(binder, keyword)) continue;
        if (!takes_any)
            fail_binding(binder,
                         string_format(stage->context, "has no parameter '%s'", keyword.name));
        APPEND(stage->context, others, value_text(stage, keyword.name));
        APPEND(stage->context, others, keyword.value);
    }
    if (!takes_any) return;
    binder->values[binder->count - 1] =
        value_container(stage, VALUE_DICT, value_tuple(stage, others.items, others.count));
}

static noreturn void fail_missing(const Binder *binder, size_t index) {
    fail_binding(binder, string_format(binder->stage->context, "needs the argument '%s'",
                                       binder->parameters[index].name));
}

const Value *call_builtin(Stage *stage, const Builtin *builtin, Call call) {
    enum { MOST = 12 };
    Parameter parameters[MOST];
    bool is_optional[MOST];
    const Value *values[MOST] = {0};
    Binder binder = {stage, builtin->name, parameters, 0, values};
    ParameterKind kind = PARAMETER_ORDINARY;
    for (const char *text = builtin->parameters; *text; text += strspn(text, "?, ")) {
        size_t stars = strspn(text, "*"), length = strcspn(text += stars, "?,");
        if (length) {
            is_optional[binder.count] = text[length] == '?';
            parameters[binder.count++] = (Parameter){string_copy(stage->context, text, length),
                                                     stars == 2 ? PARAMETER_DOUBLE_STARRED
                                                     : stars    ? PARAMETER_STARRED
                                                                : kind};
        }
        if (stars) kind = PARAMETER_KEYWORD_ONLY;
        text += length;
    }
    bind(&binder, call);
    for (size_t i = 0; i < binder.count; i++)
        if (!values[i] && !is_optional[i]) fail_missing(&binder, i);
    const Value *traced =
        stage->state.is_tracing
            ? stage->entry->fuser->builtin(stage, builtin, (Items){values, binder.count})
            : NULL;
    return traced ? traced : builtin->run(stage, (Arguments){values, builtin->variant});
}

static const Value *default_of(Stage *stage, const Definition *definition, const Node *parameter,
                               size_t index) {
    if (definition->defaults) return definition->defaults[index];
    if (!parameter->children[1]) return NULL;
    const Value *value =
        definition->foreign
            ? foreign_lookup(stage, definition->foreign, MUNTIN_LOOKUP_DEFAULT, parameter->text)
            : NULL;
    return value ? value : evaluate_formal(stage, definition, parameter->children[1]);
}

const Value **bind_arguments(Stage *stage, const Definition *definition, const Node *parameters,
                             Call call) {
    Parameter *list = NEW_ARRAY(stage->context, Parameter, parameters->count);
    for (size_t i = 0; i < parameters->count; i++)
        list[i] = (Parameter){parameters->children[i]->text, parameters->children[i]->parameter};
    Binder binder = {stage, definition->name, list, parameters->count,
                     NEW_ARRAY(stage->context, const Value *, parameters->count)};
    binder.takes_out = definition->role == MUNTIN_ROLE_FUSE && !stage->state.is_tracing;
    for (size_t i = 0; i < binder.count; i++)
        binder.takes_out &= !string_equal(list[i].name, "out");
    bind(&binder, call);
    for (size_t i = 0; i < binder.count; i++) {
        if (!binder.values[i])
            binder.values[i] = default_of(stage, definition, parameters->children[i], i);
        if (!binder.values[i]) fail_missing(&binder, i);
    }
    return binder.values;
}
