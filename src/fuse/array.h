/* The graph: arrays, each defined by the arrays before it. Nothing is computed while it is built.
 */
#ifndef MUNTIN_FUSE_ARRAY_H
#define MUNTIN_FUSE_ARRAY_H

#include "stage/tensor.h"
#include "stage/vector.h"

typedef struct Array Array;

typedef struct Meeting Meeting;

typedef struct GivenOutput {
    const Tensor *tensor;
    bool is_written; /* by a kernel that has been launched */
} GivenOutput;

/* One call of an @mt.fuse function. */
typedef struct Fusion {
    Map same; /* from an extent's variable to the Sym that it has been found equal to */
    LIST(const Tensor *) arguments;
    LIST(GivenOutput) given; /* by out= */
    LIST(Meeting *) meetings;
} Fusion;

typedef struct Extents {
    int32_t rank;
    Sym at[MUNTIN_MAX_RANK];
} Extents;

typedef enum ArrayKind {
    ARRAY_TENSOR,
    ARRAY_CONSTANT, /* rank 0 */
    ARRAY_POSITION, /* rank 1: each element is its own coordinate */
    ARRAY_MAP,
    ARRAY_VIEW,
    ARRAY_RESHAPE,
    ARRAY_JOIN,
    ARRAY_REDUCE, /* its reduced axes stay, with extent 1 */
} ArrayKind;

/* What is applied to each element: a built-in, or else an operator. */
typedef struct Elementwise {
    const Builtin *builtin;
    Operator op;
} Elementwise;

enum { NO_AXIS = -1 };

/* How a view finds one coordinate of its source: start + step * its own coordinate along `axis`; or
 * the element of `index`, an array of the view's shape. */
typedef struct Stepping {
    int32_t axis;
    Sym start, step;
    Array *index;
} Stepping;

struct Array {
    ArrayKind kind;
    Number type; /* only its dtype and weakness */
    Extents extents;
    Span span;
    const char *name;     /* for errors: an argument's path, or the source that made it */
    const Tensor *tensor; /* ARRAY_TENSOR */
    Array *source;        /* of a view, a reshape or a reduction */
    Elementwise function;
    /* A map's: arrays of its shape, compile-time or scalar values, and NULLs. A join's parts. A
     * constant's value. */
    Items operands;
    const Stepping *steppings; /* one for each axis of the source */
    int32_t axis;              /* a join's */
    uint32_t reduced;          /* a bit for each axis */
    Reduction reduction;
    int32_t steps;      /* of a stencil: the most shifted views on a way down to a tensor */
    int32_t repeats;    /* how often the kernels so far compute each of a map's elements */
    Array *replacement; /* once it has been computed, whole or in parts */
};

const Value *value_array(Stage *stage, Array *array);
/* An array, a tensor or a scalar. */
Array *expect_array(Stage *stage, const Value *value, const char *what);
const char *array_describe(Stage *stage, const Array *array);

/* With every variable replaced by the one that it was found equal to. */
Sym extent_resolve(Stage *stage, Sym sym);
Extents extents_of(Stage *stage, const Array *array);
void extents_append(Stage *stage, Extents *extents, Sym extent);
bool extents_same(const Extents *a, const Extents *b);
Sym extents_product(Stage *stage, const Sym *extents, int32_t count);
/* Widens `shape`, which `owner` gave it, by NumPy's rule. */
void extents_broadcast(Stage *stage, Extents *shape, const Array *owner, const Array *other);
/* The two extents must be equal. Gives the one that stands for both. */
Sym extents_match(Stage *stage, const Array *a, int32_t a_axis, const Array *b, int32_t b_axis);

Array *array_of_tensor(Stage *stage, const Tensor *tensor);
Array *array_position(Stage *stage, Sym extent);
/* At least one of the operands is an array. */
Array *array_map(Stage *stage, Elementwise function, Items operands);
const Value *elementwise_apply(Stage *stage, Elementwise function, const Value *const *operands);
Array *array_view(Stage *stage, Array *source, Extents extents, const Stepping *steppings);
Stepping stepping_along(int32_t axis);
Array *array_broadcast(Stage *stage, Array *source, Extents extents);
/* The sizes are known to agree. */
Array *array_reshape(Stage *stage, Array *source, Extents extents);
Array *array_join(Stage *stage, Items parts, int32_t axis);
Array *array_reduce(Stage *stage, Array *source, Reduction reduction, uint32_t axes);
/* NumPy's indexing, basic and advanced. */
Array *array_subscript(Stage *stage, Array *source, const Value *index);

/* The axes [first, end) of a reshape's source that are not simply those of its result. */
typedef struct Regrouping {
    int32_t first, source_end, end;
} Regrouping;

Regrouping regrouping_of(const Extents *source, const Extents *result);
/* Gives `inner` a coordinate for each axis of the source. */
void reshape_point(Stage *stage, const Array *reshaped, const Sym *point, Sym *inner);

/* ---- What the language's operations mean on arrays ---- */

const Value *array_operator(Stage *stage, Operator op, const Value *left, const Value *right);
const Value *array_attribute(Stage *stage, const Value *object, const char *name);
const Value *array_builtin(Stage *stage, const Builtin *builtin, Items arguments);

#endif
