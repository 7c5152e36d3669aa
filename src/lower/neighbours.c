/* Each access to a tile has its own branch between whole and ragged. Where little lies between two
 * branches on one condition, they become one, with a copy of that little in each arm. A whole tile
 * is then tested once, and a ragged one's masks are made once. */
#include "lower/lowering.h"

enum {
    LONGEST_GAP = 16,  /* a copy of more takes LLVM longer than the branch did */
    LONGEST_ARM = 256, /* which bounds the search for repeats */
};

typedef struct Joiner {
    IrProgram *program;
    Map likely; /* the conditions of the likely branches so far */
    bool has_joined;
} Joiner;

/* One arm of the joined branch, in the making. */
typedef struct Path {
    IrProgram *program;
    IrBlock block;
    Map stand_ins; /* what values have become along it */
} Path;

/* ---- Which branches ---- */

static bool runs_through(IrInstruction *const *instructions, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const IrInstruction *each = instructions[i];
        if (IR_OPERATIONS[each->operation].flags & IR_ENDS_BLOCK) return false;
        for (int arm = 0; arm < 2 && each->blocks[arm]; arm++)
            if (!runs_through(each->blocks[arm]->instructions.items,
                              each->blocks[arm]->instructions.count))
                return false;
    }
    return true;
}

/* The arm's instructions, but for a last one that only gives the results. */
static IrInstructions work_of(const IrInstruction *choice, int arm) {
    const IrBlock *block = choice->blocks[arm];
    size_t count = block->instructions.count;
    return (IrInstructions){block->instructions.items,
                            count -
                                (count && block->instructions.items[count - 1]->target == choice)};
}

static bool is_joinable(const IrInstruction *choice) {
    bool is = choice->likely;
    for (int arm = 0; is && arm < 2; arm++) {
        IrInstructions work = work_of(choice, arm);
        is = work.count <= LONGEST_ARM && runs_through(work.items, work.count);
    }
    return is;
}

/* ---- Joining ---- */

static IrValue *stand_in(const Path *path, IrValue *value) {
    IrValue *other = map_get(&path->stand_ins, (uintptr_t)value);
    return other ? other : value;
}

static void replace(Path *path, const IrValue *value, IrValue *by) {
    map_set(path->program->context, &path->stand_ins, (uintptr_t)value, by);
}

static void substitute(const Path *path, IrInstruction *instruction) {
    for (size_t i = 0; i < instruction->operands.count; i++)
        instruction->operands.items[i] = stand_in(path, instruction->operands.items[i]);
    for (int arm = 0; arm < 2 && instruction->blocks[arm]; arm++)
        for (size_t i = 0; i < instruction->blocks[arm]->instructions.count; i++)
            substitute(path, instruction->blocks[arm]->instructions.items[i]);
}

/* The value that the path has already made in the same way; or NULL. */
static IrValue *find_repeat(const Path *path, const IrInstruction *instruction) {
    if (!ir_is_pure(instruction)) return NULL;
    Recipe recipe = recipe_of(instruction);
    for (size_t i = 0; i < path->block.instructions.count; i++) {
        IrValues results = path->block.instructions.items[i]->results;
        if (results.count && follows_recipe(results.items[0], &recipe)) return results.items[0];
    }
    return NULL;
}

static void follow(Path *path, IrInstruction *instruction) {
    substitute(path, instruction);
    IrValue *repeat = find_repeat(path, instruction);
    if (repeat)
        replace(path, instruction->results.items[0], repeat);
    else
        ir_append(path->program, &path->block, instruction);
}

static void follow_copy(Path *path, const IrInstruction *original) {
    IrProgram *program = path->program;
    IrInstruction *copy = context_copy(program->context, original, 1, sizeof *original);
    copy->operands = copy->results = (IrValues){0};
    for (size_t i = 0; i < original->operands.count; i++)
        APPEND(program->context, copy->operands, stand_in(path, original->operands.items[i]));
    for (size_t i = 0; i < original->results.count; i++) {
        const IrValue *result = original->results.items[i];
        replace(path, result, ir_add_result(program, copy, result->type, (SymVariable){0}));
    }
    ir_append(program, &path->block, copy);
}

static void take_results(Path *path, const IrInstruction *choice, int arm) {
    IrInstructions work = work_of(choice, arm);
    for (size_t i = 0; i < choice->results.count; i++)
        replace(path, choice->results.items[i],
                stand_in(path, work.items[work.count]->operands.items[i]));
}

static IrValues results_of(Context *context, IrInstructions run) {
    IrValues results = {0};
    for (size_t i = 0; i < run.count; i++)
        for (size_t j = 0; j < run.items[i]->results.count; j++)
            APPEND(context, results, run.items[i]->results.items[j]);
    return results;
}

/* A run is the first branch, the gap, and the second. */
static IrBlock join_arms(IrProgram *program, IrInstructions run, int arm, IrValues results) {
    IrInstruction *first = run.items[0], *second = run.items[run.count - 1];
    IrInstructions before = work_of(first, arm), after = work_of(second, arm);
    Path path = {program};
    for (size_t i = 0; i < before.count; i++) ir_append(program, &path.block, before.items[i]);
    take_results(&path, first, arm);
    for (size_t i = 1; i + 1 < run.count; i++) follow_copy(&path, run.items[i]);
    for (size_t i = 0; i < after.count; i++) follow(&path, after.items[i]);
    take_results(&path, second, arm);
    IrInstruction *exit =
        ir_instruction(program, IR_EXIT, second->span, results.items, results.count);
    exit->target = first;
    substitute(&path, exit);
    ir_append(program, &path.block, exit);
    return path.block;
}

static bool uses_any_of(const IrInstruction *instruction, IrInstructions makers) {
    for (size_t i = 0; i < instruction->operands.count; i++)
        for (size_t j = 0; j < makers.count; j++)
            if (instruction->operands.items[i]->instruction == makers.items[j]) return true;
    return false;
}

/* What does not wait for the first branch goes before it, and needs no copy. Gives the rest. */
static IrInstructions narrow_gap(IrInstructions run) {
    size_t moved = 0;
    for (size_t i = 1; i + 1 < run.count; i++) {
        IrInstruction *each = run.items[i];
        if (!ir_is_pure(each) || uses_any_of(each, (IrInstructions){run.items + moved, i - moved}))
            continue;
        for (size_t j = i; j > moved; j--) run.items[j] = run.items[j - 1];
        run.items[moved++] = each;
    }
    return (IrInstructions){run.items + moved, run.count - moved};
}

/* The first branch takes over the rest of the run, and gives every value that any of it made. */
static void join(IrProgram *program, IrInstructions run) {
    IrInstruction *first = run.items[0];
    IrValues results = results_of(program->context, run);
    for (int arm = 0; arm < 2; arm++) *first->blocks[arm] = join_arms(program, run, arm, results);
    for (size_t i = 0; i < results.count; i++) results.items[i]->instruction = first;
    first->results = results;
}

/* ---- The walk ---- */

/* Where the run starts that the last of the instructions ends; `count` if it ends none. */
static size_t start_of_run(IrInstruction *const *items, size_t count) {
    const IrInstruction *second = items[count - 1];
    if (!is_joinable(second)) return count;
    for (size_t gap = 0; gap <= LONGEST_GAP && gap + 2 <= count; gap++) {
        size_t i = count - gap - 2;
        if (!items[i]->blocks[0] && items[i]->operation != IR_ASSEMBLY) continue;
        bool matches =
            is_joinable(items[i]) && items[i]->operands.items[0] == second->operands.items[0];
        return matches ? i : count;
    }
    return count;
}

static void join_in_block(Joiner *joiner, IrBlock *block) {
    IrInstruction **items = block->instructions.items;
    size_t kept = 0;
    for (size_t i = 0; i < block->instructions.count; i++) {
        IrInstruction *each = items[kept++] = items[i];
        for (int arm = 0; arm < 2 && each->blocks[arm]; arm++)
            join_in_block(joiner, each->blocks[arm]);
        if (each->operation != IR_IF) continue;
        uintptr_t condition = (uintptr_t)each->operands.items[0];
        if (each->likely) map_set(joiner->program->context, &joiner->likely, condition, each);
        each->likely = map_get(&joiner->likely, condition) != NULL;
        size_t start = start_of_run(items, kept);
        if (start == kept) continue;
        IrInstructions run = narrow_gap((IrInstructions){items + start, kept - start});
        join(joiner->program, run);
        joiner->has_joined = true;
        kept -= run.count - 1;
    }
    block->instructions.count = kept;
}

void join_neighbouring_branches(LowProgram *program) {
    Joiner joiner = {program->ir};
    for (size_t i = 0; i < program->kernels.count; i++)
        join_in_block(&joiner, program->kernels.items[i].body);
    if (joiner.has_joined) sweep_unused(program->ir);
}
