#include "target/crowding.h"

#include "target/target.h"

enum { WAY_BYTES = 4096 };

/* The bytes by which rows may miss such a distance, and still be slower in squares than in strips.
 */
enum { LOAD_SLACK = 4, STORE_SLACK = 8, MOST_SLACK = 12 };

/* Whether the pitch is a multiple of the period, and from `least` to `most` bytes more. */
static Sym exceeds(Context *context, Sym pitch, int64_t period, int64_t least, int64_t most) {
    Sym phase =
        sym_modulo(context, sym_subtract(context, pitch, sym_small(least)), sym_small(period));
    return sym_less_equal(context, phase, sym_small(most - least));
}

static Sym is_near(Context *context, Sym pitch, int64_t period, int64_t slack) {
    return exceeds(context, pitch, period, -slack, slack);
}

/* Rows that start inside a line have twice as many in the set. */
static Sym is_just_off(Context *context, Sym pitch, int64_t slack) {
    Sym is_off = sym_not(context, is_near(context, pitch, WAY_BYTES, 0));
    return sym_and(context, is_off, is_near(context, pitch, WAY_BYTES, slack));
}

/* Rows that share a line are not crowded, though near 0. */
static Sym may_be_crowded(Context *context, Sym pitch) {
    Sym line = sym_small(TARGET_LINE_BYTES);
    Sym is_short = sym_within(context, pitch, sym_negate(context, line), line);
    return sym_and(context, sym_not(context, is_short),
                   is_near(context, pitch, WAY_BYTES / 2, MOST_SLACK));
}

Sym crowding_is_possible(Context *context, Pitches pitches) {
    return sym_or(context, may_be_crowded(context, pitches.result),
                  may_be_crowded(context, pitches.source));
}

/* Pitches that are a little too long are slower than those that are a little short. */
static Sym slows_stores(Context *context, Sym pitch) {
    return sym_or(context, exceeds(context, pitch, WAY_BYTES, -STORE_SLACK, MOST_SLACK),
                  exceeds(context, pitch, WAY_BYTES / 2, 1, STORE_SLACK));
}

static Sym falls_into_eight_sets(Context *context, Sym pitch) {
    return is_near(context, pitch, WAY_BYTES / 8, 0);
}

Sym crowding_is_mutual(Context *context, Pitches pitches) {
    Sym slows_crossing = sym_or(context, falls_into_eight_sets(context, pitches.source),
                                is_near(context, pitches.source, WAY_BYTES / 4, LOAD_SLACK));
    return sym_and(context, slows_stores(context, pitches.result), slows_crossing);
}

/* Only the worst pitches are slow enough to repay crossing a source that falls into eight sets. */
Sym crowding_follows_result(Context *context, Pitches pitches) {
    Sym may_cross = sym_not(context, falls_into_eight_sets(context, pitches.source));
    return sym_or(context, is_just_off(context, pitches.result, STORE_SLACK),
                  sym_and(context, slows_stores(context, pitches.result), may_cross));
}

/* Such a strip's stores fill only part of a line. So they cannot stream, and are several times
 * slower unless those lines stay, which they do not if every few rows come back to one set. */
Sym crowding_follows_source(Context *context, Pitches pitches, Sym may_stream) {
    Sym result = pitches.result;
    Sym loses = sym_and(context, may_stream, is_near(context, result, TARGET_LINE_BYTES, 0));
    for (int64_t rows = 1; rows <= STRIP_ROWS; rows++) {
        Sym distance = sym_multiply(context, result, sym_small(rows));
        loses = sym_or(context, loses, is_near(context, distance, WAY_BYTES, STORE_SLACK));
    }
    return sym_and(context, is_just_off(context, pitches.source, LOAD_SLACK),
                   sym_not(context, loses));
}
