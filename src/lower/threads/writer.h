/* Writes high IR, with two ways to keep a value that SSA cannot reach. */
#ifndef MUNTIN_LOWER_THREADS_WRITER_H
#define MUNTIN_LOWER_THREADS_WRITER_H

#include "ir/ir.h"

typedef struct Writer {
    IrProgram *program;
    Context *context;
    IrBlock *block; /* a construct joins its block only once it is complete */
    Span span;
    IrBlock prologue; /* what is to stand first in the kernel */
    Map boxes;        /* from an instruction that reads or sets one */
} Writer;

/* All that is known of a value before it is made. */
typedef struct Form {
    IrType type;
    Range range; /* of an exact one */
} Form;

Form form_of(Context *context, const IrValue *value);
/* Some value of that form. */
IrValue *placeholder(Writer *writer, Form form);
Sym counting_table(Context *context, uint32_t lanes); /* 0, 1, 2... */

/* In no block yet. Its blocks are there, and empty. */
IrInstruction *write_construct(Writer *writer, IrOperation operation, IrValue *decider);
void write_append(Writer *writer, IrInstruction *instruction);
IrInstruction *write_instruction(Writer *writer, IrOperation operation, IrValue *const *operands,
                                 size_t count);
void write_jump(Writer *writer, IrInstruction *target, IrValues values);
IrValue *write_result(Writer *writer, IrInstruction *instruction, Form form);
IrValue *write_parameter(Writer *writer, IrInstruction *loop, Form form);
/* A parameter of a loop or a launch, which counts from 0 to below `count`. */
Sym write_index(Writer *writer, IrInstruction *owner, Sym count);
IrValue *write_scalar(Writer *writer, Sym sym);
IrValue *write_select(Writer *writer, Sym condition, IrValue *a, IrValue *b);
/* Keeps `lanes`, which may be NULL to name the one operand. */
IrValue *write_permute(Writer *writer, IrValues operands, const uint32_t *lanes, Form form);
IrValue *write_name(Writer *writer, IrValue *value, Form form);
/* The lanes of one value, which stays an expression if it is one. */
IrValue *write_pick(Writer *writer, IrValue *value, const uint32_t *lanes, uint32_t count);
IrValue *write_scratch(Writer *writer, uint64_t bytes);
/* A load or a store with no mask. `data` is the fill or the value. */
IrInstruction *write_access(Writer *writer, IrOperation operation, IrValue *pointer, Dtype dtype,
                            Sym offset, IrValue *data);

/* A counted loop. The writer is in its body from its opening to its closing. */
typedef struct Loop {
    IrInstruction *instruction;
    IrBlock *outer;
    Sym index;
} Loop;

Loop loop_open(Writer *writer, Sym count);
void loop_close(Writer *writer, Loop loop);

/* ---- Lockers: scratch memory for values of any number type ---- */

typedef struct Locker Locker;

Locker *locker_new(Writer *writer, Form form, uint64_t elements);
void locker_put(Writer *writer, const Locker *locker, Sym offset, IrValue *value);
IrValue *locker_get(Writer *writer, const Locker *locker, Sym offset, uint32_t lanes);

/* ---- Boxes: variables that can be assigned, until boxes_resolve makes SSA of them ---- */

typedef struct Box Box;

/* It lasts for the rest of the current block. Values that it is given have just that type. */
Box *box_new(Writer *writer, Form form, IrValue *first);
void box_set(Writer *writer, Box *box, IrValue *value);
IrValue *box_get(Writer *writer, Box *box);
/* Ors a box of conditions with another, which costs nothing if no one else reads it. */
void box_join(Writer *writer, Box *box, Sym condition);
void boxes_resolve(Writer *writer, IrBlock *body);

#endif
