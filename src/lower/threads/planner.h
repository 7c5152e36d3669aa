/* What the orders of a staging kernel's pieces share. patches.c writes each as a launch of its own,
 * and orders.c chooses between them. */
#ifndef MUNTIN_LOWER_THREADS_PLANNER_H
#define MUNTIN_LOWER_THREADS_PLANNER_H

#include "lower/threads/staging.h"

enum { MOST_SIDE = 16 };

/* The grid's axes, by the rows along which each moves the tile. */
typedef enum Role { RESULT_ROWS, SOURCE_ROWS, NEITHER } Role;
enum { AXES = 3 };

typedef struct Planner {
    Writer writer;
    Context *context;
    const Staging *staging;
    uint32_t side;        /* of a square of registers */
    IrInstruction *scope; /* on the host, which is left after a launch */
    int axes[AXES];       /* by role */
} Planner;

static inline uint32_t tile_along(const Planner *planner, Role role) {
    return role == RESULT_ROWS ? planner->staging->tile.columns : planner->staging->tile.rows;
}

static inline Role other_than(Role role) {
    return role == RESULT_ROWS ? SOURCE_ROWS : RESULT_ROWS;
}

/* Each gives NULL if the kernel cannot be turned that way. */

/* Block by block, in squares. */
IrInstruction *launch_by_blocks(Planner *planner);
/* Follows a few of those rows through several blocks. */
IrInstruction *launch_by_strips(Planner *planner, Role along);
/* Follows the source's rows through a patch of blocks into scratch memory, and then the result's.
 */
IrInstruction *launch_by_relay(Planner *planner);

#endif
