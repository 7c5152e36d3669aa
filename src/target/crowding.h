/* Lines that are a multiple of 4 KB apart share a set of a CPU's first cache, which holds 8 or 12.
 * Where rows are about that far apart, the 16 of a square that is being turned push each other out,
 * and each waits for the one before. A strip follows only 8 rows of such a tensor, through many
 * sets. It crosses many rows of the other tensor, whose lines should stay until the next strip has
 * had the rest of them; so elsewhere squares are as fast or faster. Each function gives a
 * condition. */
#ifndef MUNTIN_TARGET_CROWDING_H
#define MUNTIN_TARGET_CROWDING_H

#include "sym/sym.h"

enum {
    STRIP_ROWS = 8,
    /* In elements. Stores wait their turn, so those in flight must be spread the furthest. */
    RESULT_STRIP_LENGTH = 256,
    SOURCE_STRIP_LENGTH = 128,
};

/* The bytes from one row to the next, in the tensor that is written and in the one that is read. */
typedef struct Pitches {
    Sym result, source;
} Pitches;

/* Spares most calls the closer tests. */
Sym crowding_is_possible(Context *context, Pitches pitches);
/* Strips would be slow too, whichever they followed; so the tile is relayed through scratch memory.
 */
Sym crowding_is_mutual(Context *context, Pitches pitches);
Sym crowding_follows_result(Context *context, Pitches pitches);
/* `may_stream` is whether the result is too large for the caches. */
Sym crowding_follows_source(Context *context, Pitches pitches, Sym may_stream);

#endif
