/* What Python's operators, attributes and subscripts mean for each kind of value. */
#include "stage/builtins/builtins.h"
#include "stage/contents.h"
#include "stage/contract.h"
#include "stage/fuser.h"
#include "stage/hints.h"
#include "stage/obligation.h"
#include "stage/python/python.h"
#include "stage/scope.h"
#include "stage/tensor.h"
#include "stage/vector.h"

static const char *const METHODS[OPERATOR_COUNT] = {
    [OPERATOR_ADD] = "add",           [OPERATOR_SUBTRACT] = "sub",
    [OPERATOR_MULTIPLY] = "mul",      [OPERATOR_MATRIX_MULTIPLY] = "matmul",
    [OPERATOR_DIVIDE] = "truediv",    [OPERATOR_FLOOR_DIVIDE] = "floordiv",
    [OPERATOR_MODULO] = "mod",        [OPERATOR_POWER] = "pow",
    [OPERATOR_SHIFT_LEFT] = "lshift", [OPERATOR_SHIFT_RIGHT] = "rshift",
    [OPERATOR_BIT_AND] = "and",       [OPERATOR_BIT_OR] = "or",
    [OPERATOR_BIT_XOR] = "xor",       [OPERATOR_EQUAL] = "eq",
    [OPERATOR_NOT_EQUAL] = "ne",      [OPERATOR_LESS] = "lt",
    [OPERATOR_LESS_EQUAL] = "le",     [OPERATOR_GREATER] = "gt",
    [OPERATOR_GREATER_EQUAL] = "ge",  [OPERATOR_NEGATE] = "neg",
    [OPERATOR_PLUS] = "pos",          [OPERATOR_INVERT] = "invert",
};

/* Calls a struct's __NAME__ method; NULL if it has none, or is no struct. */
static const Value *call_special(Stage *stage, const Value *object, const char *prefix,
                                 const char *name, const Value *const *arguments, size_t count) {
    if (object->kind != VALUE_RECORD || !name) return NULL;
    const Value *method =
        record_attribute(stage, object, string_format(stage->context, "__%s%s__", prefix, name));
    return method ? stage_call_with(stage, method, arguments, count) : NULL;
}

/* The right operand's turn: __radd__ for a sum, and __lt__ for `>`. */
static const Value *call_reflected(Stage *stage, Operator op, const Value *left,
                                   const Value *right) {
    static const char *const MIRRORS[OPERATOR_COUNT] = {
        [OPERATOR_EQUAL] = "eq",      [OPERATOR_NOT_EQUAL] = "ne", [OPERATOR_LESS] = "gt",
        [OPERATOR_LESS_EQUAL] = "ge", [OPERATOR_GREATER] = "lt",   [OPERATOR_GREATER_EQUAL] = "le",
    };
    return MIRRORS[op] ? call_special(stage, right, "", MIRRORS[op], &left, 1)
                       : call_special(stage, right, "r", METHODS[op], &left, 1);
}

/* What the operands' own methods make of the operator; NULL if they have none for it. */
static const Value *call_operator(Stage *stage, Operator op, const Value *left,
                                  const Value *right) {
    if (op == OPERATOR_IN) {
        const Value *found = call_special(stage, right, "", "contains", &left, 1);
        return found ? value_condition(stage, stage_truth(stage, found)) : NULL;
    }
    const Value *value = call_special(stage, left, "", METHODS[op], &right, 1);
    if (!value) value = call_reflected(stage, op, left, right);
    if (value || (op != OPERATOR_NOT_EQUAL && op != OPERATOR_NOT_IN)) return value;
    value = call_operator(stage, op == OPERATOR_NOT_IN ? OPERATOR_IN : OPERATOR_EQUAL, left, right);
    return value ? stage_unary(stage, OPERATOR_NOT, value) : NULL;
}

static bool is_same_object(Stage *stage, const Value *a, const Value *b) {
    if (a->kind != b->kind) return false;
    switch (a->kind) {
    case VALUE_NONE:
    case VALUE_ELLIPSIS: return true;
    case VALUE_DTYPE: return a->dtype == b->dtype;
    case VALUE_BUILTIN: return a->builtin == b->builtin;
    case VALUE_CLASS: return same_class(a, b);
    case VALUE_LIST:
    case VALUE_DICT: return a->cell == b->cell;
    case VALUE_NUMBER:
        if (a->number.dtype != b->number.dtype) return false;
        if (value_is_constant(a) && value_is_constant(b))
            return sym_is(number_binary(stage, OPERATOR_EQUAL, a->number, b->number).sym, 1);
        stage_fail(stage, "compare numbers with == or !=",
                   "'is' cannot compare numbers that are known only at run time");
    default: return a == b;
    }
}

static noreturn void fail_operands(Stage *stage, Operator op, const Value *left,
                                   const Value *right) {
    bool has_tensor = left->kind == VALUE_TENSOR || right->kind == VALUE_TENSOR;
    stage_fail(stage,
               has_tensor ? "a tensor is memory: t.load() gives its values, and t[i, j] one of them"
               : op == OPERATOR_MATRIX_MULTIPLY ? "use mt.dot(a, b) on two Vectors"
                                                : "convert one of them first",
               "'%s' does not take %s and %s", operator_text(op), value_describe(stage, left),
               value_describe(stage, right));
}

const Value *stage_binary(Stage *stage, Operator op, const Value *left, const Value *right) {
    if (op == OPERATOR_IS || op == OPERATOR_IS_NOT)
        return value_bool(stage, is_same_object(stage, left, right) == (op == OPERATOR_IS));
    if (left->kind == VALUE_ARRAY || right->kind == VALUE_ARRAY)
        return stage->entry->fuser->operate(stage, op, left, right);
    left = value_decay(left);
    right = value_decay(right);
    if (left->kind == VALUE_NUMBER && right->kind == VALUE_NUMBER) {
        if (op == OPERATOR_MATRIX_MULTIPLY) return vector_product(stage, left, right, NULL);
        if (op == OPERATOR_IN || op == OPERATOR_NOT_IN) fail_operands(stage, op, left, right);
        return value_number(stage, number_binary(stage, op, left->number, right->number));
    }
    bool mixes_tensor = (left->kind == VALUE_TENSOR && right->kind == VALUE_NUMBER) ||
                        (left->kind == VALUE_NUMBER && right->kind == VALUE_TENSOR);
    if (mixes_tensor) fail_operands(stage, op, left, right);
    const Value *value = call_operator(stage, op, left, right);
    if (!value && op == OPERATOR_BIT_OR) value = annotation_union(stage, left, right);
    if (!value) value = python_binary(stage, op, left, right);
    if (!value) fail_operands(stage, op, left, right);
    return value;
}

const Value *stage_update(Stage *stage, Operator op, const Value *left, const Value *right) {
    if (python_update(stage, op, left, right)) return left;
    const Value *value = call_special(stage, left, "i", METHODS[op], &right, 1);
    return value ? value : stage_binary(stage, op, left, right);
}

const Value *stage_unary(Stage *stage, Operator op, const Value *operand) {
    if (op == OPERATOR_NOT)
        return value_condition(stage, sym_not(stage->context, stage_truth(stage, operand)));
    if (operand->kind == VALUE_ARRAY) return stage->entry->fuser->operate(stage, op, operand, NULL);
    const Value *value = call_special(stage, operand, "", METHODS[op], NULL, 0);
    if (value) return value;
    const char *what = string_format(stage->context, "the operand of '%s'", operator_text(op));
    return value_number(stage, number_unary(stage, op, expect_number(stage, operand, what)));
}

static Sym number_truth(Stage *stage, const Value *value) {
    if (shape_lanes(value->number.shape) > 1) {
        stage_fail(
            stage,
            "use mt.where to choose lane by lane, & and | to combine masks, or .any() or .all()",
            "%s is neither true nor false as a whole", value_describe(stage, value));
    }
    return number_settled(stage, number_convert(stage, value->number, MUNTIN_BOOL)).sym;
}

static Sym record_truth(Stage *stage, const Value *record) {
    const Value *answer = call_special(stage, record, "", "bool", NULL, 0);
    if (!answer) answer = call_special(stage, record, "", "len", NULL, 0);
    if (!answer) return sym_small(1);
    if (!value_is_integer(answer))
        fail_expected(stage, answer, "the result of __bool__ or __len__", "a bool or an integer");
    return number_truth(stage, answer);
}

Sym stage_truth(Stage *stage, const Value *value) {
    switch (value->kind) {
    case VALUE_NONE: return sym_small(0);
    case VALUE_NUMBER: return number_truth(stage, value);
    case VALUE_RECORD: return record_truth(stage, value);
    case VALUE_STRING: return sym_small(value->string.length > 0);
    case VALUE_TUPLE:
    case VALUE_LIST:
    case VALUE_DICT: return sym_small(contents_count(stage, value) > 0);
    case VALUE_RANGE:
        return stage_truth(stage, stage_call_with(stage, python_builtin(stage, "len"), &value, 1));
    case VALUE_ARRAY:
        stage_fail(stage, "choose element by element with mt.where, or test 'x is not None'",
                   "the elements of an array are not known while the function is compiled");
    case VALUE_TENSOR:
        stage_fail(stage, "test 't is not None', or one element: t[0] != 0",
                   "a tensor is neither true nor false");
    case VALUE_UNAVAILABLE: fail_unavailable(stage, value);
    default: return sym_small(1);
    }
}

void fail_unavailable(Stage *stage, const Value *value) {
    stage_fail(stage,
               "compiled code can use muntin, math, operator, functools, itertools, and .py files "
               "beside this one",
               "%s cannot be used in compiled code: there is no Muntin source for it",
               value_describe(stage, value));
}

const Value *builtin_find(Stage *stage, const Builtin *table, const Value *object,
                          const char *name) {
    for (; table->name; table++) {
        if (table->name[0] != name[0] || !string_equal(table->name, name)) continue;
        if (!table->parameters)
            return table->run(stage, (Arguments){&object, table->variant, name});
        const Value *builtin = value_builtin(stage, table);
        return object ? value_partial(stage, builtin, (Call){&object, 1, NULL, 0}) : builtin;
    }
    return NULL;
}

const Value *builtin_find_among(Stage *stage, const Builtin *const *tables, const Value *object,
                                const char *name) {
    const Value *value = NULL;
    for (; *tables && !value; tables++) value = builtin_find(stage, *tables, object, name);
    return value;
}

static const Value *number_attribute(Stage *stage, const Value *object, const char *name) {
    static const Builtin *const tables[] = {VECTOR_ATTRIBUTES, REDUCTION_BUILTINS, NULL};
    const Value *value = builtin_find_among(stage, tables, object, name);
    return value ? value : python_attribute(stage, object, name);
}

static const Value *tensor_attribute(Stage *stage, const Value *object, const char *name) {
    const Value *value = builtin_find(stage, TENSOR_ATTRIBUTES, object, name);
    if (value || !object->tensor->vector) return value;
    return stage_find_attribute(stage, value_decay(object), name);
}

static const Value *tuple_attribute(Stage *stage, const Value *object, const char *name) {
    const Value *field = object->names ? record_attribute(stage, object, name) : NULL;
    return field ? field : python_attribute(stage, object, name);
}

const Value *stage_find_attribute(Stage *stage, const Value *object, const char *name) {
    switch (object->kind) {
    case VALUE_NUMBER: return number_attribute(stage, object, name);
    case VALUE_DTYPE: return builtin_find(stage, DTYPE_ATTRIBUTES, object, name);
    case VALUE_LAYOUT: return builtin_find(stage, LAYOUT_ATTRIBUTES, object, name);
    case VALUE_COMPOSED: return builtin_find(stage, COMPOSED_ATTRIBUTES, object, name);
    case VALUE_SWIZZLE: return builtin_find(stage, SWIZZLE_ATTRIBUTES, object, name);
    case VALUE_TENSOR: return tensor_attribute(stage, object, name);
    case VALUE_ARRAY: return stage->entry->fuser->attribute(stage, object, name);
    case VALUE_TUPLE: return tuple_attribute(stage, object, name);
    case VALUE_LAUNCH: return builtin_find(stage, LAUNCH_ATTRIBUTES, object, name);
    case VALUE_RECORD:
    case VALUE_CLASS: return record_attribute(stage, object, name);
    case VALUE_NAMESPACE: return builtin_find_among(stage, object->namespace->tables, NULL, name);
    case VALUE_MODULE:
    case VALUE_UNAVAILABLE: return module_attribute(stage, object, name);
    case VALUE_FOREIGN: return foreign_lookup(stage, object->foreign, MUNTIN_LOOKUP_NAME, name);
    case VALUE_FUNCTION:
        return string_equal(name, "__name__") ? value_text(stage, object->definition->name) : NULL;
    default: return python_attribute(stage, object, name);
    }
}

const Value *stage_attribute(Stage *stage, const Value *object, const char *name) {
    const Value *value = stage_find_attribute(stage, object, name);
    if (value) return value;
    stage_fail(stage, attribute_help(stage->context, object, name),
               "%s has no attribute '%s' that compiled code can use", value_describe(stage, object),
               name);
}

const Value *stage_subscript(Stage *stage, const Value *object, const Value *index) {
    switch (object->kind) {
    case VALUE_NUMBER: return value_number(stage, vector_subscript(stage, object->number, index));
    case VALUE_TENSOR: return tensor_subscript(stage, object->tensor, index);
    case VALUE_LAYOUT:
    case VALUE_COMPOSED:
        return stage_call_with(stage, stage_attribute(stage, object, "__getitem__"), &index, 1);
    case VALUE_ARRAY: return stage->entry->fuser->subscript(stage, object, index);
    case VALUE_BUILTIN: return annotation_subscript(stage, object, index);
    case VALUE_UNAVAILABLE: fail_unavailable(stage, object);
    case VALUE_STRING:
    case VALUE_TUPLE:
    case VALUE_LIST:
    case VALUE_DICT:
    case VALUE_RANGE: return python_subscript(stage, object, index);
    default: break;
    }
    const Value *value = call_special(stage, object, "", "getitem", &index, 1);
    if (value) return value;
    stage_fail(stage, "index a tensor, a Vector, a tuple, a list or a dict", "%s cannot be indexed",
               value_describe(stage, object));
}

void stage_assign_subscript(Stage *stage, const Value *object, const Value *index,
                            const Value *value) {
    if (object->kind == VALUE_LIST || object->kind == VALUE_DICT) {
        python_assign_subscript(stage, object, index, value);
    } else if (object->kind == VALUE_TENSOR && value) {
        tensor_assign(stage, object->tensor, index, value);
    } else if (!value ||
               !call_special(stage, object, "", "setitem", (const Value *[]){index, value}, 2)) {
        stage_fail(stage,
                   object->kind == VALUE_NUMBER
                       ? "a Vector is a value: write v = mt.where(mt.arange(n) == i, new, v), or "
                         "use mt.make_rmem_tensor"
                       : "make a new value instead, or use a list",
                   "the items of %s cannot be %s", value_describe(stage, object),
                   value ? "assigned" : "deleted");
    }
}

static Items vector_rows(Stage *stage, Number vector) {
    size_t count = (size_t)vector.shape.extents[0];
    const Value **rows = NEW_ARRAY(stage->context, const Value *, count);
    for (size_t i = 0; i < count; i++)
        rows[i] =
            value_number(stage, vector_subscript(stage, vector, value_integer(stage, (Wide)i)));
    return (Items){rows, count};
}

static Items layout_modes(Stage *stage, const Value *layout) {
    size_t count = (size_t)layout_rank(expect_composed(stage, layout, "a layout").outer);
    const Value **modes = NEW_ARRAY(stage->context, const Value *, count);
    for (size_t i = 0; i < count; i++)
        modes[i] = stage_subscript(stage, layout, value_integer(stage, (Wide)i));
    return (Items){modes, count};
}

Items stage_iterate(Stage *stage, const Value *iterable) {
    if (value_is_layout(iterable)) return layout_modes(stage, iterable);
    if (value_is_sequence(iterable)) return value_items(stage, iterable);
    if (value_is_vector(iterable)) return vector_rows(stage, iterable->number);
    if (iterable->kind == VALUE_NAMESPACE && is_axes(iterable)) return axes_items(stage, iterable);
    if (iterable->kind == VALUE_STRING || iterable->kind == VALUE_DICT ||
        iterable->kind == VALUE_RANGE)
        return python_iterate(stage, iterable);
    stage_fail(stage,
               iterable->kind == VALUE_TENSOR ? "loop over range(t.shape[0]), and index the tensor"
                                              : "use a range, a tuple or a list",
               "%s cannot be looped over or unpacked", value_describe(stage, iterable));
}
