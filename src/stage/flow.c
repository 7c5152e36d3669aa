#include "stage/flow.h"

#include "stage/vector.h"

Mark flow_mark(const Stage *stage) {
    return (Mark){stage->clock, stage->written.count, stage->program->value_count};
}

Cells flow_changed(Stage *stage, Mark mark) {
    Cells cells = {0};
    Map seen = {0};
    stage_spend(stage, (stage->written.count - mark.written) / 16);
    for (size_t i = mark.written; i < stage->written.count; i++) {
        Cell *cell = stage->written.items[i];
        if (cell->born > mark.time || map_get(&seen, (uintptr_t)cell)) continue;
        map_set(stage->context, &seen, (uintptr_t)cell, cell);
        APPEND(stage->context, cells, cell);
    }
    return cells;
}

void flow_rewind(Stage *stage, Mark mark, Time time) {
    Cells cells = flow_changed(stage, mark);
    for (size_t i = 0; i < cells.count; i++) {
        const Version *version = cell_at(cells.items[i], time);
        if (version->value != cells.items[i]->newest->value)
            cell_put_back(stage, cells.items[i], version->value, version->span);
    }
}

bool flow_is_certain(const Stage *stage) {
    for (const Join *join = stage->state.joins; join; join = join->outer)
        if (join->edges.count) return false;
    return !stage->state.branches;
}

static Edge edge_here(Stage *stage, const Value *value) {
    return (Edge){stage->state.block, stage->clock, value, stage->state.span, {0}};
}

void edge_jump(Stage *stage, const Edge *edge, IrOperation operation, IrInstruction *target) {
    IrInstruction *jump = ir_instruction(stage->program, operation, edge->span,
                                         edge->operands.items, edge->operands.count);
    jump->target = target;
    ir_append(stage->program, edge->block, jump);
}

/* Sets each cell that a path changed, and gives the paths' value. */
static const Value *meet(Merger *merger, Edge *edges, size_t count, const char *what) {
    Stage *stage = merger->stage;
    Cells cells = flow_changed(stage, merger->mark);
    Sample *samples = NEW_ARRAY(stage->context, Sample, count);
    for (size_t i = 0; i < cells.count; i++) {
        for (size_t j = 0; j < count; j++)
            samples[j] = sample_of_cell(cells.items[i], edges[j].time, &edges[j]);
        const Value *merged = merge(merger, samples, count, cell_phrase(stage, cells.items[i]));
        cell_put_back(stage, cells.items[i], merged, samples[0].span);
    }
    for (size_t j = 0; j < count; j++)
        samples[j] = (Sample){edges[j].value, edges[j].time, edges[j].span, &edges[j]};
    const Value *value = merge(merger, samples, count, what);
    if (value && value->kind == VALUE_CONFLICT) fail_on_conflict(stage, value);
    return value;
}

void join_begin(Stage *stage, Join *join) {
    *join = (Join){.mark = flow_mark(stage),
                   .block = stage->state.block,
                   .position = stage->state.block->instructions.count,
                   .outer = stage->state.joins};
    stage->state.joins = join;
}

void join_leave(Stage *stage, Join *join, const Value *value) {
    APPEND(stage->context, join->edges, edge_here(stage, value));
    stage->reachable = false;
}

void joins_forget(Stage *stage, Time since) {
    for (Join *join = stage->state.joins; join; join = join->outer)
        while (join->edges.count && join->edges.items[join->edges.count - 1].time > since)
            join->edges.count--;
}

static void move_instructions(Stage *stage, IrBlock *from, size_t position, IrBlock *to) {
    for (size_t i = position; i < from->instructions.count; i++)
        ir_append(stage->program, to, from->instructions.items[i]);
    from->instructions.count = position;
}

/* Puts all that was emitted since the join began into a scope, for its edges to leave. */
static IrInstruction *enclose(Stage *stage, Join *join) {
    IrBlock *body = NEW(stage->context, IrBlock);
    move_instructions(stage, join->block, join->position, body);
    for (Join *each = join; each; each = each->outer) {
        Edge *last = each->edges.count ? &each->edges.items[each->edges.count - 1] : NULL;
        if (last && last->block == join->block) last->block = body;
    }
    IrInstruction *scope = stage_emit(stage, IR_SCOPE, NULL, 0);
    scope->blocks[0] = body;
    return scope;
}

const IrInstruction *raise_in(const IrBlock *block, size_t position) {
    for (size_t i = position; i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        if (instruction->operation == IR_CHECK && !instruction->on_behalf_of &&
            sym_is(instruction->operands.items[0]->sym, 0))
            return instruction;
    }
    return NULL;
}

/* A path that has raised brings no values. Its block must still end, and an endless loop does that
 * with no operands. */
static void end_path(Stage *stage) {
    IrInstruction *loop = stage_emit(stage, IR_LOOP, (IrValue *[]){NULL}, 1);
    loop->blocks[0] = NEW(stage->context, IrBlock);
    ir_add_parameter(stage->program, loop, loop->blocks[0], (IrType){IR_EXACT, 1},
                     (SymVariable){.name = "turn", .range = {0, INT64_MAX - 1}});
    edge_jump(stage, &(Edge){.block = loop->blocks[0], .span = stage->state.span}, IR_REPEAT, loop);
    stage->reachable = false;
}

const Value *join_end(Stage *stage, Join *join, const Value *value, const char *what) {
    stage->state.joins = join->outer;
    if (!join->edges.count) return value;
    if (stage->reachable && raise_in(join->block, join->position)) end_path(stage);
    if (stage->reachable) join_leave(stage, join, value);
    stage->reachable = true;
    if (join->edges.count == 1 && join->edges.items[0].block == join->block)
        return join->edges.items[0].value;
    Merger merger = {.stage = stage, .owner = enclose(stage, join), .mark = join->mark};
    value = meet(&merger, join->edges.items, join->edges.count, what);
    for (size_t i = 0; i < join->edges.count; i++)
        edge_jump(stage, &join->edges.items[i], IR_EXIT, merger.owner);
    return value;
}

typedef struct Attempt {
    State state;
    jmp_buf *catcher; /* the context's, which a jump may not pass */
    jmp_buf jump;
} Attempt;

void flow_abandon(Stage *stage) {
    Attempt *attempt = stage->state.attempt;
    if (attempt && attempt->state.block == stage->state.block &&
        attempt->state.joins == stage->state.joins && attempt->catcher == stage->context->catcher)
        longjmp(attempt->jump, 1);
}

bool flow_attempt(Stage *stage, void (*body)(Stage *stage, void *data), void *data) {
    Attempt attempt;
    attempt.state = stage->state;
    attempt.catcher = stage->context->catcher;
    if (setjmp(attempt.jump)) {
        stage->state = attempt.state;
        return false;
    }
    stage->state.attempt = &attempt;
    body(stage, data);
    stage->state.attempt = attempt.state.attempt;
    return true;
}

typedef struct ArmCall {
    Arm *arm;
    bool taken;
    void *data;
    const Value *value;
} ArmCall;

static void call_arm(Stage *stage, void *data) {
    ArmCall *call = data;
    call->value = call->arm(stage, call->taken, call->data);
}

static Edge run_arm(Stage *stage, IrBlock *block, bool taken, Arm *arm, void *data) {
    State state = stage->state;
    stage->state.block = block;
    stage->state.branches++;
    stage->reachable = true;
    ArmCall call = {arm, taken, data, value_none()};
    bool is_abandoned = !flow_attempt(stage, call_arm, &call) || stage->state.is_abandoned;
    Edge edge = edge_here(stage, call.value);
    stage->state = state;
    /* The only arm that could have gone on takes what follows with it. */
    if (is_abandoned && block == state.block) flow_abandon(stage);
    return edge;
}

/* Whether an arm that has just been staged leaves, or raises. */
static bool never_ends(const Stage *stage, const IrBlock *arm) {
    return !stage->reachable || raise_in(arm, 0);
}

/* Where one arm never reaches its end, the other goes after the if, so that what it defines needs
 * no merging, and stays what it is for the prover. */
const Value *flow_branch(Stage *stage, Sym condition, Arm *arm, void *data) {
    if (sym_is_constant(condition)) return arm(stage, sym_is(condition, 1), data);
    IrValue *operand = ir_expression(stage->program, condition, 1);
    IrInstruction *branch = stage_emit(stage, IR_IF, &operand, 1);
    branch->blocks[0] = NEW(stage->context, IrBlock);
    branch->blocks[1] = NEW(stage->context, IrBlock);
    Mark mark = flow_mark(stage);

    Edge edges[2] = {run_arm(stage, branch->blocks[0], true, arm, data)};
    bool first_ends = never_ends(stage, branch->blocks[0]);
    flow_rewind(stage, mark, mark.time);
    edges[1] =
        run_arm(stage, first_ends ? stage->state.block : branch->blocks[1], false, arm, data);
    if (first_ends) return edges[1].value;
    if (never_ends(stage, branch->blocks[1])) {
        stage->reachable = true;
        flow_rewind(stage, mark, edges[0].time);
        move_instructions(stage, branch->blocks[0], 0, stage->state.block);
        return edges[0].value;
    }
    Merger merger = {.stage = stage, .owner = branch, .mark = mark, .condition = condition};
    const Value *value = meet(&merger, edges, 2, "this expression");
    for (size_t i = 0; i < 2 && branch->results.count; i++)
        edge_jump(stage, &edges[i], IR_EXIT, branch);
    return value;
}

static const Value *choose_arm(Stage *stage, bool taken, void *data) {
    (void)stage;
    return ((const Value **)data)[!taken];
}

const Value *stage_choose(Stage *stage, Sym condition, const Value *a, const Value *b) {
    bool are_alike = a->kind == VALUE_NUMBER && b->kind == VALUE_NUMBER &&
                     a->number.dtype == b->number.dtype &&
                     shape_equal(a->number.shape, b->number.shape);
    if (!are_alike)
        return flow_branch(stage, condition, choose_arm, (void *)(const Value *[]){a, b});
    Number truth = number_of_condition(condition, (Shape){0});
    return value_number(stage, number_where(stage, truth, a->number, b->number));
}
