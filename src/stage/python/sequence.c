/* Operators and subscripts on containers, and the methods of tuples and lists. */
#include "stage/python/internal.h"

#include "stage/obligation.h"

void append_items(Stage *stage, Values *values, Items items) {
    spend_cheaply(stage, items.count);
    for (size_t i = 0; i < items.count; i++) APPEND(stage->context, *values, items.at[i]);
}

static void set_contents(Stage *stage, const Value *container, Values values) {
    cell_write(stage, container->cell, tuple_of(stage, values));
}

/* Replaces `count` items, from `start`. */
static void splice_contents(Stage *stage, const Value *container, size_t start, size_t count,
                            Items with) {
    Items old = value_items(stage, container);
    size_t total = old.count - count + with.count;
    Values values = {.items = NEW_ARRAY(stage->context, const Value *, total), .capacity = total};
    append_items(stage, &values, (Items){old.at, start});
    append_items(stage, &values, with);
    append_items(stage, &values, (Items){old.at + start + count, old.count - start - count});
    set_contents(stage, container, values);
}

/* A string, tuple or list like `model`. */
static const Value *sequence_like(Stage *stage, const Value *model, Values values) {
    if (is_text(model)) return python_concatenate(stage, values.items, values.count);
    return (model->kind == VALUE_LIST ? value_list : value_tuple)(stage, values.items,
                                                                  values.count);
}

Items python_iterate(Stage *stage, const Value *iterable) {
    if (iterable->kind == VALUE_RANGE) return range_items(stage, iterable);
    return iterable->kind == VALUE_DICT ? dict_keys(stage, iterable)
                                        : string_items(stage, iterable);
}

/* ---- Operators ---- */

size_t repeated_size(Stage *stage, size_t size, Wide count) {
    if (count <= 0 || !size) return 0;
    size_t total = count > CONTEXT_MEMORY_LIMIT ? SIZE_MAX : size * (size_t)count;
    spend_cheaply(stage, total);
    return total;
}

static Items parts_of(Stage *stage, const Value *const *sequence) {
    return is_text(*sequence) ? (Items){sequence, 1} : value_items(stage, *sequence);
}

static Values repeat(Stage *stage, const Value *sequence, const Value *count) {
    Items items = parts_of(stage, &sequence);
    size_t total = repeated_size(stage, items.count,
                                 expect_constant_integer(stage, count, "the number of copies"));
    Values values = {NEW_ARRAY(stage->context, const Value *, total), total, total};
    for (size_t i = 0; i < total; i++) values.items[i] = items.at[i % items.count];
    return values;
}

static bool is_repeatable(const Value *sequence, const Value *count) {
    return (is_text(sequence) || value_is_sequence(sequence)) && value_is_integer(count);
}

static const Value *add(Stage *stage, const Value *left, const Value *right) {
    if (!(is_text(left) && is_text(right)) &&
        !(value_is_sequence(left) && left->kind == right->kind))
        return NULL;
    Values values = {0};
    append_items(stage, &values, parts_of(stage, &left));
    append_items(stage, &values, parts_of(stage, &right));
    return sequence_like(stage, left, values);
}

static const Value *merge(Stage *stage, const Value *left, const Value *right) {
    if (left->kind != VALUE_DICT || right->kind != VALUE_DICT) return NULL;
    const Value *merged = value_container(stage, VALUE_DICT, cell_read(stage, left->cell));
    dict_update(stage, merged, right);
    return merged;
}

const Value *python_binary(Stage *stage, Operator op, const Value *left, const Value *right) {
    if (op >= OPERATOR_EQUAL) return compare_values(stage, op, left, right);
    switch (op) {
    case OPERATOR_ADD: return add(stage, left, right);
    case OPERATOR_BIT_OR: return merge(stage, left, right);
    case OPERATOR_MODULO:
        return left->kind == VALUE_STRING ? percent_format(stage, left, right) : NULL;
    case OPERATOR_MULTIPLY:
        if (is_repeatable(left, right))
            return sequence_like(stage, left, repeat(stage, left, right));
        return is_repeatable(right, left) ? python_binary(stage, op, right, left) : NULL;
    default: return NULL;
    }
}

static void extend(Stage *stage, const Value *list, const Value *iterable) {
    Items items = stage_iterate(stage, iterable);
    stage_spend(stage, items.count);
    for (size_t i = 0; i < items.count; i++) list_append(stage, list, items.at[i]);
}

bool python_update(Stage *stage, Operator op, const Value *left, const Value *right) {
    if (left->kind == VALUE_LIST && op == OPERATOR_ADD)
        extend(stage, left, right);
    else if (left->kind == VALUE_LIST && op == OPERATOR_MULTIPLY)
        set_contents(stage, left, repeat(stage, left, right));
    else if (left->kind == VALUE_DICT && op == OPERATOR_BIT_OR)
        dict_update(stage, left, right);
    else
        return false;
    return true;
}

/* ---- Subscripts ---- */

static Wide clamped_bound(Stage *stage, const Value *bound, size_t length, Range allowed) {
    Wide position = expect_constant_integer(stage, bound, "a bound of this slice");
    if (position < 0) position += (Wide)length;
    if (position < allowed.low) return allowed.low;
    return position > allowed.high ? allowed.high : position;
}

SlicePositions python_slice_positions(Stage *stage, const Value *slice, size_t length) {
    const Value *const *parts = slice->items.at;
    Wide step = value_is_absent(parts[2])
                    ? 1
                    : expect_constant_integer(stage, parts[2], "the step of this slice");
    if (!step) stage_fail(stage, "use 1 to take every item", "the step of a slice cannot be zero");
    Range allowed = {-(step < 0), (Wide)length - (step < 0)};
    Wide start = step < 0 ? allowed.high : allowed.low,
         stop = step < 0 ? allowed.low : allowed.high;
    if (!value_is_absent(parts[0])) start = clamped_bound(stage, parts[0], length, allowed);
    if (!value_is_absent(parts[1])) stop = clamped_bound(stage, parts[1], length, allowed);
    Wide count = -wide_floor_divide(start - stop, step);
    return (SlicePositions){start, step, count > 0 ? (size_t)count : 0};
}

static size_t slice_position(SlicePositions slice, size_t index) {
    return (size_t)(slice.start + slice.step * (Wide)index);
}

const Value *checked_position(Stage *stage, const Value *object, const Value *index,
                              const Value *length) {
    Context *context = stage->context;
    Sym given = expect_integer(stage, index, "the index"),
        count = expect_integer(stage, length, "the length");
    Sym fits = sym_within(context, given, sym_negate(context, count),
                          sym_subtract(context, count, sym_small(1)));
    Sym position = sym_select(context, sym_less(context, given, sym_small(0)),
                              sym_add(context, given, count), given);
    if (sym_is(fits, 1)) return value_sym(stage, position);
    const char *what = value_describe(stage, object),
               *help = "keep the index below len(), which counts from 0";
    if (sym_is_constant(count) && (sym_is_constant(position) || sym_is(count, 0)))
        stage_fail(stage, help, "index %s is outside %s", sym_string(context, given), what);
    require(stage, fits, "index %v is outside %s\t%s", given, what, help);
    return value_sym(stage, position);
}

static Sym position_in(Stage *stage, const Value *object, const Value *index, size_t length) {
    return checked_position(stage, object, index, value_integer(stage, (Wide)length))->number.sym;
}

static size_t constant_position(Stage *stage, const Value *object, const Value *index,
                                size_t length) {
    expect_constant_integer(stage, index, "the index");
    return (size_t)sym_value(position_in(stage, object, index, length));
}

/* By halves, so that a table of n items is log n choices deep. */
static const Value *pick(Stage *stage, Items items, size_t first, size_t end, Sym position) {
    if (end - first == 1) return items.at[first];
    stage_spend(stage, 1);
    size_t middle = first + (end - first) / 2;
    Sym is_low = sym_less(stage->context, position, sym_small((int64_t)middle));
    const Value *low = sym_is(is_low, 0) ? NULL : pick(stage, items, first, middle, position);
    const Value *high = sym_is(is_low, 1) ? NULL : pick(stage, items, middle, end, position);
    if (low && high) return stage_choose(stage, is_low, low, high);
    return low ? low : high;
}

const Value *python_subscript(Stage *stage, const Value *object, const Value *index) {
    if (object->kind == VALUE_DICT) return dict_subscript(stage, object, index);
    if (object->kind == VALUE_RANGE) return range_subscript(stage, object, index);
    Items items = object->kind == VALUE_LIST ? contents_peek(stage, object)->items
                                             : stage_iterate(stage, object);
    if (index->kind != VALUE_SLICE) {
        if (object->kind == VALUE_STRING)
            return items.at[constant_position(stage, object, index, items.count)];
        Sym position = position_in(stage, object, index, items.count);
        return sym_is_constant(position) ? items.at[sym_value(position)]
                                         : pick(stage, items, 0, items.count, position);
    }
    SlicePositions slice = python_slice_positions(stage, index, items.count);
    Values picked = {0};
    spend_cheaply(stage, slice.count);
    for (size_t i = 0; i < slice.count; i++)
        APPEND(stage->context, picked, items.at[slice_position(slice, i)]);
    return sequence_like(stage, object, picked);
}

static void assign_slice(Stage *stage, const Value *list, const Value *index, const Value *value) {
    Items with = value ? stage_iterate(stage, value) : (Items){0}, old = value_items(stage, list);
    SlicePositions slice = python_slice_positions(stage, index, old.count);
    if (slice.step == 1) {
        splice_contents(stage, list, (size_t)slice.start, slice.count, with);
        return;
    }
    if (value && with.count != slice.count)
        stage_fail(stage, "give one value for each position",
                   "a slice with a step picks %zu items, but is given %zu", slice.count,
                   with.count);
    Values items = {0}, kept = {0};
    append_items(stage, &items, old);
    for (size_t i = 0; i < slice.count; i++)
        items.items[slice_position(slice, i)] = value ? with.at[i] : NULL;
    for (size_t i = 0; i < items.count; i++)
        if (items.items[i]) APPEND(stage->context, kept, items.items[i]);
    set_contents(stage, list, kept);
}

/* At a run-time position, each item becomes a choice between the new value and itself. */
static void assign_item(Stage *stage, const Value *list, const Value *index, const Value *value) {
    Items old = contents_peek(stage, list)->items;
    Sym position = position_in(stage, list, index, old.count);
    if (sym_is_constant(position)) {
        contents_set(stage, list, (size_t)sym_value(position), value);
        return;
    }
    Values items = {0};
    stage_spend(stage, old.count);
    for (size_t i = 0; i < old.count; i++) {
        Sym is_here = sym_equal(stage->context, position, sym_small((int64_t)i));
        APPEND(stage->context, items,
               sym_is(is_here, 0) ? old.at[i] : stage_choose(stage, is_here, value, old.at[i]));
    }
    set_contents(stage, list, items);
}

static const Value *remove_item(Stage *stage, const Value *list, const Value *index) {
    Items items = contents_peek(stage, list)->items;
    size_t position = constant_position(stage, list, index, items.count);
    if (position + 1 == items.count)
        contents_drop_last(stage, list);
    else
        splice_contents(stage, list, position, 1, (Items){0});
    return items.at[position];
}

void python_assign_subscript(Stage *stage, const Value *object, const Value *index,
                             const Value *value) {
    if (object->kind == VALUE_DICT)
        dict_assign(stage, object, index, value);
    else if (index->kind == VALUE_SLICE)
        assign_slice(stage, object, index, value);
    else if (value)
        assign_item(stage, object, index, value);
    else
        remove_item(stage, object, index);
}

/* ---- Sorting ---- */

typedef struct Keyed {
    const Value *key, *item;
} Keyed;

/* Stable, and safe with any comparison that a user may write, which qsort is not. */
static void merge_sort(Stage *stage, Keyed *items, Keyed *spare, size_t count, bool descending) {
    if (count < 2) return;
    size_t half = count / 2, left = 0, right = half;
    merge_sort(stage, items, spare, half, descending);
    merge_sort(stage, items + half, spare, count - half, descending);
    for (size_t i = 0; i < half; i++) spare[i] = items[i];
    for (Keyed *next = items; left < half; next++) {
        bool takes_right = false;
        if (right < count) {
            const Value *keys[] = {items[right].key, spare[left].key};
            takes_right =
                decided(stage, holds(stage, OPERATOR_LESS, keys[descending], keys[!descending]),
                        "the order of what is sorted");
        }
        *next = takes_right ? items[right++] : spare[left++];
    }
}

Values sort_items(Stage *stage, Items items, const Value *key, const Value *reverse) {
    Keyed *keyed = NEW_ARRAY(stage->context, Keyed, items.count + items.count / 2);
    for (size_t i = 0; i < items.count; i++)
        keyed[i] = (Keyed){value_is_absent(key) ? items.at[i]
                                                : stage_call_with(stage, key, items.at + i, 1),
                           items.at[i]};
    merge_sort(stage, keyed, keyed + items.count, items.count,
               reverse && expect_constant_truth(stage, reverse, "'reverse'"));
    Values sorted = {0};
    for (size_t i = 0; i < items.count; i++) APPEND(stage->context, sorted, keyed[i].item);
    return sorted;
}

/* ---- Methods ---- */

static const Value *run_index(Stage *stage, Arguments arguments) {
    Items items = stage_iterate(stage, arguments.at[0]);
    for (size_t i = 0; i < items.count; i++) {
        stage_spend(stage, 1);
        if (decided(stage, items_equal(stage, items.at[i], arguments.at[1]), "which item matches"))
            return value_integer(stage, (Wide)i);
    }
    stage_fail(stage, "test for it first, with 'in'", "%s is not in %s",
               quote_value(stage, arguments.at[1]), quote_value(stage, arguments.at[0]));
}

static const Value *run_count(Stage *stage, Arguments arguments) {
    Items items = stage_iterate(stage, arguments.at[0]);
    Number count = number_of_sym(sym_small(0));
    stage_spend(stage, items.count);
    for (size_t i = 0; i < items.count; i++)
        count = number_binary(stage, OPERATOR_ADD, count,
                              number_of_sym(items_equal(stage, items.at[i], arguments.at[1])));
    return value_number(stage, count);
}

const Builtin SEQUENCE_METHODS[] = {
    {"index", "self, value", run_index},
    {"count", "self, value", run_count},
    {0},
};

static const Value *run_append(Stage *stage, Arguments arguments) {
    (arguments.variant ? extend : list_append)(stage, arguments.at[0], arguments.at[1]);
    return value_none();
}

static const Value *run_insert(Stage *stage, Arguments arguments) {
    size_t length = value_items(stage, arguments.at[0]).count;
    expect_constant_integer(stage, arguments.at[1], "the index");
    Wide position = clamped_bound(stage, arguments.at[1], length, (Range){0, (Wide)length});
    splice_contents(stage, arguments.at[0], (size_t)position, 0, (Items){arguments.at + 2, 1});
    return value_none();
}

static const Value *run_pop(Stage *stage, Arguments arguments) {
    return remove_item(stage, arguments.at[0],
                       arguments.at[1] ? arguments.at[1] : value_integer(stage, -1));
}

static const Value *run_remove(Stage *stage, Arguments arguments) {
    remove_item(stage, arguments.at[0], run_index(stage, arguments));
    return value_none();
}

static const Value *run_reverse(Stage *stage, Arguments arguments) {
    cell_write(stage, arguments.at[0]->cell,
               reversed_items(stage, value_items(stage, arguments.at[0])));
    return value_none();
}

static const Value *run_sort(Stage *stage, Arguments arguments) {
    const Value *list = arguments.at[0];
    set_contents(stage, list,
                 sort_items(stage, value_items(stage, list), arguments.at[1], arguments.at[2]));
    return value_none();
}

const Value *reversed_items(Stage *stage, Items items) {
    Values values = {0};
    spend_cheaply(stage, items.count);
    for (size_t i = items.count; i > 0; i--) APPEND(stage->context, values, items.at[i - 1]);
    return tuple_of(stage, values);
}

const Builtin LIST_METHODS[] = {
    {"append", "self, item", run_append, false},   {"extend", "self, iterable", run_append, true},
    {"insert", "self, index, item", run_insert},   {"pop", "self, index?", run_pop},
    {"remove", "self, value", run_remove},         {"reverse", "self", run_reverse},
    {"sort", "self, *, key?, reverse?", run_sort}, {0},
};

static const Value *run_clear(Stage *stage, Arguments arguments) {
    set_contents(stage, arguments.at[0], (Values){0});
    return value_none();
}

static const Value *run_copy(Stage *stage, Arguments arguments) {
    return value_container(stage, arguments.at[0]->kind, cell_read(stage, arguments.at[0]->cell));
}

const Builtin CONTAINER_METHODS[] = {
    {"clear", "self", run_clear},
    {"copy", "self", run_copy},
    {0},
};
