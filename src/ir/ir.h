/* Typed, structured SSA. operations.h declares what each operation means. */
#ifndef MUNTIN_IR_IR_H
#define MUNTIN_IR_IR_H

#include "base/message.h"
#include "runtime/signature.h"
#include "sym/sym.h"
#include "target/atom.h"

typedef enum IrScalar {
    IR_EXACT, /* high IR's only integer; conditions too */
    IR_I1,
    IR_I8,
    IR_I16,
    IR_I32,
    IR_I64,
    IR_I128,
    IR_F16, /* the floats are in the order of their dtypes */
    IR_BF16,
    IR_F32,
    IR_F64,
    IR_F8E4M3,
    IR_F8E5M2,
    IR_POINTER,
} IrScalar;

/* Shapes are the stage's business: here a vector is its lanes in row-major order, and a scalar is
 * one lane. */
typedef struct IrType {
    IrScalar scalar;
    uint32_t lanes;
} IrType;

typedef enum IrOperation {
#define OPERATION(name, text, operands, flags) IR_##name,
#include "ir/operations.h"
#undef OPERATION
    IR_OPERATION_COUNT
} IrOperation;

enum {
    IR_HIGH = 1,
    IR_LOW = 2,
    IR_REMOVABLE = 4,           /* may go when its results are unused */
    IR_PURE = 8 | IR_REMOVABLE, /* may also run anywhere that its operands are known */
    IR_ENDS_BLOCK = 16,
    IR_COLLECTIVE = 32, /* at least a whole warp must reach it together */
    IR_ANY_OPERANDS = -1,
};

typedef struct IrOperationInfo {
    const char *text;
    int operands;
    unsigned flags;
} IrOperationInfo;

extern const IrOperationInfo IR_OPERATIONS[IR_OPERATION_COUNT];

typedef enum IrAtomic {
    IR_ATOMIC_ADD,
    IR_ATOMIC_MINIMUM, /* of floats, as IR_MINIMUM */
    IR_ATOMIC_MAXIMUM,
    IR_ATOMIC_AND,
    IR_ATOMIC_OR,
    IR_ATOMIC_XOR,
    IR_ATOMIC_EXCHANGE,
    IR_ATOMIC_COMPARE_AND_SWAP,
} IrAtomic;

/* Which of a kernel's forms a launch runs. They give the same results, and guards on the host
 * choose among them. */
typedef enum IrVariant {
    IR_ONLY_VARIANT, /* there are no guards */
    IR_NARROW_VARIANT,
    IR_WIDE_VARIANT,
    IR_CHECKED_VARIANT,
} IrVariant;

const char *ir_variant_name(IrVariant variant);

typedef struct IrInstruction IrInstruction;
typedef struct IrBlock IrBlock;

typedef enum IrValueKind {
    IR_RESULT,
    IR_PARAMETER,
    /* These two belong to no block. */
    IR_EXPRESSION, /* an exact integer, computed from the variables in its Sym */
    IR_CONSTANT,   /* a float or a machine integer, the same in every lane unless it has a table */
} IrValueKind;

typedef struct IrValue {
    IrValueKind kind;
    IrType type;
    uint32_t id; /* of results and parameters: from 1, rising with time */
    /* Of every exact value. A result's or parameter's is a variable with the same id, whose owner
     * is this value. An expression's may have one lane though its type has more. */
    Sym sym;
    IrInstruction *instruction; /* that gives the result, or owns the parameter's block */
    double real;                /* a float constant, already rounded to its type */
    Wide integer;               /* a machine integer constant */
    const int64_t *table;       /* or one for each lane */
} IrValue;

/* The text and the constraints are in LLVM's notation. */
typedef struct IrAssembly {
    const char *text, *constraints;
    const Dtype *dtypes; /* when high: of the results, then of the operands */
    Location location;   /* for the assembler's errors, which come when spans are gone */
} IrAssembly;

typedef LIST(IrValue *) IrValues;
typedef LIST(IrInstruction *) IrInstructions;

struct IrBlock {
    IrValues parameters;
    LIST(IrInstruction *) instructions;
};

struct IrInstruction {
    IrOperation operation;
    Span span;
    IrValues operands, results;
    IrBlock *blocks[2];
    /* What operations.h says that each operation has. */
    IrInstruction *target;
    Dtype dtype;
    const uint32_t *lanes;
    const Message *message;
    const char *name; /* a launch's kernel */
    IrVariant variant;
    uint64_t bytes;
    uint32_t index;  /* when low: a launch's kernel, or a message, in lower/lower.h's lists */
    uint32_t unroll; /* a loop's wish, or 0 */
    bool streaming;  /* a store that should pass the caches by */
    /* On a CPU, SYM_NONE or a scalar condition on the host's values: under which a store that fills
     * cache lines streams, a prefetch is made at all, or a launch takes its blocks y first. */
    Sym hint_if;
    bool is_fused; /* a launch of a fused function's, whose schedule already suits the strides */
    bool zeroed;
    bool is_private;
    uint32_t alignment;
    uint32_t threads;
    int32_t block[3];   /* a launch's threads along x, y and z */
    uint8_t cluster[3]; /* its blocks along each in a cluster; all 0 if it has no clusters */
    IrAtomic atomic;
    const Atom *atom; /* also of a load or a store that is part of one */
    bool likely;      /* a low if that nearly always takes its first block */
    bool is_hoisted;  /* when low: it was moved out of the loop that uses it */
    const IrAssembly *assembly;
    const char *trusts; /* of mt.unsafe's, when high: what Muntin cannot verify, as a phrase */
    /* Set on a check that exists only because its value flows into this exact result or parameter
     * and must be in EXACT_RANGE. If that is used only modulo 2 ** 64, the check is void. */
    IrValue *on_behalf_of;
};

/* One specialisation of a host function, with the kernels that it launches nested in it. */
typedef struct IrProgram {
    Context *context;
    const char *name;
    Signature signature;
    IrBlock body; /* its parameters are the signature's, and it ends in a return */
    uint32_t value_count;
    /* Checks, in no block, that the stage saw could not fail. It lists them only when asked. */
    LIST(IrInstruction *) evident_checks;
} IrProgram;

IrScalar ir_scalar_of(Dtype dtype); /* IR_EXACT for integers */
Dtype ir_float_dtype(IrScalar scalar);
bool ir_is_float(IrScalar scalar);

IrValue *ir_expression(IrProgram *program, Sym sym, uint32_t lanes);
IrValue *ir_float_constant(IrProgram *program, IrType type, double value);

/* One of the float operations, on three constants of which it uses the first few. The result is yet
 * to be rounded to `dtype`. */
double ir_fold_float(IrOperation operation, Dtype dtype, const double *operands);

/* A new instruction that is in no block yet. */
IrInstruction *ir_instruction(IrProgram *program, IrOperation operation, Span span,
                              IrValue *const *operands, size_t count);
void ir_append(IrProgram *program, IrBlock *block, IrInstruction *instruction);
void ir_insert(IrProgram *program, IrBlock *block, size_t position, IrInstruction *instruction);

/* `facts` gives an exact value its name, range and divisor; it is ignored for other types. */
IrValue *ir_add_result(IrProgram *program, IrInstruction *instruction, IrType type,
                       SymVariable facts);
IrValue *ir_add_parameter(IrProgram *program, IrInstruction *owner, IrBlock *block, IrType type,
                          SymVariable facts);

/* Whether the last instruction is one that ends a block, or a loop with no count. */
bool ir_block_ends(const IrBlock *block);

static inline bool ir_is_pure(const IrInstruction *instruction) {
    return (IR_OPERATIONS[instruction->operation].flags & IR_PURE) == IR_PURE;
}

/* A tally is one too. */
static inline bool ir_is_barrier(const IrInstruction *instruction) {
    return instruction->operation == IR_BARRIER || instruction->operation == IR_TALLY;
}

/* The most lanes that any of its operands and results has. */
uint32_t ir_lanes(const IrInstruction *instruction);
/* What the operands of a jump to it become: what a loop carries, or else the results. */
IrValues ir_receivers(const IrInstruction *target);
IrInstructions ir_launches(const IrProgram *program);

#endif
