/* The walk over a program, and what only the host does. */
#include "lower/lowering.h"

static void lower_workers(Lowering *lowering, const IrInstruction *instruction) {
    IrInstruction *low = build_effect(lowering->builder, IR_WORKERS, NULL, 0);
    bind_lanes(new_binding(lowering, instruction->results.items[0], false), lowering->first_lane,
               build_result(lowering->builder, low, (IrType){IR_I64, 1}));
}

static void lower_allocation(Lowering *lowering, const IrInstruction *instruction) {
    IrValues extents = {0};
    for (size_t i = 0; i < instruction->operands.count; i++)
        APPEND(lowering->context, extents,
               lower_word(lowering, instruction->operands.items[i]->sym));
    IrInstruction *low = build_effect(lowering->builder, IR_ALLOCATE, extents.items, extents.count);
    low->dtype = instruction->dtype;
    low->zeroed = instruction->zeroed;
    bind_lanes(new_binding(lowering, instruction->results.items[0], false), lowering->first_lane,
               build_result(lowering->builder, low, (IrType){IR_POINTER, 1}));
}

/* Takes the next operands of a return, as many as the form has leaves. */
static void lower_returned(Lowering *lowering, const IrInstruction *high, const ResultForm *form,
                           IrValues *leaves) {
    for (size_t i = 0; i < form->count; i++)
        lower_returned(lowering, high, &form->items[i], leaves);
    int32_t count = form->kind == MUNTIN_TENSOR
                        ? 2 + 2 * form->rank
                        : form->kind == MUNTIN_INTEGER || form->kind == MUNTIN_FLOAT ||
                              form->kind == MUNTIN_BOOLEAN;
    for (int32_t i = 0; i < count; i++) {
        const IrValue *leaf = high->operands.items[leaves->count];
        bool wide =
            form->kind == MUNTIN_INTEGER &&
            !range_contains(range_of_bits(64, true), sym_range(lowering->context, leaf->sym));
        IrValue *low = lower_value(lowering, leaf, lowering->first_lane, wide ? 128 : 64);
        if (form->kind == MUNTIN_FLOAT) low = build_convert(lowering->builder, low, IR_F64);
        APPEND(lowering->context, *leaves, low);
    }
}

static void lower_return(Lowering *lowering, const IrInstruction *instruction) {
    IrValues leaves = {0};
    lower_returned(lowering, instruction, &lowering->program->ir->signature.result, &leaves);
    build_effect(lowering->builder, IR_RETURN, leaves.items, leaves.count);
}

typedef void Rule(Lowering *lowering, const IrInstruction *instruction);

static void lower_nothing(Lowering *lowering, const IrInstruction *instruction) {
    (void)lowering, (void)instruction;
}

/* NULL where a CPU's rule serves. */
static Rule *device_rule_for(IrOperation operation) {
    switch (operation) {
    case IR_LOAD:
    case IR_STORE: return lower_device_access;
    case IR_PREFETCH: return lower_nothing; /* other warps run while one waits */
    case IR_SCRATCH: return lower_device_scratch;
    case IR_ATOM: return lower_atom;
    case IR_THREAD:
    case IR_BARRIER:
    case IR_WARP_BARRIER:
    case IR_TALLY:
    case IR_EXCHANGE:
    case IR_BALLOT: return lower_thread_operation;
    default: return NULL;
    }
}

static Rule *rule_for(const Lowering *lowering, IrOperation operation) {
    if (is_device(lowering) && device_rule_for(operation)) return device_rule_for(operation);
    switch (operation) {
    case IR_PERMUTE: return lower_permute;
    case IR_PACK: return lower_pack;
    case IR_LOAD:
    case IR_STORE: return lower_access;
    case IR_ATOMIC: return lower_atomic;
    case IR_LANE_BITS: return lower_lane_bits;
    case IR_PREFETCH: return lower_prefetch;
    case IR_SCRATCH: return lower_scratch;
    case IR_ADDRESS_ZERO:
    case IR_ADDRESS_BITS: return lower_raw_address;
    case IR_ASSEMBLY: return lower_assembly;
    case IR_CHECK: return lower_check;
    case IR_PRINT: return lower_print;
    case IR_IF:
    case IR_SCOPE: return lower_branches;
    case IR_LOOP: return lower_loop;
    case IR_REPEAT:
    case IR_EXIT: return lower_jump;
    case IR_WORKERS: return lower_workers;
    case IR_ALLOCATE: return lower_allocation;
    case IR_LAUNCH: return lower_launch;
    case IR_RETURN: return lower_return;
    default: return lower_elementwise;
    }
}

void lower_instructions(Lowering *lowering, const IrBlock *block) {
    for (size_t i = 0; i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        lowering->builder->span = instruction->span;
        rule_for(lowering, instruction->operation)(lowering, instruction);
    }
}

static void lower_parameters(Lowering *lowering, IrValues parameters) {
    Builder *builder = lowering->builder;
    for (size_t i = 0; i < parameters.count; i++) {
        const IrValue *parameter = parameters.items[i];
        bool exact = parameter->type.scalar == IR_EXACT;
        IrValue *low = build_parameter(builder, NULL, builder->place->block,
                                       exact ? (IrType){IR_I64, 1} : parameter->type);
        bool is_signed = exact && sym_range(lowering->context, parameter->sym).low < 0;
        bind_lanes(new_binding(lowering, parameter, is_signed), lowering->first_lane, low);
    }
}

LowProgram *lower_program(IrProgram *program, const Target *target) {
    Context *context = program->context;
    LowProgram *low = NEW(context, LowProgram);
    low->ir = NEW(context, IrProgram);
    *low->ir = (IrProgram){context, program->name, program->signature};
    Builder builder = {context, low->ir};
    Lowering lowering = {
        context,          &builder,
        target,           low,
        .piece_lanes = 1, .bindings = NEW_ARRAY(context, Binding, program->value_count + 1)};
    lowering.high = program;
    lowering.first_lane = select_piece(&lowering, 1, 0);
    place_open(&builder, &low->ir->body, PLACE_FUNCTION);
    lower_parameters(&lowering, program->body.parameters);
    lower_instructions(&lowering, &program->body);
    sweep_unused(low->ir);
    schedule_program(low->ir);
    if (target_is_gpu(target)) return low;
    join_neighbouring_branches(low);
    share_equal_kernels(&builder, low);
    return low;
}
