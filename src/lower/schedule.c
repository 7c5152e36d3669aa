/* Pieces are made one operation at a time, so all the pieces of a vector are live at once. For a
 * few that is best, as their latencies overlap. For many it spills every value, so a long stretch
 * of pure instructions is put in depth-first order, which finishes a few pieces before the next. */
#include "lower/lowering.h"

#include <stdlib.h>

enum {
    LONG_STRETCH = 128,
    OVERLAPPED_PIECES = 4,
    FEW_ALIVE = 24,
    LONGEST_GROUP = 320, /* a longer one is more likely a tree over many pieces than a few chains */
};

typedef enum Mark { SETTLED, WAITING, WAITING_AND_USED } Mark;

typedef struct Scheduler {
    Context *context;
    uint8_t *marks; /* by id */
    bool *is_alive; /* by id, within a stretch that is being measured */
    LIST(IrInstruction *) stack;
    IrInstruction **next; /* where the next one goes */
} Scheduler;

static uint8_t *mark_of(const Scheduler *scheduler, const IrInstruction *instruction) {
    return &scheduler->marks[instruction->results.items[0]->id];
}

static IrInstruction *waiting_operand(const Scheduler *scheduler,
                                      const IrInstruction *instruction) {
    for (size_t i = 0; i < instruction->operands.count; i++)
        if (scheduler->marks[instruction->operands.items[i]->id] != SETTLED)
            return instruction->operands.items[i]->instruction;
    return NULL;
}

/* A chain may be as long as the kernel, so this does not recurse. */
static void place_with_operands(Scheduler *scheduler, IrInstruction *root) {
    APPEND(scheduler->context, scheduler->stack, root);
    while (scheduler->stack.count) {
        IrInstruction *top = scheduler->stack.items[scheduler->stack.count - 1];
        IrInstruction *operand = waiting_operand(scheduler, top);
        if (operand) {
            APPEND(scheduler->context, scheduler->stack, operand);
            continue;
        }
        scheduler->stack.count--;
        *mark_of(scheduler, top) = SETTLED;
        *scheduler->next++ = top;
    }
}

static int compare_ages(const void *first, const void *second) {
    uint32_t a = (*(IrInstruction *const *)first)->results.items[0]->id;
    uint32_t b = (*(IrInstruction *const *)second)->results.items[0]->id;
    return (a > b) - (a < b);
}

static void schedule_stretch(Scheduler *scheduler, IrInstruction **stretch, size_t count) {
    IrInstruction **before =
        (IrInstruction **)context_copy(scheduler->context, (void *)stretch, count, sizeof *stretch);
    for (size_t i = 0; i < count; i++) {
        *mark_of(scheduler, before[i]) = WAITING;
        for (size_t j = 0; j < before[i]->operands.count; j++) {
            uint8_t *mark = &scheduler->marks[before[i]->operands.items[j]->id];
            if (*mark == WAITING) *mark = WAITING_AND_USED;
        }
    }
    scheduler->next = stretch;
    IrInstruction **group = stretch;
    for (size_t i = 0, roots = 0; i < count; i++) {
        if (*mark_of(scheduler, before[i]) != WAITING) continue;
        place_with_operands(scheduler, before[i]);
        if (++roots % OVERLAPPED_PIECES && scheduler->next < stretch + count) continue;
        size_t size = (size_t)(scheduler->next - group);
        if (size <= LONGEST_GROUP) qsort((void *)group, size, sizeof *group, compare_ages);
        group = scheduler->next;
    }
}

/* The most of its own results that it holds at once. */
static size_t most_alive(const Scheduler *scheduler, IrInstruction *const *stretch, size_t count) {
    uint32_t first = stretch[0]->results.items[0]->id;
    size_t alive = 0, most = 0;
    for (size_t i = count; i-- > 0;) {
        bool *result = &scheduler->is_alive[stretch[i]->results.items[0]->id];
        alive -= *result;
        *result = false;
        for (size_t j = 0; j < stretch[i]->operands.count; j++) {
            const IrValue *operand = stretch[i]->operands.items[j];
            if (operand->kind != IR_RESULT || operand->id < first) continue;
            alive += !scheduler->is_alive[operand->id];
            scheduler->is_alive[operand->id] = true;
        }
        if (alive > most) most = alive;
    }
    return most;
}

/* A few long chains would each wait for itself, and keep alive the constants that they share. */
static bool needs_reordering(const Scheduler *scheduler, IrInstruction *const *stretch,
                             size_t count) {
    return count >= LONG_STRETCH &&
           (count <= LONGEST_GROUP || most_alive(scheduler, stretch, count) > FEW_ALIVE);
}

static void schedule_block(Scheduler *scheduler, const IrBlock *block) {
    IrInstruction **items = block->instructions.items;
    for (size_t start = 0, end; start < block->instructions.count; start = end + 1) {
        for (end = start; end < block->instructions.count && ir_is_pure(items[end]);) end++;
        if (needs_reordering(scheduler, items + start, end - start))
            schedule_stretch(scheduler, items + start, end - start);
        for (int arm = 0; end < block->instructions.count && arm < 2 && items[end]->blocks[arm];
             arm++)
            schedule_block(scheduler, items[end]->blocks[arm]);
    }
}

void schedule_program(IrProgram *program) {
    Scheduler scheduler = {program->context,
                           NEW_ARRAY(program->context, uint8_t, program->value_count + 1),
                           NEW_ARRAY(program->context, bool, program->value_count + 1)};
    schedule_block(&scheduler, &program->body);
}
