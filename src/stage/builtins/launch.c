/* Launching a kernel, and where in the launch its code is. */
#include "stage/builtins/builtins.h"
#include "stage/flow.h"
#include "stage/obligation.h"
#include "stage/scope.h"
#include "target/hopper.h"

enum { AXES = 3 };
enum { BLOCK_INDEX, GRID_SIZE, THREAD_INDEX, BLOCK_SIZE };

static Items launch_extents(Stage *stage, const Value *const *value, const char *what) {
    Items items = value_is_sequence(*value) ? value_items(stage, *value) : (Items){value, 1};
    if (items.count < 1 || items.count > AXES)
        fail_expected(stage, *value, what, "an integer, or a tuple of one to three");
    return items;
}

static void read_grid(Stage *stage, const Value *value, Sym *grid) {
    Context *context = stage->context;
    Items items = launch_extents(stage, &value, "the grid");
    Sym total = sym_small(1), most = sym_constant(context, INT64_MAX);
    for (int axis = 0; axis < AXES; axis++) {
        Sym extent = (size_t)axis < items.count ? expect_integer(stage, items.at[axis], "the grid")
                                                : sym_small(1);
        require(stage, sym_within(context, extent, sym_small(0), most),
                "axis %d of the grid has %v blocks\tgive each axis from 0 to 2**63 - 1 blocks",
                axis, extent);
        grid[axis] = extent;
        total = sym_multiply(context, sym_wrap(context, total, 63, false),
                             sym_wrap(context, extent, 63, false));
        require(stage, sym_within(context, total, sym_small(0), most),
                "the grid has more than 2**63 - 1 blocks\tgive each block more of the work");
    }
}

static void read_block(Stage *stage, const Value *value, Launch *launch) {
    Items items = value_is_absent(value) ? (Items){0} : launch_extents(stage, &value, "the block");
    launch->threads = 1;
    for (size_t axis = 0; axis < AXES; axis++) {
        Wide extent =
            axis < items.count ? expect_constant_integer(stage, items.at[axis], "the block") : 1;
        if (extent < 1 || extent > TARGET_THREAD_LIMIT / launch->threads) {
            stage_fail(stage, "use more blocks, or give each thread more elements",
                       "a block has from 1 to %d threads in all", TARGET_THREAD_LIMIT);
        }
        launch->block[axis] = (int32_t)extent;
        launch->threads *= launch->block[axis];
    }
}

static void read_cluster(Stage *stage, const Value *value, Launch *launch) {
    Context *context = stage->context;
    const Target *target = stage->target;
    Items items =
        value_is_absent(value) ? (Items){0} : launch_extents(stage, &value, "the cluster");
    int32_t blocks = 1;
    for (size_t axis = 0; axis < AXES; axis++) {
        Wide extent =
            axis < items.count ? expect_constant_integer(stage, items.at[axis], "the cluster") : 1;
        if (extent != 1 && (target->architecture != ARCHITECTURE_NVIDIA || target->generation < 90))
            stage_fail(stage, "leave cluster= out", "the target %s has no clusters of blocks",
                       target->name);
        if (extent < 1 || extent > CLUSTER_BLOCK_LIMIT / blocks)
            stage_fail(stage, "use smaller clusters", "a cluster has from 1 to %d blocks in all",
                       CLUSTER_BLOCK_LIMIT);
        blocks *= launch->cluster[axis] = (int32_t)extent;
        require(stage,
                sym_not(context,
                        sym_modulo(context, launch->grid[axis], sym_constant(context, extent))),
                "axis %d of the grid has %v blocks, which clusters of %d do not divide"
                "\tround the grid up to whole clusters",
                (int)axis, launch->grid[axis], (int)extent);
    }
}

static Sym thread_number(Stage *stage, int32_t threads) {
    if (threads == 1) return sym_small(0);
    SymVariable facts = {.name = "thread", .range = {0, threads - 1}};
    return ir_add_result(stage->program, stage_emit(stage, IR_THREAD, NULL, 0),
                         (IrType){IR_EXACT, 1}, facts)
        ->sym;
}

static void settle_arguments(Stage *stage, Call *call) {
    const Value **settled = NEW_ARRAY(stage->context, const Value *, call->count);
    for (size_t i = 0; i < call->count; i++) {
        const Value *value = call->positional[i];
        bool waits = value->kind == VALUE_NUMBER && value->number.pending;
        settled[i] = waits ? value_number(stage, number_settled(stage, value->number)) : value;
    }
    call->positional = settled;
}

/* The instruction is appended last, so that the body can put checks before it. */
static void stage_kernel(Stage *stage, Activation *activation, Launch *launch) {
    IrProgram *program = stage->program;
    IrValue *grid[AXES];
    for (int axis = 0; axis < AXES; axis++)
        grid[axis] = ir_expression(program, launch->grid[axis], 1);
    IrInstruction *instruction = ir_instruction(program, IR_LAUNCH, stage->state.span, grid, AXES);
    instruction->name = activation->frame.definition->name;
    instruction->is_fused = stage->state.fusion != NULL;
    instruction->blocks[0] = NEW(stage->context, IrBlock);
    launch->host = stage->state;
    launch->last_host_id = program->value_count;
    for (int axis = 0; axis < AXES; axis++) {
        Wide most = sym_range(stage->context, launch->grid[axis]).high;
        most = most > INT64_MAX ? INT64_MAX : most < 1 ? 1 : most;
        SymVariable facts = {.name = string_format(stage->context, "block_idx.%c", 'x' + axis),
                             .range = {0, most - 1}};
        launch->block_index[axis] = ir_add_parameter(program, instruction, instruction->blocks[0],
                                                     (IrType){IR_EXACT, 1}, facts)
                                        ->sym;
    }
    stage->state.launch = launch;
    stage->state.block = instruction->blocks[0];
    stage->state.joins = NULL;
    stage->state.branches = 0;
    instruction->threads = (uint32_t)launch->threads;
    for (int axis = 0; axis < AXES; axis++) instruction->block[axis] = launch->block[axis];
    bool has_clusters = launch->cluster[0] * launch->cluster[1] * launch->cluster[2] > 1;
    for (int axis = 0; has_clusters && axis < AXES; axis++)
        instruction->cluster[axis] = (uint8_t)launch->cluster[axis];
    launch->thread = thread_number(stage, launch->threads);
    const Value *result = run_activation(stage, activation);
    stage->state = launch->host;
    if (result->kind != VALUE_NONE) {
        stage_fail(stage, "store it in a tensor that the host function returns",
                   "the kernel '%s' returns %s, but a kernel returns nothing", instruction->name,
                   value_describe(stage, result));
    }
    ir_append(program, stage->state.block, instruction);
    stage->has_launched = true;
}

static const Value *builtin_launch(Stage *stage, Arguments arguments) {
    const Definition *kernel = arguments.at[0]->partial.callee->definition;
    stage_leave_trial(stage);
    if (stage->state.launch || stage->state.module) {
        stage_fail(
            stage,
            "launch it from an @mt.jit function; to share code, use a function with no decorator",
            "the kernel '%s' is launched outside a host function", kernel->name);
    }
    Launch launch = {0};
    read_grid(stage, arguments.at[1], launch.grid);
    read_block(stage, arguments.at[2], &launch);
    read_cluster(stage, arguments.at[3], &launch);
    Call call = arguments.at[0]->partial.call;
    settle_arguments(stage, &call);
    Mark mark = flow_mark(stage);
    stage_kernel(stage, activate(stage, kernel, call, false), &launch);
    Cells changed = flow_changed(stage, mark);
    if (!changed.count) return value_none();
    stage_fail(stage, "change a copy inside the kernel, and store results in a tensor",
               "the kernel '%s' changes %s, which belongs to the host", kernel->name,
               cell_phrase(stage, changed.items[0]));
}

const Builtin LAUNCH_ATTRIBUTES[] = {
    {"launch", "kernel, grid, block?, cluster?", builtin_launch, 0}, {0}};

Launch *expect_launch(Stage *stage) {
    if (stage->state.launch) return stage->state.launch;
    stage_fail(stage, "use it in an @mt.kernel, or in a helper that one calls",
               "only a kernel has blocks and threads");
}

static const Value *axis_value(Stage *stage, Arguments arguments) {
    const Launch *launch = expect_launch(stage);
    int kind = arguments.variant / AXES, axis = arguments.variant % AXES;
    if (kind == BLOCK_INDEX) return value_sym(stage, launch->block_index[axis]);
    if (kind == GRID_SIZE) return value_sym(stage, launch->grid[axis]);
    if (kind == BLOCK_SIZE) return value_integer(stage, launch->block[axis]);
    Sym rest = launch->thread;
    for (int i = 0; i < axis; i++)
        rest = sym_floor_divide(stage->context, rest, sym_small(launch->block[i]));
    return value_sym(stage, sym_modulo(stage->context, rest, sym_small(launch->block[axis])));
}

#define AXES_NAMESPACE(name, kind)                                                                 \
    [kind] = {name, (const Builtin *const[]){                                                      \
                        (const Builtin[]){{"x", NULL, axis_value, (kind) * AXES},                  \
                                          {"y", NULL, axis_value, (kind) * AXES + 1},              \
                                          {"z", NULL, axis_value, (kind) * AXES + 2},              \
                                          {0}},                                                    \
                        NULL}}

static const Namespace AXES_NAMESPACES[] = {
    AXES_NAMESPACE("mt.block_idx", BLOCK_INDEX),
    AXES_NAMESPACE("mt.grid_dim", GRID_SIZE),
    AXES_NAMESPACE("mt.thread_idx", THREAD_INDEX),
    AXES_NAMESPACE("mt.block_dim", BLOCK_SIZE),
};

bool is_axes(const Value *namespace) {
    return namespace->namespace->tables[0]->run == axis_value;
}

Items axes_items(Stage *stage, const Value *namespace) {
    const Value **items = NEW_ARRAY(stage->context, const Value *, AXES);
    for (int axis = 0; axis < AXES; axis++)
        items[axis] =
            axis_value(stage, (Arguments){NULL, namespace->namespace->tables[0][axis].variant});
    return (Items){items, AXES};
}

static const Value *builtin_axes(Stage *stage, Arguments arguments) {
    return value_namespace(stage, &AXES_NAMESPACES[arguments.variant]);
}

const Builtin LAUNCH_BUILTINS[] = {
    {"block_idx", NULL, builtin_axes, BLOCK_INDEX},
    {"grid_dim", NULL, builtin_axes, GRID_SIZE},
    {"thread_idx", NULL, builtin_axes, THREAD_INDEX},
    {"block_dim", NULL, builtin_axes, BLOCK_SIZE},
    {0},
};
