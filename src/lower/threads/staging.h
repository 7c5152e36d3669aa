/* A kernel that uses shared memory only to turn a tile: threads load it along one axis, put it
 * there, meet at a barrier, and store it along the other. A CPU turns it in registers instead, a
 * piece at a time, so that reading memory and writing it overlap. */
#ifndef MUNTIN_LOWER_THREADS_STAGING_H
#define MUNTIN_LOWER_THREADS_STAGING_H

#include "ir/uniformity.h"
#include "lower/threads/writer.h"
#include "target/crowding.h"

/* Who holds each element of the tile, on one side of the barrier. */
typedef struct Holders {
    int64_t *threads;
    uint32_t *elements;
} Holders;

enum { LEAST_SIDE = 4 }; /* to which a piece may be cut down */

/* In the result, a row of which is a column of what is loaded. */
typedef struct Shape {
    uint32_t rows, columns;
} Shape;

/* All else that the kernel does is pure and lane by lane, or loads from other memory. */
typedef struct Staging {
    Context *context;
    Uniformity *uniformity;
    const IrInstruction *launch;
    const IrInstruction *load;               /* of the tile */
    const IrInstruction *put, *take, *store; /* to shared memory, from it, and to the result */
    Holders putters, takers;                 /* in the order of the takers' threads */
    uint32_t count;
    Shape tile;
    uint32_t *rows, *columns; /* of each element */
} Staging;

/* The tile as lanes of pieces, one band of them after another. */
typedef struct Pieces {
    Shape shape;
    uint32_t bands, in_band;
    Holders putters, takers;
    Holders fetchers; /* the putters again, in the order of the memory that they load */
    int64_t *slots;   /* where each element waits in a relay */
} Pieces;

/* Scratch memory in which tiles wait between their loads and their stores. Each is kept in stripes
 * of a few of the result's columns, so that both sides do a part of the turning. */
typedef struct Relay {
    IrValue *pointer; /* NULL if there is none */
    Sym first;        /* where a strip's first tile starts */
    int64_t step;     /* to its next */
    bool is_filled;   /* else the strip only fills it */
} Relay;

/* The work of `count` blocks from the one at `first`, along an axis of the grid. Each band of
 * pieces is taken through all of them before the next. */
typedef struct Strip {
    Sym first[3], count;
    int axis;
    Relay relay;
} Strip;

/* ---- staging.c ---- */

/* NULL for any other kernel. */
const Staging *staging_find(IrProgram *program, const IrInstruction *launch,
                            Uniformity *uniformity);
/* With bands along the result's rows, or else down its columns. A shape that does not divide the
 * tile is halved until it does. NULL if that leaves it too small, or a thread's stores would change
 * their order. */
const Pieces *staging_cut(const Staging *staging, Shape shape, bool runs_down);
/* Whether the thread and its element alone decide it. */
bool is_the_holders(Context *context, Sym sym);
/* Its value for each element of the tile; NULL if more than the holder decides that. */
const int64_t *staging_values(const Staging *staging, Holders holders, Sym sym);

/* ---- turning.c ---- */

/* Writes the strip as loops of one thread. False if they are not to be used. */
bool turn_strip(Writer *writer, const Staging *staging, const Pieces *pieces, Strip strip);

/* ---- orders.c ---- */

/* A scope of the host's that launches the kernel turned in registers, and is then left; NULL if it
 * cannot be turned. What it reads must lie apart from what it writes. Where only a call can tell,
 * the scope's block has no end yet, and goes on for a call in which they may not. */
IrInstruction *launch_turned(IrProgram *program, const Staging *staging, const Target *target);

#endif
