/* The values of formulas at one place in a kernel's loops. */
#ifndef MUNTIN_FUSE_PLACE_H
#define MUNTIN_FUSE_PLACE_H

#include "fuse/kernel.h"
#include "stage/obligation.h"

/* A row, or one turn of a sweep within one. */
typedef struct Place {
    FusedKernel *kernel;
    struct Place *row; /* of a turn */
    const Sweep *sweep;
    Shape tile;

    Items stashes;
    Map values; /* by formula */
} Place;

/* Puts actual coordinates in Syms, on only as much of the tile as those depend on. */
typedef struct Filling {
    Place *place;
    Shape shape;
    const Pending *pending; /* of the index arrays that were read */
} Filling;

/* On the filling's shape, which must cover the coordinates. */
Sym fill_in(Filling *filling, Sym sym);
/* The same, first widening the shape to cover them. */
Number filled(Filling *filling, Sym sym, bool is_condition);
/* Which lanes of the filling's shape are within the loops' extents. */
Sym real_lanes(const Filling *filling);

/* Stages it, unless the place or its row has it already. */
const Value *evaluate_formula(Place *place, Formula *formula);
void store_at(Place *place, const Reach *reach, Number value, bool streams);

#endif
