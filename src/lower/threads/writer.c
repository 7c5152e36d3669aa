#include "lower/threads/writer.h"

#include "sym/interval.h"

Form form_of(Context *context, const IrValue *value) {
    bool is_exact = value->type.scalar == IR_EXACT;
    return (Form){value->type, is_exact ? sym_range(context, value->sym) : (Range){0}};
}

IrValue *placeholder(Writer *writer, Form form) {
    if (form.type.scalar == IR_POINTER) return write_scratch(writer, 0);
    if (form.type.scalar != IR_EXACT) return ir_float_constant(writer->program, form.type, 0);
    Wide nearest_zero = wide_minimum(wide_maximum(0, form.range.low), form.range.high);
    return ir_expression(writer->program, sym_constant(writer->context, nearest_zero),
                         form.type.lanes);
}

Sym counting_table(Context *context, uint32_t lanes) {
    int64_t *values = NEW_ARRAY(context, int64_t, lanes);
    for (uint32_t i = 0; i < lanes; i++) values[i] = i;
    return sym_table(context, values, lanes);
}

/* ---- Instructions ---- */

IrInstruction *write_construct(Writer *writer, IrOperation operation, IrValue *decider) {
    IrInstruction *construct =
        ir_instruction(writer->program, operation, writer->span, &decider, operation != IR_SCOPE);
    construct->blocks[0] = NEW(writer->context, IrBlock);
    if (operation == IR_IF) construct->blocks[1] = NEW(writer->context, IrBlock);
    return construct;
}

void write_append(Writer *writer, IrInstruction *instruction) {
    ir_append(writer->program, writer->block, instruction);
}

IrInstruction *write_instruction(Writer *writer, IrOperation operation, IrValue *const *operands,
                                 size_t count) {
    IrInstruction *instruction =
        ir_instruction(writer->program, operation, writer->span, operands, count);
    write_append(writer, instruction);
    return instruction;
}

void write_jump(Writer *writer, IrInstruction *target, IrValues values) {
    IrOperation operation = target->operation == IR_LOOP ? IR_REPEAT : IR_EXIT;
    write_instruction(writer, operation, values.items, values.count)->target = target;
}

IrValue *write_result(Writer *writer, IrInstruction *instruction, Form form) {
    return ir_add_result(writer->program, instruction, form.type,
                         (SymVariable){.range = form.range});
}

IrValue *write_parameter(Writer *writer, IrInstruction *loop, Form form) {
    return ir_add_parameter(writer->program, loop, loop->blocks[0], form.type,
                            (SymVariable){.range = form.range});
}

Sym write_index(Writer *writer, IrInstruction *owner, Sym count) {
    Wide most = wide_minimum(sym_range(writer->context, count).high, INT64_MAX);
    return write_parameter(writer, owner, (Form){{IR_EXACT, 1}, {0, wide_maximum(most - 1, 0)}})
        ->sym;
}

IrValue *write_scalar(Writer *writer, Sym sym) {
    return ir_expression(writer->program, sym, 1);
}

IrValue *write_select(Writer *writer, Sym condition, IrValue *a, IrValue *b) {
    if (sym_is_constant(condition)) return sym_is(condition, 0) ? b : a;
    if (a->type.scalar == IR_EXACT)
        return ir_expression(writer->program,
                             sym_select(writer->context, condition, a->sym, b->sym), a->type.lanes);
    IrValue *operands[] = {ir_expression(writer->program, condition, a->type.lanes), a, b};
    return write_result(writer, write_instruction(writer, IR_SELECT, operands, COUNT_OF(operands)),
                        (Form){a->type});
}

IrValue *write_permute(Writer *writer, IrValues operands, const uint32_t *lanes, Form form) {
    IrInstruction *permute = write_instruction(writer, IR_PERMUTE, operands.items, operands.count);
    permute->lanes = lanes;
    return write_result(writer, permute, form);
}

IrValue *write_name(Writer *writer, IrValue *value, Form form) {
    return write_permute(writer, (IrValues){&value, 1}, NULL, form);
}

Loop loop_open(Writer *writer, Sym count) {
    Loop loop = {write_construct(writer, IR_LOOP, write_scalar(writer, count)), writer->block};
    writer->block = loop.instruction->blocks[0];
    loop.index = write_index(writer, loop.instruction, count);
    return loop;
}

void loop_close(Writer *writer, Loop loop) {
    write_jump(writer, loop.instruction, (IrValues){0});
    writer->block = loop.outer;
    write_append(writer, loop.instruction);
}

IrValue *write_scratch(Writer *writer, uint64_t bytes) {
    IrInstruction *scratch = ir_instruction(writer->program, IR_SCRATCH, writer->span, NULL, 0);
    scratch->bytes = bytes;
    ir_append(writer->program, &writer->prologue, scratch);
    return write_result(writer, scratch, (Form){{IR_POINTER, 1}});
}

IrInstruction *write_access(Writer *writer, IrOperation operation, IrValue *pointer, Dtype dtype,
                            Sym offset, IrValue *data) {
    IrValue *operands[] = {pointer, ir_expression(writer->program, offset, data->type.lanes),
                           write_scalar(writer, sym_small(1)), data};
    IrInstruction *access = write_instruction(writer, operation, operands, COUNT_OF(operands));
    access->dtype = dtype;
    return access;
}

/* ---- Picking lanes ---- */

typedef struct Pick {
    Writer *writer;
    const uint32_t *lanes;
    uint32_t count;
} Pick;

static IrValue *pick_held(const Pick *pick, IrValue *value) {
    Form form = form_of(pick->writer->context, value);
    form.type.lanes = pick->count;
    return write_permute(pick->writer, (IrValues){&value, 1}, pick->lanes, form);
}

static Sym pick_leaf(void *user, Sym leaf) {
    const Pick *pick = user;
    if (sym_lanes(leaf) == 1) return leaf;
    if (sym_kind(leaf) == SYM_VARIABLE) return pick_held(pick, sym_variable_of(leaf)->owner)->sym;
    int64_t *values = NEW_ARRAY(pick->writer->context, int64_t, pick->count);
    for (uint32_t i = 0; i < pick->count; i++) values[i] = sym_table_values(leaf)[pick->lanes[i]];
    return sym_table(pick->writer->context, values, pick->count);
}

IrValue *write_pick(Writer *writer, IrValue *value, const uint32_t *lanes, uint32_t count) {
    Pick pick = {writer, lanes, count};
    if (value->type.scalar == IR_EXACT)
        return ir_expression(writer->program,
                             sym_substitute(writer->context, value->sym, pick_leaf, &pick), count);
    if (value->kind != IR_CONSTANT) return pick_held(&pick, value);
    return ir_float_constant(writer->program, (IrType){value->type.scalar, count}, value->real);
}

/* ---- Lockers ---- */

/* An integer that no dtype holds is kept as its lowest bits and the rest. */
enum { LOW_PART_BITS = 63 };

struct Locker {
    Form form;
    Dtype dtype;
    IrValue *pointer;
    Locker *parts[2]; /* in place of those two */
};

Locker *locker_new(Writer *writer, Form form, uint64_t elements) {
    static const Dtype INTEGERS[] = {MUNTIN_I32, MUNTIN_U32, MUNTIN_I64, MUNTIN_U64};
    Locker *locker = NEW(writer->context, Locker);
    *locker = (Locker){form, MUNTIN_DTYPE_COUNT};
    if (ir_is_float(form.type.scalar)) locker->dtype = ir_float_dtype(form.type.scalar);
    for (size_t i = 0; locker->dtype == MUNTIN_DTYPE_COUNT && i < COUNT_OF(INTEGERS); i++)
        if (range_contains(dtype_range(INTEGERS[i]), form.range)) locker->dtype = INTEGERS[i];
    if (locker->dtype != MUNTIN_DTYPE_COUNT) {
        locker->pointer = write_scratch(writer, elements * (uint64_t)dtype_bytes(locker->dtype));
        return locker;
    }
    Range high = {form.range.low >> LOW_PART_BITS, form.range.high >> LOW_PART_BITS};
    locker->parts[0] = locker_new(writer, (Form){form.type, {0, INT64_MAX}}, elements);
    locker->parts[1] = locker_new(writer, (Form){form.type, high}, elements);
    return locker;
}

void locker_put(Writer *writer, const Locker *locker, Sym offset, IrValue *value) {
    Context *context = writer->context;
    if (locker->pointer) {
        write_access(writer, IR_STORE, locker->pointer, locker->dtype, offset, value);
        return;
    }
    Sym parts[] = {sym_wrap(context, value->sym, LOW_PART_BITS, false),
                   sym_shift_right(context, value->sym, sym_small(LOW_PART_BITS))};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        locker_put(writer, locker->parts[i], offset,
                   ir_expression(writer->program, parts[i], value->type.lanes));
}

IrValue *locker_get(Writer *writer, const Locker *locker, Sym offset, uint32_t lanes) {
    Context *context = writer->context;
    Form form = {{locker->form.type.scalar, lanes}, locker->form.range};
    if (locker->pointer)
        return write_result(writer,
                            write_access(writer, IR_LOAD, locker->pointer, locker->dtype, offset,
                                         placeholder(writer, form)),
                            form);
    Sym low = locker_get(writer, locker->parts[0], offset, lanes)->sym;
    Sym high = locker_get(writer, locker->parts[1], offset, lanes)->sym;
    high = sym_multiply(context, high, sym_constant(context, (Wide)1 << LOW_PART_BITS));
    return write_name(writer, ir_expression(writer->program, sym_add(context, high, low), lanes),
                      form);
}
