/* Builds low IR that needs no cleaning afterwards. A pure operation is made only once, and is put
 * before the outermost loop that it does not depend on. It leaves a branch only to leave a loop. */
#ifndef MUNTIN_LOWER_BUILDER_H
#define MUNTIN_LOWER_BUILDER_H

#include "base/map.h"
#include "ir/ir.h"

/* LLVM needs up to ten seconds for this many. Hand-tuned kernels have a few thousand. */
enum { LOW_INSTRUCTION_LIMIT = 100000 };

typedef enum PlaceKind {
    PLACE_BRANCH,
    PLACE_LOOP,
    PLACE_COLD,     /* seldom runs, so nothing moves out of it */
    PLACE_FUNCTION, /* nothing moves out of it, and it sees nothing outside */
} PlaceKind;

/* A block that is being built, or was. Its owner joins the outer block only once it is closed, so
 * appending to an outer block puts an instruction before it. */
typedef struct Place {
    struct Place *outer;
    const struct Place *function;
    IrBlock *block;
    PlaceKind kind;
    uint32_t depth, loops; /* how many places, and how many loops, are around it */
    uint32_t cheap_hoists; /* of a loop: how many values that are not worth it have left it */
    bool closed;
} Place;

typedef struct Builder {
    Context *context;
    IrProgram *program;
    Place *place;
    Span span;           /* given to new instructions */
    LIST(Place *) homes; /* of each result and parameter, by id - 1 */
    Map known;           /* from a hash to the latest constant or pure value that has it */
    size_t instruction_count;
    /* On a CPU, each kernel's are kept out of that count until repeats are found, since those never
     * reach LLVM. The limit on memory bounds them meanwhile. */
    LIST(size_t) kernel_counts;
} Builder;

/* ---- Types ---- */

int scalar_bits(IrScalar scalar);
IrScalar integer_scalar(int bits);

/* ---- Blocks and instructions ---- */

void place_open(Builder *builder, IrBlock *block, PlaceKind kind);
/* Opens a new block of `owner`'s. */
void place_open_arm(Builder *builder, IrInstruction *owner, int arm, PlaceKind kind);
void place_close(Builder *builder);
/* The loops around the place where a value is made. */
uint32_t loops_around(const Builder *builder, const IrValue *value);

/* Against the limit. */
void count_instructions(Builder *builder, size_t count);
/* In no block until build_append. */
IrInstruction *build_instruction(Builder *builder, IrOperation operation, IrValue *const *operands,
                                 size_t count);
void build_append(Builder *builder, IrInstruction *instruction);
/* Both of those. */
IrInstruction *build_effect(Builder *builder, IrOperation operation, IrValue *const *operands,
                            size_t count);
void build_jump(Builder *builder, IrOperation operation, IrInstruction *target, IrValues values);
IrValue *build_result(Builder *builder, IrInstruction *instruction, IrType type);
IrValue *build_parameter(Builder *builder, IrInstruction *owner, IrBlock *block, IrType type);

/* ---- Constants ---- */

/* Integers are taken modulo the type's width. */
IrValue *build_integer(Builder *builder, IrScalar scalar, Wide value);
/* A scalar, where all lanes are equal. */
IrValue *build_table(Builder *builder, IrType type, const int64_t *values);
IrValue *build_float(Builder *builder, IrScalar scalar, double value);
bool is_integer_constant(const IrValue *value, Wide integer);

/* ---- Pure operations ---- */

typedef struct Recipe {
    IrOperation operation;
    IrType type;
    IrValue *operands[3];
    Dtype dtype;
    const uint32_t *lanes; /* copied */
} Recipe;

IrValue *build_pure(Builder *builder, Recipe recipe);
Recipe recipe_of(const IrInstruction *pure);
bool follows_recipe(const IrValue *value, const Recipe *recipe);

/* The rest take a scalar for any vector operand, and give a scalar when all operands are. */
IrValue *build_elementwise(Builder *builder, Recipe recipe); /* sets the type's lanes */
IrValue *build_binary(Builder *builder, IrOperation operation, IrValue *a, IrValue *b);
IrValue *build_with_constant(Builder *builder, IrOperation operation, IrValue *a, Wide b);
IrValue *build_compare(Builder *builder, IrOperation operation, IrValue *a, IrValue *b);
IrValue *build_not(Builder *builder, IrValue *condition);
IrValue *build_not_zero(Builder *builder, IrValue *value);
IrValue *build_select(Builder *builder, IrValue *condition, IrValue *a, IrValue *b);
IrValue *build_resize(Builder *builder, IrValue *value, int bits, bool is_signed);
/* Between floats. A constant keeps its lanes. */
IrValue *build_convert(Builder *builder, IrValue *value, IrScalar to);
IrValue *build_splat(Builder *builder, IrValue *value, uint32_t lanes);
IrValue *build_extract(Builder *builder, IrValue *value, IrValue *lane);
IrValue *build_address(Builder *builder, IrValue *pointer, IrValue *offset, Dtype dtype);

#endif
