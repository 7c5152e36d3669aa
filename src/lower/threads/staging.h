/* A kernel that uses shared memory only to turn a tile: threads load it along one axis, put it
 * there, meet at a barrier, and store it along the other. A CPU turns it in registers instead, a
 * piece at a time, so that reading memory and writing it overlap. */
#ifndef MUNTIN_LOWER_THREADS_STAGING_H
#define MUNTIN_LOWER_THREADS_STAGING_H

#include "ir/uniformity.h"
#include "lower/threads/writer.h"

/* Who holds each element of the tile, on one side of the barrier. */
typedef struct Holders {
    int64_t *threads;
    uint32_t *elements;
} Holders;

/* All else that the kernel does is pure and lane by lane, or loads what it does not write. */
typedef struct Staging {
    Context *context;
    Uniformity *uniformity;
    const IrInstruction *put, *take, *store; /* to shared memory, from it, and to the result */
    Holders putters, takers;
    Holders fetchers; /* the putters again, in the order of the memory that they load */
    uint32_t count;
    /* The tile is held piece by piece, and a piece is some rows of the result, one after another.
     */
    uint32_t piece_rows, piece_columns, pieces_down, pieces_across;
} Staging;

/* NULL for any other kernel. */
const Staging *staging_find(IrProgram *program, const IrInstruction *launch, Uniformity *uniformity,
                            const Target *target);
/* Whether the thread and its element alone decide it. */
bool is_the_holders(Context *context, Sym sym);
/* Its value for each element of the tile; NULL if more than the holder decides that. */
const int64_t *staging_values(const Staging *staging, Holders holders, Sym sym);

/* Makes it a kernel of one thread; or changes nothing and gives false. */
bool turn_in_registers(Writer *writer, IrInstruction *launch, const Staging *staging);

#endif
