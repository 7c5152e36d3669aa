/* What the files of this folder share. */
#ifndef MUNTIN_STAGE_PYTHON_INTERNAL_H
#define MUNTIN_STAGE_PYTHON_INTERNAL_H

#include "stage/contents.h"
#include "stage/number.h"
#include "stage/python/python.h"

static inline void spend_cheaply(Stage *stage, size_t acts) {
    stage_spend(stage, acts / CHEAP_ACTS_PER_STEP + 1);
}

static inline const Value *tuple_of(Stage *stage, Values values) {
    return value_tuple(stage, values.items, values.count);
}

static inline const Value *pair_of(Stage *stage, const Value *first, const Value *second) {
    return value_tuple(stage, (const Value *[]){first, second}, 2);
}

static inline bool is_text(const Value *value) {
    return value->kind == VALUE_STRING || value->kind == VALUE_TEMPLATE;
}

static inline bool is_builtin_named(const Value *value, const char *name) {
    return value->kind == VALUE_BUILTIN && string_equal(value->builtin->name, name);
}

/* ---- compare.c ---- */

/* OPERATOR_BIT_AND or OPERATOR_BIT_OR, on conditions. */
Sym join_conditions(Stage *stage, Operator op, Sym a, Sym b);
/* The truth of `a op b`. */
Sym holds(Stage *stage, Operator op, const Value *a, const Value *b);
/* As containers compare their items: a value is equal to itself. */
Sym items_equal(Stage *stage, const Value *a, const Value *b);
/* Fails unless it is a constant. `what` is what it decides. */
bool decided(Stage *stage, Sym condition, const char *what);
/* Comparisons, `in` and `not in`. NULL when they do not apply. */
const Value *compare_values(Stage *stage, Operator op, const Value *left, const Value *right);

/* ---- sequence.c ---- */

/* Of tuples, lists and ranges; of lists; of lists and dicts. */
extern const Builtin SEQUENCE_METHODS[], LIST_METHODS[], CONTAINER_METHODS[];

void append_items(Stage *stage, Values *values, Items items);
/* An index, known at compile time or not, counted from the start and held to the length. */
const Value *checked_position(Stage *stage, const Value *object, const Value *index,
                              const Value *length);
/* The size of `count` copies, which are paid for; none if it is negative. */
size_t repeated_size(Stage *stage, size_t size, Wide count);
Values sort_items(Stage *stage, Items items, const Value *key, const Value *reverse);
const Value *reversed_items(Stage *stage, Items items);

/* ---- dict.c ---- */

extern const Builtin DICT_METHODS[], DICT_TYPE_METHODS[];

/* NULL when the key is absent. */
const Value *dict_find(Stage *stage, const Value *dict, const Value *key);
/* Whether dict_find can tell with no comparison at run time. */
bool dict_can_find(Stage *stage, const Value *dict, const Value *key);
const Value *dict_subscript(Stage *stage, const Value *dict, const Value *key);
/* A NULL value deletes. */
void dict_assign(Stage *stage, const Value *dict, const Value *key, const Value *value);
/* From another dict, or from pairs. */
void dict_update(Stage *stage, const Value *dict, const Value *source);
Items dict_keys(Stage *stage, const Value *dict);
const Value *run_dict(Stage *stage, Arguments arguments);

/* ---- range.c ---- */

extern const Builtin BOUND_PROPERTIES[];

const Value *run_range(Stage *stage, Arguments arguments);
const Value *run_slice_type(Stage *stage, Arguments arguments);
/* These take ranges whose bounds are known only at run time too. */
const Value *range_length(Stage *stage, const Value *range);
const Value *range_reversed(Stage *stage, const Value *range);
Sym range_has(Stage *stage, const Value *range, const Value *item);
const Value *range_subscript(Stage *stage, const Value *range, const Value *index);
Items range_items(Stage *stage, const Value *range);

/* ---- string.c ---- */

extern const Builtin STRING_METHODS[];

size_t string_length(Stage *stage, const Value *string); /* in characters */
Items string_items(Stage *stage, const Value *string);
/* The offset of the first occurrence at or after `from`, or -1. */
ptrdiff_t string_search(Stage *stage, const Value *string, const Value *part, size_t from);
const Value *string_stripped(Stage *stage, const Value *string);

/* ---- show.c ---- */

/* A string or template in the making. Start from output_start. */
typedef struct Output {
    Stage *stage;
    Values parts;
    Text text;     /* what follows the parts */
    bool is_ascii; /* a repr escapes every other character */
} Output;

Output output_start(Stage *stage);
void output_bytes(Output *output, const char *bytes, size_t length);
/* str(value) */
void output_value(Output *output, const Value *value);
/* A scalar or a Vector, with a specification that suits it. */
void output_number(Output *output, const Value *number, const char *specification);
const Value *output_finish(Output *output);
/* str, repr or ascii, for 's', 'r' or 'a'. */
const Value *convert_to_text(Stage *stage, const Value *value, char conversion);
/* A short repr, for errors. */
const char *quote_value(Stage *stage, const Value *value);

/* ---- format.c ---- */

const Value *run_string_format(Stage *stage, Arguments arguments);
const Value *percent_format(Stage *stage, const Value *format, const Value *values);

/* ---- numbers.c, iteration.c and the modules ---- */

extern const Builtin NUMBER_BUILTINS[], INTEGER_METHODS[], FLOAT_METHODS[];
extern const Builtin ITERATION_BUILTINS[], CHAIN_METHODS[];
extern const Namespace MATH_MODULE, OPERATOR_MODULE, FUNCTOOLS_MODULE, ITERTOOLS_MODULE;

/* int(number), after IR_FLOOR, IR_CEIL, IR_TRUNCATE or IR_ROUND. */
const Value *round_to_integer(Stage *stage, const Value *number, IrOperation rounding);
/* start op item op item... */
const Value *fold_operator(Stage *stage, Operator op, const Value *start, const Value *iterable);

#endif
