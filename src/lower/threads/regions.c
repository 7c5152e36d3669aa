/* Splits a kernel at its barriers. The constructs around them are the block's, and every thread
 * goes through those the same way. The rest is put in regions, and what one region makes for a
 * later one is kept once that asks for it. */
#include "lower/threads/widening.h"

/* A loop that nothing leaves is the block's too, since it must stay the last in its block. */
static bool is_the_blocks(const Uniformity *in_block, const IrInstruction *construct) {
    const Construct *facts = construct_of(in_block, construct);
    return facts->has_barrier || facts->escapes.count ||
           (construct->operation == IR_LOOP && !construct->operands.items[0]);
}

/* ---- Keeping partings away from the block's constructs ---- */

typedef struct Isolation {
    Writer *writer;
    Uniformity *in_block;
} Isolation;

static void find_jumps_out(Context *context, IrInstruction *instruction, const Construct *from,
                           IrInstructions *jumps) {
    for (size_t i = 0; instruction->target && i < from->escapes.count; i++)
        if (from->escapes.items[i] == instruction->target) APPEND(context, *jumps, instruction);
    for (size_t arm = 0; arm < COUNT_OF(instruction->blocks) && instruction->blocks[arm]; arm++)
        for (size_t i = 0; i < instruction->blocks[arm]->instructions.count; i++)
            find_jumps_out(context, instruction->blocks[arm]->instructions.items[i], from, jumps);
}

static void add_jumps_out(const Isolation *isolation, IrInstruction *instruction,
                          IrInstructions *jumps) {
    Context *context = isolation->writer->context;
    if (instruction->target) APPEND(context, *jumps, instruction);
    if (instruction->blocks[0])
        find_jumps_out(context, instruction, construct_of(isolation->in_block, instruction), jumps);
}

static bool has_barrier(const Isolation *isolation, const IrInstruction *instruction) {
    if (instruction->blocks[0]) return construct_of(isolation->in_block, instruction)->has_barrier;
    return ir_is_barrier(instruction);
}

static bool is_left_by_some(const Isolation *isolation, IrInstruction *instruction) {
    IrInstructions jumps = {0};
    add_jumps_out(isolation, instruction, &jumps);
    for (size_t i = 0; i < jumps.count; i++)
        if (is_partial_jump(isolation->in_block, jumps.items[i])) return true;
    return false;
}

/* Puts the rest of the block in a scope, where the threads meet again and then jump as one. That
 * needs them all to be bound for one place. */
static bool wrap_rest(const Isolation *isolation, IrBlock *block, size_t start,
                      IrInstruction *owner) {
    Writer *writer = isolation->writer;
    IrInstructions jumps = {0};
    for (size_t i = start; i < block->instructions.count; i++) {
        if (has_barrier(isolation, block->instructions.items[i])) return false;
        add_jumps_out(isolation, block->instructions.items[i], &jumps);
    }
    IrInstruction *target = ir_block_ends(block) ? jumps.items[0]->target : owner;
    for (size_t i = 0; i < jumps.count; i++)
        if (jumps.items[i]->target != target) return false;

    IrInstruction *scope = write_construct(writer, IR_SCOPE, NULL);
    for (size_t i = start; i < block->instructions.count; i++)
        ir_append(writer->program, scope->blocks[0], block->instructions.items[i]);
    for (size_t i = 0; i < jumps.count; i++) {
        jumps.items[i]->operation = IR_EXIT;
        jumps.items[i]->target = scope;
    }
    IrValues receivers = ir_receivers(target);
    for (size_t i = 0; i < receivers.count; i++)
        write_result(writer, scope, form_of(writer->context, receivers.items[i]));
    block->instructions.count = start;
    writer->block = block;
    write_append(writer, scope);
    write_jump(writer, target, scope->results);
    return true;
}

static bool isolate_block(const Isolation *isolation, IrBlock *block, IrInstruction *owner) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        IrInstruction *instruction = block->instructions.items[i];
        if (instruction->operation == IR_BARRIER && instruction->threads) return false;
        if (!has_barrier(isolation, instruction) && is_left_by_some(isolation, instruction))
            return wrap_rest(isolation, block, i, owner);
        if (!instruction->blocks[0] || !is_the_blocks(isolation->in_block, instruction)) continue;
        if (is_varying_branch(isolation->in_block, instruction) ||
            !isolate_block(isolation, instruction->blocks[0], instruction) ||
            !isolate_block(isolation, instruction->blocks[1], instruction))
            return false;
    }
    return true;
}

bool isolate_barriers(Writer *writer, IrBlock *body, Uniformity *in_block) {
    return isolate_block(&(Isolation){writer, in_block}, body, NULL);
}

/* ---- Regions ---- */

static Region *open_region(Widening *widening) {
    if (widening->region) return widening->region;
    Context *context = widening->context;
    Writer *writer = widening->writer;
    Region *region = widening->region = NEW(context, Region);
    *region = loop_open(writer, sym_small(widening->chunks));
    widening->thread =
        sym_add(context, sym_multiply(context, region->index, sym_small(widening->width)),
                counting_table(context, widening->width));
    widening->mask = sym_less(context, widening->thread, sym_small(widening->launch->threads));
    return region;
}

static void close_region(Widening *widening) {
    Writer *writer = widening->writer;
    Region *region = widening->region;
    if (!region) return;
    loop_close(writer, *region);
    widening->region = NULL;
    widening->mask = sym_small(1);
}

/* ---- Values that outlive a region, which is closed ---- */

static IrValue *carry(Widening *widening, Region *region, Form form) {
    APPEND(widening->context, region->instruction->operands, placeholder(widening->writer, form));
    return write_parameter(widening->writer, region->instruction, form);
}

static IrValue *give(Widening *widening, Region *region, IrValue *value, Form form) {
    const IrBlock *body = region->instruction->blocks[0];
    IrInstruction *repeat = body->instructions.items[body->instructions.count - 1];
    APPEND(widening->context, repeat->operands, value);
    return write_result(widening->writer, region->instruction, form);
}

/* As the last chunk has it. */
static IrValue *carry_out(Widening *widening, Region *region, IrValue *value) {
    Form form = form_of(widening->context, value);
    carry(widening, region, form);
    return give(widening, region, value, form);
}

static Sym place_in_locker(Widening *widening, const Region *region, uint32_t lanes) {
    Context *context = widening->context;
    return sym_add(context, sym_multiply(context, region->index, sym_small(lanes)),
                   counting_table(context, lanes));
}

static Locker *locker_for(Widening *widening, Form form) {
    return locker_new(widening->writer, form, (uint64_t)form.type.lanes * widening->chunks);
}

static void keep_in_locker(Widening *widening, Held *held) {
    Writer *writer = widening->writer;
    writer->block = held->region->instruction->blocks[0];
    IrInstruction *repeat = writer->block->instructions.items[--writer->block->instructions.count];
    held->locker = locker_for(widening, form_of(widening->context, held->value));
    locker_put(writer, held->locker,
               place_in_locker(widening, held->region, held->value->type.lanes), held->value);
    write_append(writer, repeat);
}

void fetch_held(Widening *widening, const IrValue *old, Held *held) {
    Writer *writer = widening->writer;
    if (!is_varying(widening->in_block, old)) {
        *held = (Held){carry_out(widening, held->region, held->value)};
        return;
    }
    IrBlock *current = writer->block;
    if (!held->locker) keep_in_locker(widening, held);
    uint32_t lanes = widened_form(widening, old, held->is_wide).type.lanes;
    held->region = widening->region;
    writer->block = held->region->instruction->blocks[0];
    held->value =
        locker_get(writer, held->locker, place_in_locker(widening, held->region, lanes), lanes);
    writer->block = current;
}

/* ---- The block's constructs ---- */

typedef struct Crossing {
    IrInstruction *target;
    IrValues receivers;
    Locker **lockers; /* for those that vary; the others are the target's own */
} Crossing;

static Crossing *open_crossing(Widening *widening, const IrInstruction *construct) {
    Crossing *crossing = NEW(widening->context, Crossing);
    crossing->receivers = ir_receivers(construct);
    crossing->lockers = NEW_ARRAY(widening->context, Locker *, crossing->receivers.count);
    for (size_t i = 0; i < crossing->receivers.count; i++) {
        const IrValue *receiver = crossing->receivers.items[i];
        bool is_wide = is_varying(widening->in_chunk, receiver);
        if (is_varying(widening->in_block, receiver))
            crossing->lockers[i] = locker_for(widening, widened_form(widening, receiver, is_wide));
    }
    map_set(widening->context, &widening->routes, (uintptr_t)construct, crossing);
    return crossing;
}

/* A value that is passed may be in one of the lockers, so all are read before any is written. */
static void fill_lockers(Widening *widening, const Crossing *crossing, IrValue *const *values) {
    IrValue **kept = NEW_ARRAY(widening->context, IrValue *, crossing->receivers.count);
    for (size_t i = 0; i < crossing->receivers.count; i++) {
        const IrValue *receiver = crossing->receivers.items[i];
        if (!crossing->lockers[i]) continue;
        open_region(widening);
        kept[i] =
            widen_for(widening, values[i], receiver, is_varying(widening->in_chunk, receiver));
    }
    for (size_t i = 0; i < crossing->receivers.count; i++)
        if (kept[i])
            locker_put(widening->writer, crossing->lockers[i],
                       place_in_locker(widening, widening->region, kept[i]->type.lanes), kept[i]);
}

/* With no region open. */
static void pass_uniform(Widening *widening, const Crossing *crossing, IrValue *const *values,
                         IrValues *passed) {
    for (size_t i = 0; i < crossing->receivers.count; i++)
        if (!crossing->lockers[i])
            APPEND(widening->context, *passed,
                   widen_for(widening, values[i], crossing->receivers.items[i], false));
}

typedef IrValue *Definer(Writer *writer, IrInstruction *construct, Form form);

static void receive(Widening *widening, const Crossing *crossing, IrValue *const *old,
                    Definer *define) {
    for (size_t i = 0; i < crossing->receivers.count; i++) {
        Held *held = &widening->held[old[i]->id];
        *held = (Held){.is_wide = is_varying(widening->in_chunk, old[i]),
                       .locker = crossing->lockers[i]};
        if (!held->locker)
            held->value = define(widening->writer, crossing->target,
                                 form_of(widening->context, crossing->receivers.items[i]));
    }
}

static void split_jump(Widening *widening, const IrInstruction *jump) {
    const Crossing *crossing = map_get(&widening->routes, (uintptr_t)jump->target);
    IrValues passed = {0};
    fill_lockers(widening, crossing, jump->operands.items);
    close_region(widening);
    pass_uniform(widening, crossing, jump->operands.items, &passed);
    write_jump(widening->writer, crossing->target, passed);
}

/* Closes the region. The threads may compute it each in their own way, having voted that it comes
 * to the same. */
static IrValue *decider_of(Widening *widening, const IrInstruction *construct) {
    const IrValue *old = construct->operands.count ? construct->operands.items[0] : NULL;
    if (!old || !is_varying(widening->in_block, old)) {
        close_region(widening);
        return old ? widen_value(widening, old, 1, false) : NULL;
    }
    Region *region = open_region(widening);
    IrValue *decider = widen_value(widening, old, 1, false);
    close_region(widening);
    return carry_out(widening, region, decider);
}

static void split_construct(Widening *widening, const IrInstruction *construct) {
    Writer *writer = widening->writer;
    Crossing *crossing = open_crossing(widening, construct);
    bool is_loop = construct->operation == IR_LOOP;
    if (is_loop) fill_lockers(widening, crossing, construct->operands.items + 1);
    IrInstruction *copy = crossing->target =
        write_construct(writer, construct->operation, decider_of(widening, construct));
    if (is_loop) {
        IrValue *const *parameters = construct->blocks[0]->parameters.items;
        pass_uniform(widening, crossing, construct->operands.items + 1, &copy->operands);
        hold(widening, parameters[0],
             write_parameter(writer, copy, form_of(widening->context, parameters[0])), false);
        receive(widening, crossing, parameters + 1, write_parameter);
    }
    IrBlock *outer = writer->block;
    for (size_t arm = 0; arm < COUNT_OF(construct->blocks) && construct->blocks[arm]; arm++) {
        writer->block = copy->blocks[arm];
        split_block(widening, construct->blocks[arm]);
    }
    writer->block = outer;
    write_append(writer, copy);
    if (!is_loop || copy->operands.items[0])
        receive(widening, crossing, construct->results.items, write_result);
}

static void split_tally(Widening *widening, const IrInstruction *tally) {
    Context *context = widening->context;
    Region *region = open_region(widening);
    Sym condition = widen_value(widening, tally->operands.items[0], 1, true)->sym;
    Sym count = count_threads(widening, sym_and(context, widening->mask, condition));
    close_region(widening);
    Form form = {{IR_EXACT, 1}, {0, widening->launch->threads}};
    count = sym_add(context, carry(widening, region, form)->sym, count);
    hold(widening, tally->results.items[0],
         give(widening, region, write_scalar(widening->writer, count), form), false);
}

/* Such as a load of what the block has just agreed on, which is then made once. */
static bool needs_no_region(Widening *widening, const IrInstruction *instruction) {
    IrOperation operation = instruction->operation;
    if (operation == IR_THREAD || operation == IR_SCRATCH) return true;
    return IR_OPERATIONS[operation].flags & IR_REMOVABLE &&
           !is_varying(widening->in_block, instruction->results.items[0]);
}

void split_block(Widening *widening, const IrBlock *block) {
    for (size_t i = 0; i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        widening->writer->span = instruction->span;
        if (instruction->operation == IR_BARRIER) {
            close_region(widening);
        } else if (instruction->operation == IR_TALLY) {
            split_tally(widening, instruction);
        } else if (instruction->target) {
            split_jump(widening, instruction);
        } else if (instruction->blocks[0] && is_the_blocks(widening->in_block, instruction)) {
            split_construct(widening, instruction);
        } else {
            if (!needs_no_region(widening, instruction)) open_region(widening);
            widen_instruction(widening, instruction);
        }
    }
    close_region(widening);
}
