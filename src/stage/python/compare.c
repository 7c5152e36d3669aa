/* Equality, order and membership. Each gives a condition, since containers may hold run-time
 * values; items after one that settles the answer at compile time are not looked at. */
#include "stage/python/internal.h"

#include "layout/basis.h"
#include "stage/scope.h"
#include <string.h>

Sym join_conditions(Stage *stage, Operator op, Sym a, Sym b) {
    Shape scalar = {0};
    return number_binary(stage, op, number_of_condition(a, scalar), number_of_condition(b, scalar))
        .sym;
}

Sym holds(Stage *stage, Operator op, const Value *a, const Value *b) {
    stage_spend(stage, 1);
    stage_descend(stage);
    Sym truth = stage_truth(stage, stage_binary(stage, op, a, b));
    stage_ascend(stage);
    return truth;
}

bool decided(Stage *stage, Sym condition, const char *what) {
    return expect_constant_truth(stage, value_condition(stage, condition), what);
}

/* UTF-8 sorts as code points do. */
static int compare_strings(Stage *stage, const Value *a, const Value *b) {
    size_t shared = a->string.length < b->string.length ? a->string.length : b->string.length;
    stage_spend(stage, shared / 256);
    int order = memcmp(a->string.bytes, b->string.bytes, shared);
    return order ? order : (a->string.length > shared) - (b->string.length > shared);
}

static bool is_plain_integer(const Value *value) {
    return value_is_integer(value) && value_is_constant(value);
}

/* The usual keys of a dict are compared without making a value. */
Sym items_equal(Stage *stage, const Value *a, const Value *b) {
    if (a == b) return sym_small(1);
    if (a->kind == VALUE_STRING && b->kind == VALUE_STRING)
        return sym_small(!compare_strings(stage, a, b));
    if (is_plain_integer(a) && is_plain_integer(b))
        return sym_equal(stage->context, a->number.sym, b->number.sym);
    return holds(stage, OPERATOR_EQUAL, a, b);
}

/* ---- Equality ---- */

static Sym sequences_equal(Stage *stage, Items a, Items b) {
    Sym equal = sym_small(a.count == b.count);
    for (size_t i = 0; i < a.count && !sym_is(equal, 0); i++) {
        stage_spend(stage, 1);
        equal =
            join_conditions(stage, OPERATOR_BIT_AND, equal, items_equal(stage, a.at[i], b.at[i]));
    }
    return equal;
}

static Sym dicts_equal(Stage *stage, const Value *a, const Value *b) {
    Items entries = value_items(stage, a);
    Sym equal = sym_small(entries.count == value_items(stage, b).count);
    for (size_t i = 0; i < entries.count && !sym_is(equal, 0); i += 2) {
        const Value *other = dict_find(stage, b, entries.at[i]);
        if (!other) return sym_small(0);
        equal = join_conditions(stage, OPERATOR_BIT_AND, equal,
                                items_equal(stage, entries.at[i + 1], other));
    }
    return equal;
}

/* Strides that are coordinates have no value, so they are equal only in the same form. */
static Sym trees_equal(Stage *stage, Tree a, Tree b) {
    if (tree_is_leaf(a) && tree_is_leaf(b)) {
        if (tree_has_basis(a) || tree_has_basis(b)) return sym_small(sym_same(a.leaf, b.leaf));
        return sym_equal(stage->context, a.leaf, b.leaf);
    }
    Sym equal = sym_small(a.count == b.count);
    for (int32_t i = 0; i < a.count && !sym_is(equal, 0); i++)
        equal = join_conditions(stage, OPERATOR_BIT_AND, equal,
                                trees_equal(stage, a.items[i], b.items[i]));
    return equal;
}

static Sym values_equal(Stage *stage, const Value *a, const Value *b) {
    if (is_text(a) && is_text(b) && (a->kind == VALUE_TEMPLATE || b->kind == VALUE_TEMPLATE))
        expect_string(stage, a->kind == VALUE_TEMPLATE ? a : b, "a string that is compared");
    if (a->kind != b->kind || (a->kind == VALUE_RECORD && !same_class(a->type, b->type)))
        return sym_small(0);
    switch (a->kind) {
    case VALUE_STRING:
    case VALUE_DTYPE_VARIABLE: return sym_small(!compare_strings(stage, a, b));
    case VALUE_TUPLE:
    case VALUE_LIST:
    case VALUE_SLICE:
    case VALUE_COMPOSED:
    case VALUE_BASIS:
    case VALUE_RECORD: return sequences_equal(stage, value_items(stage, a), value_items(stage, b));
    case VALUE_RANGE: return sequences_equal(stage, range_items(stage, a), range_items(stage, b));
    case VALUE_DICT: return dicts_equal(stage, a, b);
    case VALUE_DTYPE: return sym_small(a->dtype == b->dtype);
    case VALUE_SWIZZLE: return sym_small(swizzle_same(a->swizzle, b->swizzle));
    case VALUE_LAYOUT:
        return trees_equal(stage, tree_pair(stage->context, a->layout.shape, a->layout.stride),
                           tree_pair(stage->context, b->layout.shape, b->layout.stride));
    default: return holds(stage, OPERATOR_IS, a, b);
    }
}

/* To someone who means NumPy's `tensor == 0`, a quiet False would be a wrong answer. */
static bool looks_elementwise(const Value *a, const Value *b) {
    return (a->kind == VALUE_TENSOR && (b->kind == VALUE_TENSOR || b->kind == VALUE_NUMBER)) ||
           (value_is_vector(a) && value_is_sequence(b));
}

/* ---- Order ---- */

static Sym order_of(Operator op, int sign) {
    bool is_less = op == OPERATOR_LESS || op == OPERATOR_LESS_EQUAL;
    bool is_strict = op == OPERATOR_LESS || op == OPERATOR_GREATER;
    return sym_small(sign ? (sign < 0) == is_less : !is_strict);
}

/* The first pair of items that differ decides; if there is none, the lengths do. */
static Sym sequences_ordered(Stage *stage, Operator op, Items a, Items b) {
    Sym truth = sym_small(0), tied = sym_small(1);
    for (size_t i = 0; i < a.count && i < b.count && !sym_is(tied, 0); i++) {
        stage_spend(stage, 1);
        Sym equal = items_equal(stage, a.at[i], b.at[i]);
        if (sym_is(equal, 1)) continue;
        Sym decides =
            join_conditions(stage, OPERATOR_BIT_AND, tied, sym_not(stage->context, equal));
        Sym wins =
            join_conditions(stage, OPERATOR_BIT_AND, decides, holds(stage, op, a.at[i], b.at[i]));
        truth = join_conditions(stage, OPERATOR_BIT_OR, truth, wins);
        tied = join_conditions(stage, OPERATOR_BIT_AND, tied, equal);
    }
    Sym by_length = order_of(op, (a.count > b.count) - (a.count < b.count));
    return join_conditions(stage, OPERATOR_BIT_OR, truth,
                           join_conditions(stage, OPERATOR_BIT_AND, tied, by_length));
}

/* ---- Membership ---- */

static Sym contains(Stage *stage, const Value *container, const Value *item) {
    if (container->kind == VALUE_RANGE && value_is_integer(item))
        return range_has(stage, container, item);
    if (container->kind == VALUE_STRING) {
        expect_string(stage, item, "what is looked for in a string");
        return sym_small(string_search(stage, container, item, 0) >= 0);
    }
    if (container->kind == VALUE_DICT && dict_can_find(stage, container, item))
        return sym_small(dict_find(stage, container, item) != NULL);
    Items items = stage_iterate(stage, container);
    Sym found = sym_small(0);
    spend_cheaply(stage, items.count);
    for (size_t i = 0; i < items.count && !sym_is(found, 1); i++) {
        Sym equal = items_equal(stage, item, items.at[i]);
        if (!sym_is(equal, 0)) found = join_conditions(stage, OPERATOR_BIT_OR, found, equal);
    }
    return found;
}

const Value *compare_values(Stage *stage, Operator op, const Value *left, const Value *right) {
    Sym truth;
    if (op == OPERATOR_IN || op == OPERATOR_NOT_IN) {
        truth = contains(stage, right, left);
    } else if (op == OPERATOR_EQUAL || op == OPERATOR_NOT_EQUAL) {
        if (looks_elementwise(left, right) || looks_elementwise(right, left)) return NULL;
        truth = values_equal(stage, left, right);
    } else if (left->kind == VALUE_STRING && right->kind == VALUE_STRING) {
        truth = order_of(op, compare_strings(stage, left, right));
    } else if (value_is_sequence(left) && left->kind == right->kind) {
        truth = sequences_ordered(stage, op, value_items(stage, left), value_items(stage, right));
    } else {
        return NULL;
    }
    bool is_negated = op == OPERATOR_NOT_IN || op == OPERATOR_NOT_EQUAL;
    return value_condition(stage, is_negated ? sym_not(stage->context, truth) : truth);
}
