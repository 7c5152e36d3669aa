#include "prove/forecast.h"

#include "prove/flow.h"
#include "runtime/arguments.h"

enum { INSTRUCTION_LIMIT = 1 << 16, TENSOR_SPACING_BITS = 48 };

static const IrInstruction LOST = {IR_CHECK};

struct Forecast {
    Context *context;
    Occasion occasion;
    LaunchVisitor *visit;
    void *user;
    Sym *values; /* by id: a constant, or SYM_NONE if it is not known */
    int instructions_left;
    const IrInstruction *leaving; /* the jump or return that is under way, or LOST */
};

static Sym known_leaf(void *user, Sym leaf) {
    const Forecast *forecast = user;
    const IrValue *value = sym_kind(leaf) == SYM_VARIABLE ? sym_variable_of(leaf)->owner : NULL;
    return value && forecast->values[value->id].word ? forecast->values[value->id] : leaf;
}

Sym forecast_value(Forecast *forecast, Sym sym) {
    return sym_substitute(forecast->context, sym, known_leaf, forecast);
}

static Sym constant_of(Forecast *forecast, const IrValue *operand) {
    if (!is_exact(operand)) return SYM_NONE;
    Sym value = forecast_value(forecast, operand->sym);
    return sym_is_constant(value) ? value : SYM_NONE;
}

/* All are read before any is set, since a loop's values may trade places. */
static void pass(Forecast *forecast, IrValue *const *from, IrValue *const *to, size_t count) {
    Sym *values = NEW_ARRAY(forecast->context, Sym, count);
    for (size_t i = 0; i < count; i++) values[i] = constant_of(forecast, from[i]);
    for (size_t i = 0; i < count; i++) forecast->values[to[i]->id] = values[i];
}

/* ---- Arguments ---- */

static void bind_next(Forecast *forecast, IrValue *const **parameter, Wide value) {
    forecast->values[(*(*parameter)++)->id] = sym_constant(forecast->context, value);
}

static bool bind_tensor(Forecast *forecast, IrValue *const **parameter, const DLTensor *view) {
    TensorFacts facts;
    if (tensor_inspect(view, true, &facts)) return false;
    for (int32_t i = 0; i < view->ndim; i++)
        if (view->shape[i] == MUNTIN_UNKNOWN || facts.strides[i] == MUNTIN_UNKNOWN) return false;
    ++*parameter; /* the pointer */
    for (int32_t i = 0; i < view->ndim; i++) bind_next(forecast, parameter, view->shape[i]);
    for (int32_t i = 0; i < view->ndim; i++) bind_next(forecast, parameter, facts.strides[i]);
    return true;
}

/* In the order of runtime/signature.h. False at a stand-in whose sizes are not all known. */
static bool bind(Forecast *forecast, IrValue *const **parameter, const Pattern *pattern,
                 const muntin_value *value) {
    switch (value->kind) {
    case MUNTIN_TENSOR: return bind_tensor(forecast, parameter, value->tensor.view);
    case MUNTIN_INTEGER: bind_next(forecast, parameter, value->integer); return true;
    case MUNTIN_UNSIGNED: bind_next(forecast, parameter, value->unsigned_integer); return true;
    case MUNTIN_BOOLEAN: bind_next(forecast, parameter, value->boolean); return true;
    case MUNTIN_FLOAT: ++*parameter; return true;
    default: break;
    }
    for (size_t i = 0; i < pattern->count; i++)
        if (!bind(forecast, parameter, &pattern->items[i], &value->group.items[i])) return false;
    return true;
}

/* ---- Control ---- */

static void follow_block(Forecast *forecast, const IrBlock *block);

static bool arrives_at(Forecast *forecast, const IrInstruction *target, IrValue *const *values) {
    const IrInstruction *jump = forecast->leaving;
    if (!jump || !is_jump(jump) || jump->target != target) return false;
    pass(forecast, jump->operands.items, values, jump->operands.count);
    forecast->leaving = NULL;
    return true;
}

static void follow_branch(Forecast *forecast, const IrInstruction *owner, size_t taken) {
    follow_block(forecast, owner->blocks[taken]);
    arrives_at(forecast, owner, owner->results.items);
}

static void follow_loop(Forecast *forecast, const IrInstruction *loop) {
    IrValue *const *carried = loop->blocks[0]->parameters.items + 1;
    Sym count = constant_of(forecast, loop->operands.items[0]);
    if (loop->operands.items[0] && !count.word) {
        forecast->leaving = &LOST;
        return;
    }
    pass(forecast, loop->operands.items + 1, carried, loop->operands.count - 1);
    for (int64_t turn = 0; !sym_is(count, turn); turn++) {
        forecast->values[loop_index(loop)->id] = sym_small(turn);
        follow_block(forecast, loop->blocks[0]);
        if (!arrives_at(forecast, loop, carried)) return;
    }
    pass(forecast, carried, loop->results.items, loop->results.count);
}

static void follow(Forecast *forecast, const IrInstruction *instruction) {
    IrValues operands = instruction->operands, results = instruction->results;
    switch (instruction->operation) {
    case IR_IF: {
        Sym condition = constant_of(forecast, operands.items[0]);
        if (condition.word)
            follow_branch(forecast, instruction, sym_is(condition, 0));
        else
            forecast->leaving = &LOST;
        break;
    }
    case IR_SCOPE: follow_branch(forecast, instruction, 0); break;
    case IR_LOOP: follow_loop(forecast, instruction); break;
    case IR_CHECK:
        if (sym_is(constant_of(forecast, operands.items[0]), 0)) forecast->leaving = &LOST;
        break;
    case IR_PERMUTE:
        if (!instruction->lanes) pass(forecast, operands.items, results.items, 1);
        break;
    case IR_WORKERS:
        if (forecast->occasion.workers)
            forecast->values[results.items[0]->id] = sym_small(forecast->occasion.workers);
        break;
    case IR_ADDRESS_BITS: /* as if each tensor were aligned, and far from the others */
        forecast->values[results.items[0]->id] =
            sym_constant(forecast->context, (Wide)operands.items[0]->id << TENSOR_SPACING_BITS);
        break;
    case IR_LAUNCH: forecast->visit(forecast->user, forecast, instruction); break;
    default:
        if (IR_OPERATIONS[instruction->operation].flags & IR_ENDS_BLOCK)
            forecast->leaving = instruction;
    }
}

static void follow_block(Forecast *forecast, const IrBlock *block) {
    for (size_t i = 0; i < block->instructions.count && !forecast->leaving; i++) {
        if (forecast->instructions_left-- > 0)
            follow(forecast, block->instructions.items[i]);
        else
            forecast->leaving = &LOST;
    }
}

bool forecast_call(const IrProgram *program, Occasion occasion, LaunchVisitor *visit, void *user) {
    Context *context = program->context;
    Sym *values = NEW_ARRAY(context, Sym, program->value_count + 1);
    Forecast forecast = {context, occasion, visit, user, values, INSTRUCTION_LIMIT};
    const Pattern *patterns = &program->signature.arguments;
    IrValue *const *parameter = program->body.parameters.items;
    for (size_t i = 0; i < patterns->count; i++)
        if (!bind(&forecast, &parameter, &patterns->items[i], &occasion.arguments[i])) return false;
    follow_block(&forecast, &program->body);
    return forecast.leaving && forecast.leaving->operation == IR_RETURN;
}
