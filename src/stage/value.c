/* Making values, and reading and writing cells. */
#include "stage/contents.h"
#include "stage/number.h"

#include <string.h>

void cell_put_back(Stage *stage, Cell *cell, const Value *value, Span span) {
    Version *version = NEW(stage->context, Version);
    *version = (Version){value, ++stage->clock, span, cell->newest};
    cell->newest = version;
    APPEND(stage->context, stage->written, cell);
}

Cell *cell_new(Stage *stage, const char *name, const Value *value) {
    Cell *cell = NEW(stage->context, Cell);
    cell->name = name;
    cell->born = stage->clock + 1;
    cell_put_back(stage, cell, value, stage->state.span);
    return cell;
}

const Value *cell_read(Stage *stage, const Cell *cell) {
    const Value *value = cell->newest->value;
    if (value && value->kind == VALUE_CONFLICT) fail_on_conflict(stage, value);
    return contents_release(value);
}

void cell_write(Stage *stage, Cell *cell, const Value *value) {
    if (cell->sealed && !stage->state.module) {
        stage_fail(stage, "change a copy of it: list(x) or dict(x)",
                   "this list or dict cannot be changed, because %s", cell->sealed);
    }
    cell_put_back(stage, cell, value, stage->state.span);
}

const Version *cell_at(const Cell *cell, Time time) {
    const Version *version = cell->newest;
    while (version && version->time > time) version = version->previous;
    if (version) contents_release(version->value);
    return version;
}

Value *value_new(Stage *stage, ValueKind kind) {
    Value *value = NEW(stage->context, Value);
    value->kind = kind;
    value->born = ++stage->clock;
    return value;
}

const Value *value_none(void) {
    static const Value none = {.kind = VALUE_NONE};
    return &none;
}

const Value *value_number(Stage *stage, Number number) {
    Value *value = value_new(stage, VALUE_NUMBER);
    value->number = number;
    value->formal = stage->state.formal && !number_is_float(number) && !sym_is_constant(number.sym);
    return value;
}

const Value *value_bool(Stage *stage, bool truth) {
    return value_condition(stage, sym_small(truth));
}

const Value *value_condition(Stage *stage, Sym condition) {
    return value_number(stage, number_of_condition(condition, (Shape){0}));
}

const Value *value_integer(Stage *stage, Wide integer) {
    return value_sym(stage, sym_constant(stage->context, integer));
}

const Value *value_sym(Stage *stage, Sym sym) {
    return value_number(stage, number_of_sym(sym));
}

const Value *value_float(Stage *stage, double real) {
    return value_number(stage, number_of_real(stage, real));
}

const Value *value_dtype(Stage *stage, Dtype dtype) {
    Value *value = value_new(stage, VALUE_DTYPE);
    value->dtype = dtype;
    return value;
}

const Value *value_layout(Stage *stage, Layout layout) {
    Value *value = value_new(stage, VALUE_LAYOUT);
    value->layout = layout;
    value->formal = stage->state.formal;
    return value;
}

const Value *value_builtin(Stage *stage, const Builtin *builtin) {
    Value *value = value_new(stage, VALUE_BUILTIN);
    value->builtin = builtin;
    return value;
}

const Value *value_namespace(Stage *stage, const Namespace *namespace) {
    Value *value = value_new(stage, VALUE_NAMESPACE);
    value->namespace = namespace;
    return value;
}

const Value *value_string(Stage *stage, const char *bytes, size_t length) {
    Value *value = value_new(stage, VALUE_STRING);
    value->string.bytes = string_copy(stage->context, bytes, length);
    value->string.length = length;
    return value;
}

const Value *value_text(Stage *stage, const char *string) {
    return value_string(stage, string, strlen(string));
}

Value *value_group(Stage *stage, ValueKind kind, const Value *const *items, size_t count) {
    Value *value = value_new(stage, kind);
    value->items.at = (const Value *const *)context_copy(stage->context, (const void *)items, count,
                                                         sizeof(Value *));
    value->items.count = count;
    for (size_t i = 0; i < count; i++) value->formal |= items[i]->formal;
    return value;
}

const Value *value_regroup(Stage *stage, const Value *group, const Value *const *items) {
    Value *value = value_group(stage, group->kind, items, group->items.count);
    value->type = group->type;
    value->names = group->names;
    return value;
}

const Value *value_tuple(Stage *stage, const Value *const *items, size_t count) {
    return value_group(stage, VALUE_TUPLE, items, count);
}

const Value *value_container(Stage *stage, ValueKind kind, const Value *contents) {
    Value *value = value_new(stage, kind);
    value->cell = cell_new(stage, NULL, contents);
    value->formal = stage->state.formal; /* dims may yet be put in it */
    return value;
}

const Value *value_list(Stage *stage, const Value *const *items, size_t count) {
    return value_container(stage, VALUE_LIST, value_tuple(stage, items, count));
}

const Value *value_partial(Stage *stage, const Value *callee, Call call) {
    Value *value = value_new(stage, VALUE_PARTIAL);
    call.positional = (const Value *const *)context_copy(
        stage->context, (const void *)call.positional, call.count, sizeof(Value *));
    call.keywords =
        context_copy(stage->context, call.keywords, call.keyword_count, sizeof(Keyword));
    value->partial.callee = callee;
    value->partial.call = call;
    return value;
}

Items value_items(Stage *stage, const Value *value) {
    bool has_cell = value->kind == VALUE_LIST || value->kind == VALUE_DICT;
    return (has_cell ? cell_read(stage, value->cell) : value)->items;
}

bool value_is_constant(const Value *value) {
    if (!value_is_scalar(value) || value->number.pending) return false;
    return number_is_float(value->number) ? value->number.ir->kind == IR_CONSTANT
                                          : sym_is_constant(value->number.sym);
}
