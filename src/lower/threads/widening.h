/* The state that the files of this folder share, and what each offers the others.
 *
 * A value is wide if it is held for each thread of a chunk: element e of thread t is then lane
 * e * width + t. Otherwise it is held once, and code runs only while the mask keeps some thread, so
 * what is not wide needs no mask. Lanes that the mask leaves out hold anything, but always within
 * the range of their variable, on which lower relies. */
#ifndef MUNTIN_LOWER_THREADS_WIDENING_H
#define MUNTIN_LOWER_THREADS_WIDENING_H

#include "ir/uniformity.h"
#include "lower/threads/writer.h"

/* A loop over the chunks, for code with no barrier in it. */
typedef Loop Region;

/* What a result or parameter of the threads' kernel has become. */
typedef struct Held {
    IrValue *value; /* seen in `region`, or everywhere if that is NULL; or there is only a locker */
    bool is_wide;
    Region *region;
    Locker *locker; /* has every chunk's */
} Held;

typedef struct Widening {
    Writer *writer;
    Context *context;
    const IrInstruction *launch;
    uint32_t width, chunks, warp_size;
    Uniformity *in_block, *in_chunk;
    Held *held;     /* by id */
    Region *region; /* NULL between regions, and where there is one chunk */
    Sym thread;     /* each lane's number in the block */
    Sym mask;
    uint32_t speaker;    /* the thread that is asked for a value that is not to be wide */
    IrInstruction *skip; /* what to leave once the mask keeps no thread */
    Map routes;          /* from a construct to where its jumps now go */
} Widening;

static inline bool is_made_by(const IrValue *value, IrOperation operation) {
    return value->instruction && value->instruction->operation == operation;
}

static inline IrValue *pointer_of(const IrInstruction *access) {
    return access->operands.items[0];
}

static inline Sym offset_of(const IrInstruction *access) {
    return access->operands.items[1]->sym;
}

/* ---- Passes that prepare the threads' kernel, in place ---- */

/* pointers.c: leaves no pointer that varies, except a private scratch itself. */
void number_pointers(Writer *writer, IrBlock *body, Uniformity *uniformity);
/* promote.c: makes values of private scratch whose offsets are all constant. The rest gets the
 * `dtype` of all its accesses, or MUNTIN_DTYPE_COUNT. */
void promote_private_scratch(Writer *writer, IrBlock *body);
/* traffic.c: orders the blocks, prefetches the next one's tiles, and streams large results. */
void plan_traffic(Writer *writer, IrInstruction *launch, Uniformity *uniformity);
/* How far an access moves from one block to the next along an axis of the grid. */
Sym step_along(Context *context, const IrInstruction *launch, const IrInstruction *access,
               int axis);
/* strides.c: where a loop adds the same to an integer of each thread, carries only the sum. */
void carry_strides(Writer *writer, IrBlock *body, Uniformity *uniformity);

/* ---- columns.c, on the widened kernel ---- */

/* Turns gathers down the columns of scratch memory into loads from a transposed copy. */
void transpose_columns(Writer *writer, IrBlock *block, const Target *target);

/* ---- values.c ---- */

/* The form that a value takes, or one of its type. */
Form widened_form(const Widening *widening, const IrValue *value, bool is_wide);
void hold(Widening *widening, const IrValue *old, IrValue *value, bool is_wide);
/* The value, with this many elements for a thread. */
IrValue *widen_value(Widening *widening, const IrValue *old, uint32_t elements, bool is_wide);
/* The same, to become the result or parameter `receiver`. */
IrValue *widen_for(Widening *widening, const IrValue *old, const IrValue *receiver, bool is_wide);
/* Gives each element of a thread what the Sym has for that thread. */
Sym for_elements(Widening *widening, Sym of_threads, uint32_t elements);
/* Bit i is thread first + i's condition, for up to 64 threads. */
Sym condition_bits(Widening *widening, Sym condition, uint32_t first, uint32_t count);
Sym any_thread(Widening *widening, Sym condition);
Sym count_threads(Widening *widening, Sym condition);
/* Whether it and each of its terms fit a signed integer of this size. */
bool is_modest(Context *context, Sym offset, int bits);
/* Each lane's constant part, of a modest offset; NULL if lanes differ in any other way. */
int64_t *lane_constants(Context *context, Sym offset, uint32_t lanes, Sym *scalar);

/* ---- operations.c ---- */

void widen_instruction(Widening *widening, const IrInstruction *instruction);

/* ---- control.c ---- */

void widen_block(Widening *widening, const IrBlock *block);
void widen_branches(Widening *widening, const IrInstruction *branch); /* an if or a scope */
void widen_loop(Widening *widening, const IrInstruction *loop);
void widen_jump(Widening *widening, const IrInstruction *jump);

/* ---- regions.c ---- */

/* Rearranges the kernel so that threads part and meet again only between barriers. False where
 * that cannot be done, or where a barrier is for some warps only. */
bool isolate_barriers(Writer *writer, IrBlock *body, Uniformity *in_block);
void split_block(Widening *widening, const IrBlock *block);
/* Makes a value of an earlier region one that can be seen here. */
void fetch_held(Widening *widening, const IrValue *old, Held *held);

#endif
