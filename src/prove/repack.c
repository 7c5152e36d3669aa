#include "prove/repack.h"

#include "prove/guards.h"
#include "prove/walk.h"
#include "sym/lanes.h"

enum {
    SIDE = 16, /* of the squares that are turned, and the fewest lanes that lower would gather */
    LEAST_ELEMENTS = 4096,
    MOST_BYTES = 32 << 20, /* of one launch's copies */
    LEAST_READS = 2,       /* of each element, on average */
    COUNT_LIMIT = INT32_MAX,
};

typedef struct Argument {
    const Pattern *pattern;
    IrValue *pointer;
    Sym *extents, *strides;
} Argument;

/* An argument with one mode made contiguous, in rows of an odd number of squares. */
typedef struct Copy {
    const Argument *argument;
    int32_t mode;
    Sym *strides, size;
    IrValue *pointer;
} Copy;

typedef struct Gather {
    IrInstruction *load;
    const Argument *argument;
    int32_t mode; /* that the lanes go along */
    Sym *coordinates;
    Sym reads; /* a guess at the elements that it reads in the whole launch */
    bool is_inside;
    const Copy *copy;
} Gather;

typedef struct Candidate {
    IrInstruction **place; /* of the launch */
    LIST(Gather *) gathers;
    LIST(const Argument *) written;
    bool writes_unknown;
    LIST(Copy *) copies;
} Candidate;

typedef struct Repacker {
    IrProgram *program;
    Context *context;
    Map arguments, gathers; /* by the pointer, and by the load */
    LIST(Candidate) candidates;
    Walk walk;
} Repacker;

/* Counts stop at a limit, so that their products fit a word. */
static Sym times(Context *context, Sym count, Sym factor) {
    Sym limit = sym_small(COUNT_LIMIT);
    Sym product = sym_multiply(context, count, sym_minimum(context, factor, limit));
    return sym_minimum(context, product, limit);
}

/* ---- Finding gathers ---- */

/* In the order of runtime/signature.h. Gives the parameter after the pattern's. */
static IrValue *const *find_arguments(Repacker *repacker, const Pattern *pattern,
                                      IrValue *const *parameter) {
    for (size_t i = 0; i < pattern->count; i++)
        parameter = find_arguments(repacker, &pattern->items[i], parameter);
    if (pattern->kind != MUNTIN_TENSOR) return parameter + kind_is_number(pattern->kind);
    Context *context = repacker->context;
    size_t rank = (size_t)pattern->rank;
    Argument *argument = NEW(context, Argument);
    *argument = (Argument){pattern, *parameter++, NEW_ARRAY(context, Sym, rank),
                           NEW_ARRAY(context, Sym, rank)};
    for (int32_t i = 0; i < pattern->rank; i++) {
        argument->extents[i] = pattern->extents[i] == MUNTIN_UNKNOWN
                                   ? parameter[i]->sym
                                   : sym_constant(context, pattern->extents[i]);
        argument->strides[i] = i == pattern->unit_mode ? sym_small(1) : parameter[rank + i]->sym;
    }
    map_set(context, &repacker->arguments, (uintptr_t)argument->pointer, argument);
    return parameter + 2 * rank;
}

/* Their sum along the strides is the offset, but they may not be within the extents. */
static Sym *coordinates_of(Context *context, const Argument *argument, Sym offset) {
    Sym *coordinates = NEW_ARRAY(context, Sym, (size_t)argument->pattern->rank);
    for (int32_t i = 0; i < argument->pattern->rank; i++)
        if (i != argument->pattern->unit_mode)
            sym_split(context, offset, argument->strides[i], &coordinates[i], &offset);
    coordinates[argument->pattern->unit_mode] = offset;
    return coordinates;
}

static bool counts_along_lanes(Context *context, Sym coordinate) {
    static const uint32_t ENDS[] = {0, SIDE - 1};
    if (sym_lanes(coordinate) < SIDE) return false;
    Sym first = sym_at_lanes(context, coordinate, ENDS, 1);
    Sym last = sym_at_lanes(context, coordinate, ENDS + 1, 1);
    return first.word && sym_is(sym_subtract(context, last, first), SIDE - 1);
}

static void note_load(Repacker *repacker, Candidate *candidate, IrInstruction *load, Sym turns) {
    Context *context = repacker->context;
    const Argument *argument = map_get(&repacker->arguments, (uintptr_t)load->operands.items[0]);
    Sym offset = load->operands.items[1]->sym;
    if (!argument || argument->pattern->unit_mode == NO_UNIT_MODE ||
        argument->pattern->dtype != load->dtype || sym_lanes(offset) < SIDE)
        return;
    Sym *coordinates = coordinates_of(context, argument, offset);
    /* lower itself turns a tile that has whole rows. */
    if (sym_lanes(coordinates[argument->pattern->unit_mode]) > 1) return;
    for (int32_t mode = 0; mode < argument->pattern->rank; mode++) {
        if (!counts_along_lanes(context, coordinates[mode])) continue;
        Gather *gather = NEW(context, Gather);
        *gather = (Gather){load, argument, mode, coordinates,
                           times(context, turns, sym_small(sym_lanes(offset)))};
        map_set(context, &repacker->gathers, (uintptr_t)load, gather);
        APPEND(context, candidate->gathers, gather);
        return;
    }
}

static void note_write(Repacker *repacker, Candidate *candidate, const IrValue *pointer) {
    const Argument *argument = map_get(&repacker->arguments, (uintptr_t)pointer);
    if (!argument) {
        IrOperation maker = pointer->instruction->operation;
        candidate->writes_unknown |= maker != IR_ALLOCATE && maker != IR_SCRATCH;
        return;
    }
    for (size_t i = 0; i < candidate->written.count; i++)
        if (candidate->written.items[i] == argument) return;
    APPEND(repacker->context, candidate->written, argument);
}

/* The guess errs low: a branch is never taken, and a loop turns once unless the host can count. */
static Sym turns_inside(Context *context, const IrInstruction *launch, const IrInstruction *owner,
                        Sym turns) {
    if (owner->operation == IR_IF) return sym_small(0);
    const IrValue *count = owner->operation == IR_LOOP ? owner->operands.items[0] : NULL;
    bool is_known = count && sym_newest(count->sym) < launch->blocks[0]->parameters.items[0]->id;
    return is_known ? times(context, turns, count->sym) : turns;
}

static void search_kernel(Repacker *repacker, Candidate *candidate, const IrBlock *block,
                          Sym turns) {
    for (size_t i = 0; i < block->instructions.count; i++) {
        IrInstruction *each = block->instructions.items[i];
        if (each->operation == IR_LOAD) note_load(repacker, candidate, each, turns);
        if (each->operation == IR_STORE || each->operation == IR_ATOMIC)
            note_write(repacker, candidate, each->operands.items[0]);
        candidate->writes_unknown |= each->operation == IR_ASSEMBLY;
        for (size_t j = 0; j < block_count(each); j++)
            search_kernel(repacker, candidate, each->blocks[j],
                          turns_inside(repacker->context, *candidate->place, each, turns));
    }
}

static void search_host(Repacker *repacker, const IrBlock *block) {
    for (size_t i = 0; i < block->instructions.count; i++) {
        const IrInstruction *each = block->instructions.items[i];
        if (each->operation != IR_LAUNCH) {
            for (size_t j = 0; j < block_count(each); j++) search_host(repacker, each->blocks[j]);
            continue;
        }
        if (each->is_fused) continue;
        Candidate candidate = {&block->instructions.items[i]};
        Sym turns = sym_small(each->threads);
        for (size_t axis = 0; axis < each->operands.count; axis++)
            turns = times(repacker->context, turns, each->operands.items[axis]->sym);
        search_kernel(repacker, &candidate, each->blocks[0], turns);
        if (candidate.gathers.count && !candidate.writes_unknown)
            APPEND(repacker->context, repacker->candidates, candidate);
    }
}

static bool prove_inside(void *user, IrInstruction *instruction) {
    Repacker *repacker = user;
    Gather *gather = map_get(&repacker->gathers, (uintptr_t)instruction);
    if (!gather) return true;
    Facts *facts = &repacker->walk.facts;
    const Fact *before = facts->latest;
    facts_assume(facts, instruction->operands.items[2]->sym, true);
    gather->is_inside = true;
    for (int32_t i = 0; gather->is_inside && i < gather->argument->pattern->rank; i++) {
        Sym coordinate = gather->coordinates[i];
        Sym last = sym_subtract(repacker->context, gather->argument->extents[i], sym_small(1));
        gather->is_inside = is_proved_at_most(facts, sym_small(0), coordinate) &&
                            is_proved_at_most(facts, coordinate, last);
    }
    facts_move_to(facts, before);
    return true;
}

/* ---- Whether to copy ---- */

static const Copy *copy_for(Context *context, Candidate *candidate, const Gather *gather) {
    const Argument *argument = gather->argument;
    for (size_t i = 0; i < candidate->copies.count; i++) {
        const Copy *copy = candidate->copies.items[i];
        if (copy->argument == argument && copy->mode == gather->mode) return copy;
    }
    Copy *copy = NEW(context, Copy);
    *copy =
        (Copy){argument, gather->mode, NEW_ARRAY(context, Sym, (size_t)argument->pattern->rank)};
    Sym pairs = sym_floor_divide(
        context, sym_add(context, argument->extents[copy->mode], sym_small(SIDE - 1)),
        sym_small(2 * (int64_t)SIDE));
    Sym squares = sym_add(context, sym_add(context, pairs, pairs), sym_small(1));
    copy->strides[copy->mode] = sym_small(1);
    copy->size = times(context, sym_small(SIDE), squares);
    for (int32_t i = argument->pattern->rank; i-- > 0;) {
        if (i == copy->mode) continue;
        copy->strides[i] = copy->size;
        copy->size = times(context, copy->size, argument->extents[i]);
    }
    APPEND(context, candidate->copies, copy);
    return copy;
}

static Sym pays(Context *context, const Candidate *candidate, Sym reads) {
    Sym elements = sym_small(0), bytes = sym_small(0), is_far = sym_small(1);
    for (size_t i = 0; i < candidate->copies.count; i++) {
        const Copy *copy = candidate->copies.items[i];
        const Argument *argument = copy->argument;
        Sym size = sym_small(1), each = sym_small(dtype_bytes(argument->pattern->dtype));
        for (int32_t j = 0; j < argument->pattern->rank; j++)
            size = times(context, size, argument->extents[j]);
        elements = sym_add(context, elements, size);
        bytes = sym_add(context, bytes, sym_multiply(context, copy->size, each));
        /* lower reads these strides with no gather. */
        Sym is_near =
            sym_within(context, argument->strides[copy->mode], sym_small(-1), sym_small(2));
        is_far = sym_and(context, is_far, sym_not(context, is_near));
    }
    Sym fits = sym_and(context, sym_less_equal(context, sym_small(LEAST_ELEMENTS), elements),
                       sym_less_equal(context, bytes, sym_small(MOST_BYTES)));
    Sym enough = sym_multiply(context, elements, sym_small(LEAST_READS));
    return sym_and(context, sym_and(context, is_far, fits), sym_less_equal(context, enough, reads));
}

typedef struct Stretch {
    Sym start, end;
} Stretch;

/* The addresses that an argument spans, if it has any elements. */
static Stretch stretch_of(Repacker *repacker, IrBlock *host, Span span, const Argument *argument) {
    Context *context = repacker->context;
    IrInstruction *bits =
        ir_instruction(repacker->program, IR_ADDRESS_BITS, span, &argument->pointer, 1);
    ir_append(repacker->program, host, bits);
    Sym address = ir_add_result(repacker->program, bits, (IrType){IR_EXACT, 1},
                                (SymVariable){"address", .range = range_of_bits(64, false)})
                      ->sym;
    Sym each = sym_small(dtype_bytes(argument->pattern->dtype)), zero = sym_small(0);
    Stretch stretch = {address, sym_add(context, address, each)};
    for (int32_t i = 0; i < argument->pattern->rank; i++) {
        Sym steps = sym_subtract(context, argument->extents[i], sym_small(1));
        Sym reach = sym_wrap(context, sym_multiply(context, steps, argument->strides[i]), 64, true);
        reach = sym_multiply(context, reach, each);
        stretch.start = sym_add(context, stretch.start, sym_minimum(context, reach, zero));
        stretch.end = sym_add(context, stretch.end, sym_maximum(context, reach, zero));
    }
    return stretch;
}

/* The launcher lets through what is in place, and any overlap that it cannot decide. */
static Sym writes_apart(Repacker *repacker, IrBlock *host, const Candidate *candidate) {
    Context *context = repacker->context;
    Span span = (*candidate->place)->span;
    Sym all = sym_small(1);
    for (size_t i = 0; i < candidate->written.count; i++) {
        Stretch written = stretch_of(repacker, host, span, candidate->written.items[i]);
        for (size_t j = 0; j < candidate->copies.count; j++) {
            Stretch read = stretch_of(repacker, host, span, candidate->copies.items[j]->argument);
            all = sym_and(context, all,
                          sym_or(context, sym_less_equal(context, read.end, written.start),
                                 sym_less_equal(context, written.end, read.start)));
        }
    }
    return all;
}

/* ---- Copying ---- */

static IrInstruction *append(Repacker *repacker, IrBlock *block, IrInstruction like,
                             IrValue *const *operands, size_t count) {
    IrInstruction *instruction = context_copy(repacker->context, &like, 1, sizeof like);
    for (size_t i = 0; i < count; i++)
        APPEND(repacker->context, instruction->operands, operands[i]);
    ir_append(repacker->program, block, instruction);
    return instruction;
}

static IrValue *offset_at(Repacker *repacker, const Argument *argument, const Sym *coordinates,
                          const Sym *strides, uint32_t lanes) {
    Context *context = repacker->context;
    Sym offset = sym_small(0);
    for (int32_t i = 0; i < argument->pattern->rank; i++)
        offset = sym_add(context, offset, sym_multiply(context, coordinates[i], strides[i]));
    return ir_expression(repacker->program, offset, lanes);
}

/* Of the square's lanes, down its rows or else along them. */
static Sym square_coordinate(Context *context, const IrValue *square, bool down) {
    int64_t steps[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) steps[i] = down ? i / SIDE : i % SIDE;
    return sym_add(context, sym_multiply(context, square->sym, sym_small(SIDE)),
                   sym_table(context, steps, SIDE * SIDE));
}

static void move_square(Repacker *repacker, IrBlock *kernel, Span span, const Copy *copy) {
    IrProgram *program = repacker->program;
    Context *context = repacker->context;
    const Argument *argument = copy->argument;
    int32_t rank = argument->pattern->rank, unit = argument->pattern->unit_mode;
    Sym *at = NEW_ARRAY(context, Sym, (size_t)rank), rest = kernel->parameters.items[2]->sym;
    for (int32_t i = rank; i-- > 0;) {
        if (i == copy->mode || i == unit) continue;
        at[i] = sym_modulo(context, rest, argument->extents[i]);
        rest = sym_floor_divide(context, rest, argument->extents[i]);
    }
    at[copy->mode] = square_coordinate(context, kernel->parameters.items[1], false);
    at[unit] = square_coordinate(context, kernel->parameters.items[0], true);
    Sym has_row = sym_less(context, at[unit], argument->extents[unit]);
    Sym has_column = sym_less(context, at[copy->mode], argument->extents[copy->mode]);

    Dtype dtype = argument->pattern->dtype;
    IrType type = {ir_scalar_of(dtype), SIDE * SIDE};
    bool is_float = dtype_is_float(dtype);
    IrValue *from[] = {argument->pointer,
                       offset_at(repacker, argument, at, argument->strides, type.lanes),
                       ir_expression(program, sym_and(context, has_row, has_column), type.lanes),
                       is_float ? ir_float_constant(program, type, 0)
                                : ir_expression(program, sym_small(0), type.lanes)};
    IrInstruction *load =
        append(repacker, kernel, (IrInstruction){IR_LOAD, span, .dtype = dtype}, from, 4);
    SymVariable facts = {.range = is_float ? (Range){0} : dtype_range(dtype)};
    IrValue *to[] = {copy->pointer, offset_at(repacker, argument, at, copy->strides, type.lanes),
                     ir_expression(program, has_row, type.lanes),
                     ir_add_result(program, load, type, facts)};
    append(repacker, kernel, (IrInstruction){IR_STORE, span, .dtype = dtype}, to, 4);
}

/* A block for each square, in the order that reads the argument along its rows. */
static void launch_copy(Repacker *repacker, IrBlock *host, Span span, Copy *copy) {
    IrProgram *program = repacker->program;
    Context *context = repacker->context;
    const Argument *argument = copy->argument;
    const Pattern *pattern = argument->pattern;
    IrValue *size = ir_expression(program, copy->size, 1);
    IrInstruction *allocation = append(
        repacker, host, (IrInstruction){IR_ALLOCATE, span, .dtype = pattern->dtype}, &size, 1);
    copy->pointer = ir_add_result(program, allocation, (IrType){IR_POINTER, 1}, (SymVariable){0});

    Sym blocks[] = {
        sym_ceil_divide(context, argument->extents[pattern->unit_mode], sym_small(SIDE)),
        sym_ceil_divide(context, argument->extents[copy->mode], sym_small(SIDE)), sym_small(1)};
    for (int32_t i = 0; i < pattern->rank; i++)
        if (i != copy->mode && i != pattern->unit_mode)
            blocks[2] = times(context, blocks[2], argument->extents[i]);
    IrValue *grid[COUNT_OF(blocks)];
    for (size_t i = 0; i < COUNT_OF(grid); i++) grid[i] = ir_expression(program, blocks[i], 1);
    IrInstruction like = {IR_LAUNCH,
                          span,
                          .blocks = {NEW(context, IrBlock)},
                          .name = string_format(context, "transpose %s", pattern->path),
                          .threads = 1,
                          .block = {1, 1, 1}};
    IrInstruction *launch = append(repacker, host, like, grid, COUNT_OF(grid));
    for (size_t i = 0; i < COUNT_OF(grid); i++)
        ir_add_parameter(
            program, launch, launch->blocks[0], (IrType){IR_EXACT, 1},
            (SymVariable){"square", .range = {0, sym_is(blocks[i], 1) ? 0 : MOST_BYTES}});
    move_square(repacker, launch->blocks[0], span, copy);
}

/* The original's loads point at the copies only while it is being copied itself. */
static IrInstruction *launch_on_copies(Repacker *repacker, const Candidate *candidate) {
    IrValue ***originals = NEW_ARRAY(repacker->context, IrValue **, candidate->gathers.count);
    for (size_t i = 0; i < candidate->gathers.count; i++) {
        const Gather *gather = candidate->gathers.items[i];
        IrValues *operands = &gather->load->operands;
        originals[i] = operands->items;
        if (!gather->copy) continue;
        operands->items = (IrValue **)context_copy(repacker->context, (void *)originals[i],
                                                   operands->count, sizeof(IrValue *));
        operands->items[0] = gather->copy->pointer;
        operands->items[1] = offset_at(repacker, gather->argument, gather->coordinates,
                                       gather->copy->strides, originals[i][1]->type.lanes);
    }
    IrInstruction *launch = copy_launch(repacker->program, *candidate->place);
    for (size_t i = 0; i < candidate->gathers.count; i++)
        candidate->gathers.items[i]->load->operands.items = originals[i];
    return launch;
}

static void repack(Repacker *repacker, Candidate *candidate) {
    Context *context = repacker->context;
    IrInstruction *launch = *candidate->place;
    Sym reads = sym_small(0);
    for (size_t i = 0; i < candidate->gathers.count; i++) {
        Gather *gather = candidate->gathers.items[i];
        if (!gather->is_inside || sym_is(gather->reads, 0)) continue;
        gather->copy = copy_for(context, candidate, gather);
        reads = sym_add(context, reads, gather->reads);
    }
    Sym wanted = pays(context, candidate, reads);
    if (sym_is(wanted, 0)) return;

    IrBlock *host = NEW(context, IrBlock), *copying = NEW(context, IrBlock);
    wanted = sym_and(context, wanted, writes_apart(repacker, host, candidate));
    for (size_t i = 0; i < candidate->copies.count; i++)
        launch_copy(repacker, copying, launch->span, candidate->copies.items[i]);
    ir_append(repacker->program, copying, launch_on_copies(repacker, candidate));
    IrValue *condition = ir_expression(repacker->program, wanted, 1);
    IrInstruction choice = {IR_IF, launch->span, .blocks = {copying, NEW(context, IrBlock)}};
    ir_append(repacker->program, choice.blocks[1], launch);
    append(repacker, host, choice, &condition, 1);
    *candidate->place = ir_instruction(repacker->program, IR_SCOPE, launch->span, NULL, 0);
    (*candidate->place)->blocks[0] = host;
}

void repack_arguments(IrProgram *program) {
    Context *context = program->context;
    Repacker repacker = {program, context,
                         .walk = {{context}, NULL, prove_inside, NULL, &repacker}};
    find_arguments(&repacker, &program->signature.arguments, program->body.parameters.items);
    search_host(&repacker, &program->body);
    if (repacker.candidates.count) walk_block(&repacker.walk, &program->body);
    for (size_t i = 0; i < repacker.candidates.count; i++)
        repack(&repacker, &repacker.candidates.items[i]);
}
