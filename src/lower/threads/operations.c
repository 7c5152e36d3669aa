/* What each instruction of the threads' kernel becomes. */
#include "lower/threads/widening.h"

enum { POINTER_OPERAND, OFFSET_OPERAND, MASK_OPERAND };

static bool any_varies(Widening *widening, IrValue *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (is_varying(widening->in_chunk, values[i])) return true;
    return false;
}

static bool is_wide_instruction(Widening *widening, const IrInstruction *instruction) {
    IrValues values = instruction->results.count ? instruction->results : instruction->operands;
    return any_varies(widening, values.items, values.count);
}

/* A copy that is in no block yet, and has no results. */
static IrInstruction *widen_operands(Widening *widening, const IrInstruction *old, bool is_wide) {
    IrInstruction *copy = context_copy(widening->context, old, 1, sizeof *old);
    copy->operands = copy->results = (IrValues){0};
    for (size_t i = 0; i < old->operands.count; i++)
        APPEND(widening->context, copy->operands,
               widen_value(widening, old->operands.items[i], ir_lanes(old), is_wide));
    return copy;
}

static void finish(Widening *widening, const IrInstruction *old, IrInstruction *copy,
                   bool is_wide) {
    write_append(widening->writer, copy);
    if (!old->results.count) return;
    const IrValue *result = old->results.items[0];
    hold(widening, result,
         write_result(widening->writer, copy, widened_form(widening, result, is_wide)), is_wide);
}

static void set_operand(Widening *widening, IrInstruction *instruction, size_t index, Sym sym) {
    IrValue **operand = &instruction->operands.items[index];
    *operand = ir_expression(widening->writer->program, sym, (*operand)->type.lanes);
}

static void widen_plain(Widening *widening, const IrInstruction *instruction) {
    bool is_wide = is_wide_instruction(widening, instruction);
    finish(widening, instruction, widen_operands(widening, instruction, is_wide), is_wide);
}

static void widen_permute(Widening *widening, const IrInstruction *permute) {
    const IrValue *result = permute->results.items[0];
    bool is_wide = is_varying(widening->in_chunk, result);
    Form form = widened_form(widening, result, is_wide);
    IrValues operands = {0};
    for (size_t i = 0; i < permute->operands.count; i++)
        APPEND(widening->context, operands,
               widen_for(widening, permute->operands.items[i], result, is_wide));
    const uint32_t *lanes = permute->lanes;
    if (lanes && is_wide) {
        uint32_t width = widening->width,
                 *wide = NEW_ARRAY(widening->context, uint32_t, form.type.lanes);
        for (uint32_t i = 0; i < form.type.lanes; i++)
            wide[i] = lanes[i / width] * width + i % width;
        lanes = wide;
    }
    hold(widening, result, write_permute(widening->writer, operands, lanes, form), is_wide);
}

/* A thread's elements are a chunk apart, and those of each word must be neighbours. */
static void widen_pack(Widening *widening, const IrInstruction *pack) {
    bool is_wide = is_wide_instruction(widening, pack);
    IrInstruction *copy = widen_operands(widening, pack, is_wide);
    if (is_wide) {
        IrValue **elements = &copy->operands.items[0];
        uint32_t count = (*elements)->type.lanes, width = widening->width,
                 each = ir_lanes(pack) / pack->results.items[0]->type.lanes,
                 *lanes = NEW_ARRAY(widening->context, uint32_t, count);
        for (uint32_t i = 0; i < count; i++)
            lanes[i] = (i / each / width * each + i % each) * width + i / each % width;
        *elements = write_pick(widening->writer, *elements, lanes, count);
    }
    finish(widening, pack, copy, is_wide);
}

/* ---- Memory ---- */

/* Whole elements of any dtype. */
static uint64_t private_share(const IrInstruction *scratch) {
    return (scratch->bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static void widen_scratch(Widening *widening, const IrInstruction *scratch) {
    uint64_t copies = scratch->is_private ? (uint64_t)widening->width * widening->chunks : 1;
    uint64_t bytes = scratch->is_private ? private_share(scratch) : scratch->bytes;
    widening->held[scratch->results.items[0]->id] =
        (Held){write_scratch(widening->writer, bytes * copies)};
}

/* A chunk's threads take turns element by element, so that they meet the same element side by side.
 * Memory that is seen in several sizes is each thread's in one piece instead. */
static Sym private_offset(Widening *widening, const IrInstruction *access, Sym offset) {
    Context *context = widening->context;
    const IrInstruction *scratch = access->operands.items[POINTER_OPERAND]->instruction;
    Sym share = sym_small((int64_t)private_share(scratch) / dtype_bytes(access->dtype));
    Sym thread = for_elements(widening, widening->thread, ir_lanes(access));
    if (scratch->dtype == MUNTIN_DTYPE_COUNT)
        return sym_add(context, sym_multiply(context, thread, share), offset);
    Sym lane = for_elements(widening, counting_table(context, widening->width), ir_lanes(access));
    Sym start = sym_multiply(context, sym_subtract(context, thread, lane), share);
    offset = sym_multiply(context, offset, sym_small(widening->width));
    return sym_add(context, sym_add(context, start, offset), lane);
}

/* Of threads that store to one address, the last wins; and which that is may be known already. */
static bool widen_lone_store(Widening *widening, const IrInstruction *store) {
    bool is_known = sym_is(widening->mask, 1) || sym_kind(widening->mask) == SYM_TABLE;
    if (!is_known || any_varies(widening, store->operands.items, MASK_OPERAND + 1)) return false;
    widening->speaker = widening->width - 1;
    while (!sym_is(widening->mask, 1) && !sym_table_values(widening->mask)[widening->speaker])
        widening->speaker--;
    finish(widening, store, widen_operands(widening, store, false), false);
    widening->speaker = 0;
    return true;
}

static void widen_access(Widening *widening, const IrInstruction *access) {
    if (access->operation == IR_STORE && widen_lone_store(widening, access)) return;
    bool is_wide = is_wide_instruction(widening, access);
    IrInstruction *copy = widen_operands(widening, access, is_wide);
    IrValue *const *operands = copy->operands.items;
    if (is_varying(widening->in_chunk, access->operands.items[POINTER_OPERAND]))
        set_operand(widening, copy, OFFSET_OPERAND,
                    private_offset(widening, access, operands[OFFSET_OPERAND]->sym));
    if (is_wide && access->operation != IR_PREFETCH) {
        Sym mask = for_elements(widening, widening->mask, ir_lanes(access));
        set_operand(widening, copy, MASK_OPERAND,
                    sym_and(widening->context, mask, operands[MASK_OPERAND]->sym));
    }
    finish(widening, access, copy, is_wide);
}

/* ---- Checks and prints ---- */

static void name_thread(Widening *widening, IrInstruction *check, uint32_t elements) {
    Context *context = widening->context;
    Message *message = NEW(context, Message);
    *message = (Message){check->message->status, check->message->span};
    for (size_t i = 0; i < check->message->pieces.count; i++)
        APPEND(context, message->pieces, check->message->pieces.items[i]);
    Sym rest = for_elements(widening, widening->thread, elements);
    for (size_t axis = 0; axis < COUNT_OF(widening->launch->block); axis++) {
        Sym extent = sym_small(widening->launch->block[axis]);
        APPEND(context, message->pieces,
               (MessagePiece){MESSAGE_THREAD, PIECE_TEXT, axis ? ", " : ", thread ("});
        APPEND(context, message->pieces, (MessagePiece){MESSAGE_THREAD, PIECE_INTEGER});
        APPEND(context, check->operands,
               ir_expression(widening->writer->program, sym_modulo(context, rest, extent),
                             elements * widening->width));
        rest = sym_floor_divide(context, rest, extent);
    }
    APPEND(context, message->pieces, (MessagePiece){MESSAGE_THREAD, PIECE_TEXT, ")"});
    check->message = message;
}

static void widen_check(Widening *widening, const IrInstruction *check) {
    Context *context = widening->context;
    bool is_wide = is_wide_instruction(widening, check);
    IrInstruction *copy = widen_operands(widening, check, is_wide);
    if (is_wide) {
        Sym is_absent = sym_not(context, for_elements(widening, widening->mask, ir_lanes(check)));
        set_operand(widening, copy, 0, sym_or(context, is_absent, copy->operands.items[0]->sym));
        name_thread(widening, copy, ir_lanes(check));
    }
    finish(widening, check, copy, is_wide);
}

static Locker *stow(Widening *widening, IrValue *wide) {
    Locker *locker =
        locker_new(widening->writer, form_of(widening->context, wide), wide->type.lanes);
    locker_put(widening->writer, locker, counting_table(widening->context, wide->type.lanes), wide);
    return locker;
}

/* A loop over the threads, each of which prints in its turn. */
static void widen_print(Widening *widening, const IrInstruction *print) {
    Writer *writer = widening->writer;
    IrInstruction *copy = widen_operands(widening, print, true);
    Locker **lockers = NEW_ARRAY(widening->context, Locker *, copy->operands.count);
    for (size_t i = 0; i < copy->operands.count; i++)
        lockers[i] = stow(widening, copy->operands.items[i]);
    Locker *mask = stow(widening, ir_expression(writer->program, widening->mask, widening->width));

    Loop loop = loop_open(writer, sym_small(widening->width));
    Sym thread = loop.index;
    for (size_t i = 0; i < copy->operands.count; i++)
        copy->operands.items[i] = locker_get(writer, lockers[i], thread, 1);
    IrInstruction *if_present = write_construct(writer, IR_IF, locker_get(writer, mask, thread, 1));
    ir_append(writer->program, if_present->blocks[0], copy);
    write_append(writer, if_present);
    loop_close(writer, loop);
}

/* ---- What threads do together ---- */

static void widen_exchange(Widening *widening, const IrInstruction *exchange) {
    Context *context = widening->context;
    const IrValue *result = exchange->results.items[0];
    uint32_t elements = result->type.lanes;
    if (!is_varying(widening->in_chunk, exchange->operands.items[0])) {
        hold(widening, result, widen_value(widening, exchange->operands.items[0], elements, false),
             false);
        return;
    }
    bool is_wide = is_varying(widening->in_chunk, result);
    IrValue *value = widen_for(widening, exchange->operands.items[0], result, true);
    uint32_t count = widened_form(widening, result, is_wide).type.lanes;
    Sym warp_size = sym_small(widening->warp_size), own = counting_table(context, count);
    Sym start = is_wide ? sym_subtract(context, own, sym_modulo(context, own, warp_size))
                        : sym_multiply(context, own, warp_size);
    Sym lane = widen_value(widening, exchange->operands.items[1], elements, is_wide)->sym;
    Sym source = sym_add(context, start, sym_modulo(context, lane, warp_size));
    if (sym_kind(source) != SYM_TABLE && !sym_is_constant(source)) {
        hold(widening, result, locker_get(widening->writer, stow(widening, value), source, count),
             is_wide);
        return;
    }
    uint32_t *lanes = NEW_ARRAY(context, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        lanes[i] =
            (uint32_t)(sym_is_constant(source) ? sym_value(source) : sym_table_values(source)[i]);
    hold(widening, result,
         write_permute(widening->writer, (IrValues){&value, 1}, lanes,
                       widened_form(widening, result, is_wide)),
         is_wide);
}

static void widen_ballot(Widening *widening, const IrInstruction *ballot) {
    const IrValue *result = ballot->results.items[0];
    bool is_wide = is_varying(widening->in_chunk, result);
    Sym condition = widen_value(widening, ballot->operands.items[0], 1, true)->sym;
    Form form = widened_form(widening, result, is_wide);
    uint32_t *lanes = NEW_ARRAY(widening->context, uint32_t, form.type.lanes);
    IrValues warps = {0};
    for (uint32_t i = 0; i < form.type.lanes; i++) {
        lanes[i] = i / widening->warp_size;
        if (i % widening->warp_size) continue;
        Sym bits = condition_bits(widening, condition, i, widening->warp_size);
        APPEND(widening->context, warps, write_scalar(widening->writer, bits));
    }
    hold(widening, result, write_permute(widening->writer, warps, lanes, form), is_wide);
}

/* These two are met only where the block is one chunk, whose threads are always in step. */

static void widen_tally(Widening *widening, const IrInstruction *tally) {
    Sym condition = widen_value(widening, tally->operands.items[0], 1, true)->sym;
    hold(widening, tally->results.items[0],
         write_scalar(widening->writer, count_threads(widening, condition)), false);
}

static void widen_barrier(Widening *widening, const IrInstruction *barrier) {
    Context *context = widening->context;
    if (!barrier->threads) return;
    Sym count = count_threads(widening, widening->mask);
    Sym spare = sym_modulo(context, count, sym_small(barrier->threads));
    IrValue *operands[] = {write_scalar(widening->writer, sym_not(context, spare)),
                           write_scalar(widening->writer, count)};
    const MessagePiece pieces[] = {
        {MESSAGE_CAUSE, PIECE_TEXT,
         string_format(context, "barrier %u is for %u threads, but ", barrier->index,
                       barrier->threads)},
        {MESSAGE_CAUSE, PIECE_INTEGER},
        {MESSAGE_CAUSE, PIECE_TEXT, " reach this line together"},
        {MESSAGE_HELP, PIECE_TEXT,
         "on a CPU, all the threads of a barrier must wait at the same call of mt.barrier"}};
    Message *message = NEW(context, Message);
    *message = (Message){MUNTIN_KERNEL_FAULT, barrier->span};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) APPEND(context, message->pieces, pieces[i]);
    write_instruction(widening->writer, IR_CHECK, operands, COUNT_OF(operands))->message = message;
}

void widen_instruction(Widening *widening, const IrInstruction *instruction) {
    widening->writer->span = instruction->span;
    switch (instruction->operation) {
    case IR_THREAD:
    case IR_WARP_BARRIER: break;
    case IR_PERMUTE: widen_permute(widening, instruction); break;
    case IR_PACK: widen_pack(widening, instruction); break;
    case IR_SCRATCH: widen_scratch(widening, instruction); break;
    case IR_LOAD:
    case IR_STORE:
    case IR_PREFETCH:
    case IR_ATOMIC: widen_access(widening, instruction); break;
    case IR_CHECK: widen_check(widening, instruction); break;
    case IR_PRINT: widen_print(widening, instruction); break;
    case IR_EXCHANGE: widen_exchange(widening, instruction); break;
    case IR_BALLOT: widen_ballot(widening, instruction); break;
    case IR_TALLY: widen_tally(widening, instruction); break;
    case IR_BARRIER: widen_barrier(widening, instruction); break;
    case IR_IF:
    case IR_SCOPE: widen_branches(widening, instruction); break;
    case IR_LOOP: widen_loop(widening, instruction); break;
    case IR_EXIT:
    case IR_REPEAT: widen_jump(widening, instruction); break;
    default: widen_plain(widening, instruction); break;
    }
}
