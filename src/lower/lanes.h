/* Vectors of any size, held lazily in registers. Moving lanes about costs nothing until an
 * operation needs some of them together in one register. */
#ifndef MUNTIN_LOWER_LANES_H
#define MUNTIN_LOWER_LANES_H

#include "lower/builder.h"

enum { PIECE_LANE_LIMIT = 64 };

/* Lane `index` of a low value. With no value, it stands for a lane whose content does not matter.
 */
typedef struct Lane {
    IrValue *value;
    uint32_t index;
} Lane;

/* One low value with these lanes, of which there are a power of two. It is a scalar where all are
 * the same. */
IrValue *lanes_assemble(Builder *builder, const Lane *lanes, uint32_t count);

/* The lanes of `a` and then of `b`, which is as long. */
IrValue *lanes_join(Builder *builder, IrValue *a, IrValue *b);

#endif
