/* Makes a kernel a function of its own, which on a CPU loops over its share of the grid. */
#include "lower/lowering.h"

enum { AXES = 3 };

static const IrType WORD = {IR_I64, 1};

/* ---- Captures ---- */

IrValue *kernel_add_slot(Lowering *lowering, IrValue *host_value) {
    Kernel *kernel = lowering->kernel;
    APPEND(lowering->context, kernel->launch->operands, host_value);
    IrValue *slot = build_parameter(lowering->builder, kernel->launch, kernel->launch->blocks[0],
                                    host_value->type);
    map_set(lowering->context, &kernel->slots, (uintptr_t)host_value, slot);
    return slot;
}

static IrValue *slot_of(Lowering *lowering, IrValue *host_value) {
    IrValue *slot = map_get(&lowering->kernel->slots, (uintptr_t)host_value);
    return slot ? slot : kernel_add_slot(lowering, host_value);
}

/* A value as one slot holds it; an i128 has two parts. */
static IrValue *part_of(Lowering *lowering, IrValue *value, int part) {
    Builder *builder = lowering->builder;
    Place *inside = builder->place;
    builder->place = lowering->kernel->host;
    if (part) value = build_with_constant(builder, IR_SHIFT_RIGHT, value, 64);
    value = ir_is_float(value->type.scalar) ? build_convert(builder, value, IR_F64)
                                            : build_resize(builder, value, 64, false);
    builder->place = inside;
    return slot_of(lowering, value);
}

static IrValue *join_parts(Lowering *lowering, IrValue *value) {
    Builder *builder = lowering->builder;
    IrValue *low = part_of(lowering, value, 0);
    if (ir_is_float(value->type.scalar)) return build_convert(builder, low, value->type.scalar);
    if (value->type.scalar == IR_I1) return build_not_zero(builder, low);
    if (value->type.scalar != IR_I128) return low;
    IrValue *high = build_resize(builder, part_of(lowering, value, 1), 128, false);
    high = build_with_constant(builder, IR_SHIFT_LEFT, high, 64);
    return build_binary(builder, IR_OR, high, build_resize(builder, low, 128, false));
}

/* Made in the prologue, so that it is visible everywhere. */
IrValue *kernel_copy_of(Lowering *lowering, IrValue *value) {
    Builder *builder = lowering->builder;
    if (value->kind == IR_CONSTANT) return value;
    Place *inside = builder->place;
    while (builder->place->kind != PLACE_FUNCTION) builder->place = builder->place->outer;
    IrValue *copy = join_parts(lowering, value);
    builder->place = inside;
    return copy;
}

/* ---- The size of pieces ---- */

static int widest_element(Lowering *lowering, const IrBlock *block);

static int widest_of(Lowering *lowering, IrValues values) {
    int widest = 0;
    for (size_t i = 0; i < values.count; i++) {
        const IrValue *value = values.items[i];
        if (!value || value->type.lanes == 1) continue;
        int bits = value->type.scalar == IR_EXACT
                       ? width_of(sym_range(lowering->context, value->sym), 8).bits
                       : scalar_bits(value->type.scalar);
        if (bits > widest) widest = bits;
    }
    return widest;
}

static int widest_in(Lowering *lowering, const IrInstruction *instruction) {
    bool stores =
        instruction->operation == IR_STORE && instruction->operands.items[1]->type.lanes > 1;
    int candidates[] = {stores ? DTYPES[instruction->dtype].bits : 0,
                        widest_of(lowering, instruction->results),
                        widest_element(lowering, instruction->blocks[0]),
                        widest_element(lowering, instruction->blocks[1])};
    int widest = 0;
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (candidates[i] > widest) widest = candidates[i];
    return widest;
}

static int widest_element(Lowering *lowering, const IrBlock *block) {
    int widest = block ? widest_of(lowering, block->parameters) : 0;
    for (size_t i = 0; block && widest < 32 && i < block->instructions.count; i++) {
        int bits = widest_in(lowering, block->instructions.items[i]);
        if (bits > widest) widest = bits;
    }
    return widest;
}

/* One count for the whole kernel, so that lanes line up across conversions. */
static uint32_t choose_piece_lanes(Lowering *lowering, const IrBlock *body) {
    int widest = widest_element(lowering, body);
    return (uint32_t)(lowering->target->vector_bits / (widest == 8 || widest == 16 ? widest : 32));
}

/* ---- The loop over blocks ---- */

typedef struct Grid {
    IrValue *extents[AXES]; /* in the order that they are walked */
    int rank;               /* the axes after these have extent 1 */
    IrValue *is_y_first;
} Grid;

/* From the axes of the launch to the order of the walk, or back. */
static void reorder(Builder *builder, const Grid *grid, IrValue *const *from, IrValue **to) {
    for (int axis = 0; axis < AXES; axis++)
        to[axis] =
            build_select(builder, grid->is_y_first, from[axis < 2 ? 1 - axis : axis], from[axis]);
}

/* The only divisions of a call. No extent is 0, since there is a block to run. */
static void add_first_coordinates(Builder *builder, const Grid *grid, IrValue *number,
                                  IrInstruction *loop) {
    for (int axis = 0; axis + 1 < grid->rank; axis++) {
        IrValue *rest = build_binary(builder, IR_QUOTIENT, number, grid->extents[axis]);
        IrValue *whole = build_binary(builder, IR_INTEGER_MULTIPLY, rest, grid->extents[axis]);
        APPEND(builder->context, loop->operands,
               build_binary(builder, IR_INTEGER_SUBTRACT, number, whole));
        number = rest;
    }
    APPEND(builder->context, loop->operands, number);
}

static IrValues next_coordinates(Builder *builder, const Grid *grid, IrValue *const *coordinates) {
    IrValues next = {0};
    IrValue *carry = build_integer(builder, IR_I1, 1), *zero = build_integer(builder, IR_I64, 0);
    for (int axis = 0; axis < grid->rank; axis++) {
        IrValue *step = build_resize(builder, carry, 64, false);
        IrValue *coordinate = build_binary(builder, IR_INTEGER_ADD, coordinates[axis], step);
        if (axis + 1 < grid->rank) {
            carry = build_compare(builder, IR_INTEGER_EQUAL, coordinate, grid->extents[axis]);
            coordinate = build_select(builder, carry, zero, coordinate);
        }
        APPEND(builder->context, next, coordinate);
    }
    return next;
}

/* As a fault reports it, with x first. */
static IrValue *number_of_block(Builder *builder, const Grid *grid, IrValue *const *indices) {
    IrValue *number = indices[AXES - 1], *extents[AXES];
    reorder(builder, grid, grid->extents, extents);
    for (int axis = AXES - 1; axis-- > 0;) {
        number = build_binary(builder, IR_INTEGER_MULTIPLY, number, extents[axis]);
        number = build_binary(builder, IR_INTEGER_ADD, number, indices[axis]);
    }
    return number;
}

static void lower_blocks(Lowering *lowering, const IrBlock *body, const Grid *grid, IrValue *first,
                         IrValue *end) {
    Builder *builder = lowering->builder;
    IrValue *count = build_binary(builder, IR_INTEGER_SUBTRACT, end, first);
    IrInstruction *loop = build_instruction(builder, IR_LOOP, &count, 1);
    add_first_coordinates(builder, grid, first, loop);
    place_open_arm(builder, loop, 0, PLACE_LOOP);
    IrValue *index = build_parameter(builder, loop, loop->blocks[0], WORD), *coordinates[AXES];
    for (int axis = 0; axis < AXES; axis++)
        coordinates[axis] = axis < grid->rank
                                ? build_parameter(builder, loop, loop->blocks[0], WORD)
                                : build_integer(builder, IR_I64, 0);
    IrValue *indices[AXES];
    reorder(builder, grid, coordinates, indices);
    for (int axis = 0; axis < AXES; axis++)
        bind_lanes(new_binding(lowering, body->parameters.items[axis], false), lowering->first_lane,
                   indices[axis]);
    lowering->kernel->block_number = grid->rank == 1 || !is_integer_constant(grid->is_y_first, 0)
                                         ? number_of_block(builder, grid, indices)
                                         : build_binary(builder, IR_INTEGER_ADD, first, index);
    lower_instructions(lowering, body);
    if (!ir_block_ends(loop->blocks[0]))
        build_jump(builder, IR_REPEAT, loop, next_coordinates(builder, grid, coordinates));
    place_close(builder);
    build_append(builder, loop);
    for (int axis = 0; axis < grid->rank; axis++) build_result(builder, loop, WORD);
}

static void lower_kernel(Lowering *lowering, const IrInstruction *launch, IrValue *const *extents) {
    Builder *builder = lowering->builder;
    IrInstruction *low = lowering->kernel->launch;
    place_open_arm(builder, low, 0, PLACE_FUNCTION);
    IrValue *first = build_parameter(builder, low, low->blocks[0], WORD);
    IrValue *end = build_parameter(builder, low, low->blocks[0], WORD);
    Grid grid = {.rank = launch->hint_if.word ? 2 : 1};
    IrValue *slots[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        slots[axis] = kernel_add_slot(lowering, extents[axis]);
        if (!is_integer_constant(extents[axis], 1) && axis >= grid.rank) grid.rank = axis + 1;
    }
    grid.is_y_first = lower_condition(
        lowering, launch->hint_if.word ? launch->hint_if : sym_small(0), lowering->first_lane);
    reorder(builder, &grid, slots, grid.extents);
    lower_blocks(lowering, launch->blocks[0], &grid, first, end);
    if (lowering->kernel->streams) build_effect(builder, IR_FENCE, NULL, 0);
    place_close(builder);
}

static void lower_device_kernel(Lowering *lowering, const IrInstruction *launch,
                                IrValue *const *extents) {
    Builder *builder = lowering->builder;
    IrInstruction *low = lowering->kernel->launch;
    place_open_arm(builder, low, 0, PLACE_FUNCTION);
    for (int axis = 0; axis < AXES; axis++)
        bind_lanes(new_binding(lowering, launch->blocks[0]->parameters.items[axis], false),
                   lowering->first_lane, build_parameter(builder, low, low->blocks[0], WORD));
    for (int axis = 0; axis < AXES; axis++) kernel_add_slot(lowering, extents[axis]);
    lower_instructions(lowering, launch->blocks[0]);
    place_close(builder);
    finish_device_kernel(lowering, launch);
}

/* ---- Launches ---- */

static const char *symbol_of(Context *context, const char *name, size_t index) {
    Text symbol = {.context = context};
    text_append(&symbol, "muntin_");
    for (const char *c = name; *c; c++) {
        bool plain =
            (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || (*c >= '0' && *c <= '9');
        text_append_bytes(&symbol, plain ? c : "_", 1);
    }
    text_format(&symbol, "_%zu", index);
    return text_string(&symbol);
}

static void add_kernel(Lowering *lowering, const IrInstruction *launch, const Kernel *kernel) {
    LowProgram *program = lowering->program;
    kernel->launch->name = launch->name;
    kernel->launch->variant = launch->variant;
    kernel->launch->span = launch->span;
    kernel->launch->threads = launch->threads;
    for (int axis = 0; axis < AXES; axis++) kernel->launch->block[axis] = launch->block[axis];
    kernel->launch->index = (uint32_t)program->kernels.count;
    APPEND(lowering->context, program->kernels,
           (LowKernel){launch->name,
                       symbol_of(lowering->context, launch->name, program->kernels.count),
                       span_locate(lowering->context, launch->span), kernel->launch->blocks[0],
                       kernel->scratch_bytes, launch->threads, kernel->scratch_alignment,
                       kernel->has_counters, .has_wgmma = kernel->has_wgmma,
                       .moves_registers = kernel->moves_registers,
                       .cluster = {launch->cluster[0], launch->cluster[1], launch->cluster[2]},
                       .map_count = (uint32_t)kernel->maps.count, .maps = kernel->maps.items});
}

void lower_launch(Lowering *lowering, const IrInstruction *launch) {
    Builder *builder = lowering->builder;
    bool is_gpu = target_is_gpu(lowering->target);
    uint32_t piece_lanes = is_gpu ? 1 : choose_piece_lanes(lowering, launch->blocks[0]);
    lowering->piece_lanes = piece_lanes;
    Sym guess = is_gpu ? sym_small(1) : launch_work(lowering, launch);
    lowering->piece_lanes = 1;
    IrValue *work = lower_word(lowering, guess), *extents[AXES];
    for (int axis = 0; axis < AXES; axis++)
        extents[axis] = lower_word(lowering, launch->operands.items[axis]->sym);

    Kernel kernel = {build_instruction(builder, IR_LAUNCH, &work, 1), builder->place,
                     .packs_bytes = packs_bytes(launch->blocks[0]), .outside = lowering,
                     .high = launch};
    Lowering inside = *lowering;
    inside.kernel = &kernel;
    inside.piece_lanes = piece_lanes;
    inside.versions_left = is_gpu ? 0 : NESTED_VERSION_LIMIT;
    /* A kernel jumps and assumes only within itself, and shares no selection with the host. */
    inside.jumps = inside.assumptions = inside.selections = (Map){0};
    inside.first_lane = select_piece(&inside, 1, 0);
    size_t before = builder->instruction_count;
    (is_gpu ? lower_device_kernel : lower_kernel)(&inside, launch, extents);

    add_kernel(lowering, launch, &kernel);
    if (!is_gpu) {
        APPEND(lowering->context, builder->kernel_counts, builder->instruction_count - before);
        builder->instruction_count = before;
    }
    build_append(builder, kernel.launch);
}
