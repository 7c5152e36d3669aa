/* What an expression evaluates to. Values never change; all that can is in a Cell. */
#ifndef MUNTIN_STAGE_VALUE_H
#define MUNTIN_STAGE_VALUE_H

#include "ir/ir.h"
#include "layout/swizzle.h"
#include "syntax/syntax.h"
#include <muntin/muntin.h>

typedef struct Stage Stage;
typedef struct Value Value;
typedef struct Scope Scope;

/* Counts the values made and the cells written, so that "made before this branch" is a compare. */
typedef uint32_t Time;

/* ---- Cells ---- */

typedef struct Version {
    const Value *value; /* NULL while a name is not set */
    Time time;
    Span span; /* where it was written */
    const struct Version *previous;
} Version;

/* A variable, or the contents of a list or dict. It keeps its history, so that the paths through
 * run-time control flow can be compared where they meet. */
typedef struct Cell {
    const char *name; /* NULL for contents */
    Time born;
    const Version *newest;
    const char *sealed; /* why it may not be changed any more, or NULL */
} Cell;

Cell *cell_new(Stage *stage, const char *name, const Value *value);
/* Fails if paths that met left the cell in conflict. NULL if it is not set. */
const Value *cell_read(Stage *stage, const Cell *cell);
void cell_write(Stage *stage, Cell *cell, const Value *value);
/* What it held at that time; NULL before it was made. */
const Version *cell_at(const Cell *cell, Time time);
/* Writes an earlier version again, sealed or not. */
void cell_put_back(Stage *stage, Cell *cell, const Value *value, Span span);

/* ---- Numbers ---- */

enum { VECTOR_RANK_LIMIT = 8, VECTOR_LANE_LIMIT = 16384 };

typedef struct Shape {
    int32_t rank; /* 0 for a scalar */
    int32_t extents[VECTOR_RANK_LIMIT];
} Shape;

/* A scalar or a Vector, known at compile time or not. */
typedef struct Number {
    Dtype dtype;
    bool weak; /* Python's int or float, which adopts the dtype of what it meets */
    Shape shape;
    /* Its lanes in row-major order, or one lane that stands for all. */
    Sym sym;                       /* of an integer or a bool */
    IrValue *ir;                   /* of a float */
    const struct Pending *pending; /* what falls due when it is used; see obligation.h */
    Span made; /* the arithmetic that gave an integer, for an overflow to point at */
    const struct Access *gathered; /* where it was read, if by a Vector of indices */
} Number;

/* ---- What can be called ---- */

typedef struct Arguments {
    const Value *const
        *at; /* in the order of the parameters; NULL where an optional one is absent */
    int variant;
    const char *name; /* of a property */
} Arguments;

typedef enum BuiltinTraits {
    NO_TRAITS = 0,
    /* It may throw these arguments away, and with them what could be wrong with reading them. */
    DISCARDS_FIRST = 1,
    DISCARDS_REST = 2,
    ELEMENTWISE = 4,
    COSTLY = 8 | ELEMENTWISE, /* tens of instructions for each element */
    /* On whole arrays, it is the function of the same name in lib/arrays.py. */
    IN_ARRAYS_LIBRARY = 16,
    MAKES_ARRAY = 32, /* the same, though no argument is an array */
} BuiltinTraits;

/* A function, method or property that is written in C. Tables of them end with a NULL name. */
typedef struct Builtin {
    const char *name;
    /* "x, axis?, *, keepdims?": `?` marks what is optional, `*rest` takes a tuple and `**rest` a
     * dict. A method's first parameter is its object. NULL makes it a property, which is run when
     * its name is read, with the object in at[0]. */
    const char *parameters;
    const Value *(*run)(Stage *stage, Arguments arguments);
    int variant; /* lets one function serve a family of names */
    BuiltinTraits traits;
} Builtin;

static inline bool builtin_is(const Builtin *builtin, BuiltinTraits traits) {
    return (builtin->traits & traits) == traits;
}

typedef struct Keyword {
    const char *name;
    const Value *value;
} Keyword;

/* The arguments at a call. */
typedef struct Call {
    const Value *const *positional;
    size_t count;
    const Keyword *keywords;
    size_t keyword_count;
} Call;

/* A def, a lambda or a class. */
typedef struct Definition {
    muntin_role role;
    const char *name;
    const Node *node;
    Scope *scope;                  /* where the names that it captures are */
    const muntin_foreign *foreign; /* if the binding gave it */
    const Value **defaults;        /* by parameter, where the def or lambda was executed */
    const Value *in_place;         /* a dict, or NULL */
    const Value *index_bits;       /* may be NULL */
    bool is_union;                 /* its fields begin at one place in shared memory */
} Definition;

/* ---- Values ---- */

typedef enum ValueKind {
    VALUE_NONE,
    VALUE_ELLIPSIS,
    VALUE_NUMBER,
    VALUE_STRING,
    VALUE_TEMPLATE, /* a string with run-time numbers in it; its items are python/'s business */
    VALUE_TUPLE,
    VALUE_LIST,  /* its cell holds a tuple */
    VALUE_DICT,  /* its cell holds a tuple: key, value, key, value... */
    VALUE_RANGE, /* items: start, stop, step, and the unroll factor or None */
    VALUE_SLICE, /* items: start, stop, step, each of which may be None */
    VALUE_RECORD,
    VALUE_DTYPE,
    VALUE_DTYPE_VARIABLE, /* its name is in .string */
    VALUE_LAYOUT,
    VALUE_SWIZZLE,
    VALUE_COMPOSED, /* items: inner, offset, outer */
    VALUE_BASIS,    /* a stride that is a coordinate, which is its one item */
    VALUE_TENSOR,
    VALUE_ITERATOR, /* a tensor's first element, as a place to put another layout */
    VALUE_ARRAY,    /* a whole tensor's worth of values, inside an @mt.fuse function */
    VALUE_HANDLE,   /* something of src/fuse's, on its way through lib/ */
    VALUE_CONTRACT, /* an annotation with subscripts: mt.Tensor[...] */
    VALUE_FUNCTION,
    VALUE_CLASS,
    VALUE_BUILTIN,
    VALUE_PARTIAL, /* a bound method, or functools.partial */
    VALUE_LAUNCH,  /* a kernel with its arguments; as a partial */
    VALUE_NAMESPACE,
    VALUE_MODULE,
    VALUE_FOREIGN,
    VALUE_UNAVAILABLE, /* imported from a module that has no Muntin source, named in .string */
    VALUE_CONFLICT,    /* only in cells: paths met with values that have no common type */
} ValueKind;

typedef struct Items {
    const Value *const *at;
    size_t count;
} Items;

/* Builtins under one name: mt, mt.block_idx, math. */
typedef struct Namespace {
    const char *name;
    const Builtin *const *tables; /* ends with NULL */
} Namespace;

struct Value {
    ValueKind kind;
    Time born;
    bool formal; /* holds dims or dtype variables, which a function's body sees as bound */
    union {
        Number number;
        struct {
            const char *bytes; /* UTF-8; ends with a NUL that `length` does not count */
            size_t length;
            Items characters; /* counted on first need, and made on first need */
        } string;
        struct {
            Items items;
            const Value *type;        /* a record's class; NULL until an annotation gives it one */
            const char *const *names; /* of a record's fields */
            /* Of what a list or a dict holds: see contents.h. */
            struct Buffer *buffer;
            uint32_t edits, holes;
            struct KeyIndex *keys; /* a dict's, made on first need */
        };
        Cell *cell;
        Dtype dtype;
        Layout layout;
        Swizzle swizzle;
        const struct Tensor *tensor;
        struct Array *array;
        void *handle;
        const struct Contract *contract;
        const Definition *definition;
        const Builtin *builtin;
        struct {
            const Value *callee;
            Call call;
        } partial;
        const Namespace *namespace;
        struct Module *module;
        const muntin_foreign *foreign;
        const struct PathConflict *conflict;
    };
};

/* The caller fills it in before anything else sees it. */
Value *value_new(Stage *stage, ValueKind kind);

const Value *value_none(void);
const Value *value_bool(Stage *stage, bool truth);
const Value *value_condition(Stage *stage, Sym condition);
const Value *value_integer(Stage *stage, Wide integer);
const Value *value_sym(Stage *stage, Sym sym); /* a Python int, known at run time or before */
const Value *value_float(Stage *stage, double real);
const Value *value_number(Stage *stage, Number number);
const Value *value_dtype(Stage *stage, Dtype dtype);
const Value *value_layout(Stage *stage, Layout layout);
const Value *value_builtin(Stage *stage, const Builtin *builtin);
const Value *value_namespace(Stage *stage, const Namespace *namespace);
/* These copy what they are given. */
const Value *value_string(Stage *stage, const char *bytes, size_t length);
const Value *value_text(Stage *stage, const char *string);
Value *value_group(Stage *stage, ValueKind kind, const Value *const *items, size_t count);
/* The same kind, class and names, with other items. */
const Value *value_regroup(Stage *stage, const Value *group, const Value *const *items);
const Value *value_tuple(Stage *stage, const Value *const *items, size_t count);
const Value *value_list(Stage *stage, const Value *const *items, size_t count);
const Value *value_partial(Stage *stage, const Value *callee, Call call);
/* `contents` is a tuple. */
const Value *value_container(Stage *stage, ValueKind kind, const Value *contents);

typedef LIST(const Value *) Values;

/* The items of a tuple or record, or what a list or dict holds now. */
Items value_items(Stage *stage, const Value *value);
/* To a list's or dict's contents, in constant time on average. */
void list_append(Stage *stage, const Value *list, const Value *item);

static inline bool value_is_absent(const Value *value) {
    return !value || value->kind == VALUE_NONE;
}

static inline bool value_is_sequence(const Value *value) {
    return value->kind == VALUE_TUPLE || value->kind == VALUE_LIST;
}

static inline bool value_is_layout(const Value *value) {
    return value->kind == VALUE_LAYOUT || value->kind == VALUE_COMPOSED;
}

static inline bool value_is_scalar(const Value *value) {
    return value->kind == VALUE_NUMBER && value->number.shape.rank == 0;
}

static inline bool value_is_vector(const Value *value) {
    return value->kind == VALUE_NUMBER && value->number.shape.rank > 0;
}

/* A scalar integer or bool, known at compile time or not. */
static inline bool value_is_integer(const Value *value) {
    return value_is_scalar(value) && !dtype_is_float(value->number.dtype);
}

/* A scalar that is known at compile time: number.sym is a constant, or number.ir->real is set. */
bool value_is_constant(const Value *value);

/* Its type, for messages: "an int", "a Vector[f32, (4, 1)]", "the function 'f'". */
const char *value_describe(Stage *stage, const Value *value);

/* ---- Arguments of a required kind. `what` names one in the error: "the axis". ---- */

Wide expect_constant_integer(Stage *stage, const Value *value, const char *what);
double expect_constant_float(Stage *stage, const Value *value, const char *what); /* or integer */
bool expect_constant_truth(Stage *stage, const Value *value, const char *what);
/* Uses the integer: its obligations fall due here, and the Sym is in EXACT_RANGE. */
Sym expect_integer(Stage *stage, const Value *value, const char *what);
Number expect_number(Stage *stage, const Value *value, const char *what);
const char *expect_string(Stage *stage, const Value *value, const char *what);
Dtype expect_dtype(Stage *stage, const Value *value, const char *what);
/* Fails for i4 and u4. */
void require_whole_bytes(Stage *stage, Dtype dtype, const char *what);
/* "`what` must be `wanted`, but it is ..." */
noreturn void fail_expected(Stage *stage, const Value *value, const char *what, const char *wanted);

#endif
