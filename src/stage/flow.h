/* Run-time control flow: where paths part, and how values cross the places where they meet. */
#ifndef MUNTIN_STAGE_FLOW_H
#define MUNTIN_STAGE_FLOW_H

#include "stage/evaluator.h"

/* A moment of the evaluation. What is older was defined outside whatever began then. */
typedef struct Mark {
    Time time;
    size_t written;   /* stage->written's length */
    uint32_t last_id; /* of IR values */
} Mark;

Mark flow_mark(const Stage *stage);

typedef LIST(Cell *) Cells;

/* The cells that existed at the mark and have been written since, each once. */
Cells flow_changed(Stage *stage, Mark mark);
/* Gives those cells the values that they had at `time`. */
void flow_rewind(Stage *stage, Mark mark, Time time);

/* One path's arrival. */
typedef struct Edge {
    IrBlock *block; /* which the jump will end */
    Time time;
    const Value *value; /* what a return or a conditional expression gives; may be NULL */
    Span span;
    IrValues operands;
} Edge;

/* The end of a call, of a loop or of one of its turns. It costs no IR unless code leaves for it
 * under a run-time condition. */
typedef struct Join {
    Mark mark;
    IrBlock *block;
    size_t position;
    LIST(Edge) edges;
    struct Join *outer;
} Join;

void join_begin(Stage *stage, Join *join);
/* Ends the current path. */
void join_leave(Stage *stage, Join *join, const Value *value);
/* The current path arrives too, with `value`. Gives the edges' values joined, where `what` names
 * them in an error. */
const Value *join_end(Stage *stage, Join *join, const Value *value, const char *what);
/* Drops the edges, to every open join, of code that is thrown away. */
void joins_forget(Stage *stage, Time since);
/* Ends the edge's block. */
void edge_jump(Stage *stage, const Edge *edge, IrOperation operation, IrInstruction *target);

typedef const Value *Arm(Stage *stage, bool taken, void *data);

/* Evaluates the arm for each truth that the condition may have, and joins what they give. */
const Value *flow_branch(Stage *stage, Sym condition, Arm *arm, void *data);

/* The first check from this position on that fails wherever it is reached, or NULL. */
const IrInstruction *raise_in(const IrBlock *block, size_t position);

/* A call that always raises has no result to go on with. It abandons the innermost attempt, which
 * is a statement or an arm; or returns, if what has been emitted since could not stand unfinished.
 */
void flow_abandon(Stage *stage);
/* False if the body was abandoned. */
bool flow_attempt(Stage *stage, void (*body)(Stage *stage, void *data), void *data);

/* Whether this code runs whenever its kernel or host function does. */
bool flow_is_certain(const Stage *stage);

/* ---- Merging values ---- */

/* What one path brings. Lists in the value are read as they were at `time`. */
typedef struct Sample {
    const Value *value; /* NULL for a name that is not set */
    Time time;
    Span span;
    Edge *edge; /* takes the operands; NULL when only the type matters */
} Sample;

typedef enum MergeMode {
    MERGE_RESULTS,   /* what differs becomes results of the owner */
    MERGE_LOOP_HEAD, /* or parameters of its body */
    /* The first sample is what MERGE_LOOP_HEAD gave. The others must fit it, or `unstable` is set.
     * Gives the loop's results. */
    MERGE_LOOP_TAIL,
} MergeMode;

typedef struct Merger {
    Stage *stage;
    MergeMode mode;
    IrInstruction *owner;
    Mark mark;
    Sym condition; /* of an if, whose samples are then and else; or SYM_NONE */
    bool carry;    /* a number is carried even if all samples agree */
    bool unstable;
    size_t carried; /* MERGE_LOOP_TAIL: the parameters met so far */
    Map lists;      /* the cells of those that were merged by their contents */
} Merger;

/* A VALUE_CONFLICT if they have no common type. `what` is "'total'" or "the result". */
const Value *merge(Merger *merger, const Sample *samples, size_t count, const char *what);
Sample sample_of_cell(const Cell *cell, Time time, Edge *edge);
const char *cell_phrase(Stage *stage, const Cell *cell);

/* ---- Loops ---- */

void execute_for(Stage *stage, const Node *node);
void execute_while(Stage *stage, const Node *node);

/* The kernel that is being staged. */
typedef struct Launch {
    State host;
    uint32_t last_host_id;
    Sym block_index[3], grid[3];
    int32_t block[3], threads; /* its extents, and their product */
    int32_t cluster[3];
    Sym thread; /* x + block[0] * (y + block[1] * z) */
    Wide shared_bytes;
} Launch;

#endif
