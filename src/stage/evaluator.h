/* The state of the partial evaluator, and what built-ins may ask of it. */
#ifndef MUNTIN_STAGE_EVALUATOR_H
#define MUNTIN_STAGE_EVALUATOR_H

#include "base/map.h"
#include "stage/stage.h"
#include "stage/value.h"

enum {
    /* Expressions, statements and calls inside each other: about 500 nested calls. */
    STAGE_DEPTH_LIMIT = 2500,
    /* Syntax nodes evaluated, plus items that built-ins go through. */
    STAGE_STEP_LIMIT = 1500000,
    /* Copying or comparing this many bytes or pointers costs as much as one step. */
    CHEAP_ACTS_PER_STEP = 16,
    /* Instructions emitted, counting a Vector's once for every 16 lanes. */
    STAGE_CODE_LIMIT = 100000,
};

/* Where the evaluator is. Constructs save it and put it back, also when they catch an error. */
typedef struct State {
    IrBlock *block; /* where instructions go */
    Scope *scope;
    struct Frame *frame; /* the innermost call */
    struct Join *joins;  /* the innermost of the places that code may leave for */
    struct Join *returns, *breaks, *continues;
    const Node *subscript; /* the one that is being applied, for its errors to point into */
    struct Lesson *lesson; /* of the innermost real loop */
    struct Fusion *fusion; /* of the @mt.fuse function that is being called */
    bool is_tracing;       /* in its body */
    struct Launch *launch; /* NULL on the host */
    Span span;             /* the user's code that is being evaluated; never the library's */
    uint32_t depth;
    uint32_t branches; /* run-time ifs and loops around here, inside this kernel or host function */
    struct Module *module; /* whose top-level statement `position` is running, if any */
    size_t position;
    struct Attempt *attempt; /* the innermost */
    bool is_abandoned;       /* a statement needed the result of a call that always raises */
    bool formal;      /* in an annotation or at a module's top level: dims stand for themselves */
    bool under_where; /* in a choice of mt.where: a read waits to see whether it is chosen */
    size_t
        trial_end; /* not 0 while a loop is tried at compile time: the step at which to give up */
} State;

struct Stage {
    Context *context;
    const Entry *entry;
    const Target *target;
    IrProgram *program;
    State state;
    bool reachable; /* false after a return, break or continue, until paths meet again */
    bool has_launched;
    Time clock;
    LIST(Cell *) written; /* each write, in order */
    size_t steps, code;
    muntin_error *discarded; /* where a trial's errors go */
    Map given;         /* an integer parameter's id to its value in the call at hand, as a Sym */
    Map invented;      /* the ids of those whose value a stand-in left open */
    Map typical;       /* a variable that a dim is bound to, to its Dim, if that has such a size */
    Map decided;       /* the conditions in `decisions` */
    IrBlock decisions; /* runs before all else; see arguments_decide */
    IrBlock prologue;  /* runs first: tests of the arguments, and module-level Vectors */
    LIST(struct Module *) modules;
    LIST(struct Dim *) dims;
    Map foreigns;            /* muntin_foreign to Value */
    Map answers;             /* muntin_foreign to what its lookups gave */
    Map sources;             /* a foreign's text to its tree */
    Map pinnable;            /* a parameter's id to its Pinnable */
    bool pins_narrow_fields; /* index_bits is 32 */
    Map locals;              /* a definition's node to its NodeList of names */
};

/* A CompileError at the code that is being evaluated. `help` is the remedy. */
noreturn void stage_fail(Stage *stage, const char *help, const char *format, ...) PRINTF_LIKE(3, 4);
/* For a VALUE_CONFLICT that is read. */
noreturn void fail_on_conflict(Stage *stage, const Value *value);
/* For one that has a note or another status; it is given a location if it has none. */
noreturn void stage_fail_with(Stage *stage, Diagnostic diagnostic);

/* Every loop of a built-in whose length the user decides pays here first. */
void stage_spend(Stage *stage, size_t steps);
/* Every recursion whose depth the user decides is between these two. */
void stage_descend(Stage *stage);
void stage_ascend(Stage *stage);

/* Ends the trial of a loop at compile time, if one is on: the loop needs run time after all. */
void stage_leave_trial(Stage *stage);
/* Appends an instruction, at the current span. */
IrInstruction *stage_emit(Stage *stage, IrOperation operation, IrValue *const *operands,
                          size_t count);

/* ---- Python's operations, on values of any kind ---- */

const Value *stage_call(Stage *stage, const Value *callee, Call call);
const Value *stage_call_with(Stage *stage, const Value *callee, const Value *const *positional,
                             size_t count);
const Value *stage_library(Stage *stage, const char *module, const char *name);
/* Calls a function of lib/: ("exponential", "exp"). */
const Value *stage_call_library(Stage *stage, const char *module, const char *name,
                                const Value *const *positional, size_t count);
/* Arithmetic and comparisons, `is` and `in` among them. */
const Value *stage_binary(Stage *stage, Operator op, const Value *left, const Value *right);
/* What `left op= right` assigns. */
const Value *stage_update(Stage *stage, Operator op, const Value *left, const Value *right);
const Value *stage_unary(Stage *stage, Operator op, const Value *operand);
/* A condition, which is a constant when the truth is known at compile time. */
Sym stage_truth(Stage *stage, const Value *value);
/* NULL when there is none. */
const Value *stage_find_attribute(Stage *stage, const Value *object, const char *name);
const Value *stage_attribute(Stage *stage, const Value *object, const char *name);
const Value *stage_subscript(Stage *stage, const Value *object, const Value *index);
/* What a loop over it would give. Fails unless their number is known at compile time. */
Items stage_iterate(Stage *stage, const Value *iterable);
/* `a if condition else b`, for values that exist already. */
const Value *stage_choose(Stage *stage, Sym condition, const Value *a, const Value *b);

/* A property's value, or a method bound to `object` (which is NULL for a namespace's function).
 * NULL when the table has no such name. */
const Value *builtin_find(Stage *stage, const Builtin *table, const Value *object,
                          const char *name);
/* The same, for the first of several tables that has it. They end with NULL. */
const Value *builtin_find_among(Stage *stage, const Builtin *const *tables, const Value *object,
                                const char *name);

/* ---- Messages with run-time values in them ---- */

/* Start from (Report){.stage = stage}. */
typedef struct Report {
    Stage *stage;
    MessageSection section; /* where the next pieces go */
    Message message;
    IrValues values;
    bool is_about_run_time; /* so its failure is a launch's, even when it is certain */
} Report;

void report_text(Report *report, const char *text);
/* A scalar. `conversion` is as MessagePiece.text has it, or NULL. */
void report_number(Report *report, Number number, const char *conversion);
/* Emits a print of it. The message holds its own line ending. */
void report_print(Report *report);

#endif
