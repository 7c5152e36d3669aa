/* The threads' values as a chunk's. */
#include "lower/lowering.h"
#include "lower/threads/widening.h"
#include "sym/interval.h"

enum { WORD_BITS = 64 };

static uint32_t threads_in(const Widening *widening, bool is_wide) {
    return is_wide ? widening->width : 1;
}

Form widened_form(const Widening *widening, const IrValue *value, bool is_wide) {
    Form form = form_of(widening->context, value);
    form.type.lanes *= threads_in(widening, is_wide);
    return form;
}

void hold(Widening *widening, const IrValue *old, IrValue *value, bool is_wide) {
    widening->held[old->id] = (Held){value, is_wide, widening->region};
}

static Held held_of(Widening *widening, IrValue *old) {
    if (old->kind == IR_CONSTANT) return (Held){old};
    if (old->kind == IR_RESULT && old->instruction->operation == IR_THREAD)
        return (Held){ir_expression(widening->writer->program, widening->thread, widening->width),
                      true};
    Held *held = &widening->held[old->id];
    if (!held->value && !held->locker) return (Held){old}; /* the host's, or the block's index */
    if (!held->value || (held->region && held->region != widening->region))
        fetch_held(widening, old, held);
    return *held;
}

/* ---- Changing shape ---- */

typedef struct Shape {
    Widening *widening;
    uint32_t elements;
    bool is_wide;
} Shape;

static IrValue *reshape(const Shape *shape, Held held) {
    Widening *widening = shape->widening;
    uint32_t from = threads_in(widening, held.is_wide), to = threads_in(widening, shape->is_wide);
    uint32_t count = shape->elements * to;
    if (from == to && held.value->type.lanes == count) return held.value;
    bool has_elements = held.value->type.lanes > from;
    uint32_t *lanes = NEW_ARRAY(widening->context, uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t thread = shape->is_wide ? i % to : widening->speaker;
        lanes[i] = (has_elements ? i / to * from : 0) + (held.is_wide ? thread : 0);
    }
    return write_pick(widening->writer, held.value, lanes, count);
}

static Sym reshape_leaf(void *user, Sym leaf) {
    const Shape *shape = user;
    if (sym_kind(leaf) == SYM_VARIABLE)
        return reshape(shape, held_of(shape->widening, sym_variable_of(leaf)->owner))->sym;
    IrValue *table = ir_expression(shape->widening->writer->program, leaf, sym_lanes(leaf));
    return reshape(shape, (Held){table})->sym;
}

IrValue *widen_value(Widening *widening, const IrValue *old, uint32_t elements, bool is_wide) {
    Shape shape = {widening, elements, is_wide};
    if (old->type.scalar == IR_POINTER) return held_of(widening, (IrValue *)old).value;
    if (old->type.scalar != IR_EXACT) return reshape(&shape, held_of(widening, (IrValue *)old));
    Sym sym = sym_substitute(widening->context, old->sym, reshape_leaf, &shape);
    return ir_expression(widening->writer->program, sym, elements * threads_in(widening, is_wide));
}

Sym for_elements(Widening *widening, Sym of_threads, uint32_t elements) {
    IrValue *value = ir_expression(widening->writer->program, of_threads, widening->width);
    return reshape(&(Shape){widening, elements, true}, (Held){value, true})->sym;
}

IrValue *widen_for(Widening *widening, const IrValue *old, const IrValue *receiver, bool is_wide) {
    bool is_permuted = receiver->kind == IR_RESULT && receiver->instruction->lanes;
    uint32_t elements = (is_permuted ? old : receiver)->type.lanes;
    IrValue *value = widen_value(widening, old, elements, is_wide);
    if (!is_wide || value->type.scalar != IR_EXACT) return value;
    Form form = {value->type, sym_range(widening->context, receiver->sym)};
    if (range_contains(form.range, sym_range(widening->context, value->sym))) return value;
    return write_select(widening->writer, for_elements(widening, widening->mask, elements), value,
                        placeholder(widening->writer, form));
}

/* ---- Conditions across threads ---- */

Sym condition_bits(Widening *widening, Sym condition, uint32_t first, uint32_t count) {
    Writer *writer = widening->writer;
    IrValue *part = ir_expression(writer->program, condition, widening->width);
    if (count < widening->width) {
        uint32_t *lanes = NEW_ARRAY(widening->context, uint32_t, count);
        for (uint32_t i = 0; i < count; i++) lanes[i] = first + i;
        part = write_pick(writer, part, lanes, count);
    }
    Form bits = {{IR_EXACT, 1}, range_of_bits((int)count, false)};
    return write_result(writer, write_instruction(writer, IR_LANE_BITS, &part, 1), bits)->sym;
}

static uint32_t word_from(const Widening *widening, uint32_t first) {
    return widening->width - first < WORD_BITS ? widening->width - first : WORD_BITS;
}

Sym any_thread(Widening *widening, Sym condition) {
    Context *context = widening->context;
    if (sym_lanes(condition) == 1) return condition;
    if (sym_kind(condition) == SYM_TABLE) return sym_small(1); /* or it would be a constant */
    if (sym_kind(condition) == SYM_NOT_NEGATIVE) {
        Sym difference = sym_operand(condition, 0), lanes = vector_part(context, difference);
        Sym scalar = sym_subtract(context, difference, lanes);
        Sym most = sym_constant(context, sym_range(context, lanes).high);
        if (!sym_newest(lanes) && sym_sum(lanes).term_count == 1)
            return sym_less_equal(context, sym_small(0), sym_add(context, scalar, most));
    }
    Sym bits = sym_small(0);
    for (uint32_t first = 0; first < widening->width; first += WORD_BITS)
        bits = sym_or(context, bits,
                      condition_bits(widening, condition, first, word_from(widening, first)));
    return sym_less(context, sym_small(0), bits);
}

/* By a tree of sums, with the upper half of the lanes added to the lower each time. */
Sym count_threads(Widening *widening, Sym condition) {
    Context *context = widening->context;
    Writer *writer = widening->writer;
    IrValue *counts = ir_expression(writer->program, condition, widening->width);
    for (uint32_t lanes = widening->width, most = 2; lanes > 1; most *= 2) {
        uint32_t half = (lanes + 1) / 2, *picks = NEW_ARRAY(context, uint32_t, 2 * (size_t)half);
        for (uint32_t i = 0; i < 2 * half; i++) picks[i] = i;
        IrValue *padded[] = {counts, write_scalar(writer, sym_small(0))};
        IrValues operands = {padded, COUNT_OF(padded)};
        Form form = {{IR_EXACT, half}, {0, most / 2}};
        Sym lower = write_permute(writer, operands, picks, form)->sym;
        Sym upper = write_permute(writer, operands, picks + half, form)->sym;
        counts = ir_expression(writer->program, sym_add(context, lower, upper), lanes = half);
    }
    return write_name(writer, counts, (Form){{IR_EXACT, 1}, {0, widening->width}})->sym;
}

/* ---- Offsets as numbers ---- */

int64_t *lane_constants(Context *context, Sym offset, uint32_t lanes, Sym *scalar) {
    SymSum sum = sym_sum(offset);
    Sym constants = sym_constant(context, sum.constant);
    int64_t *values = NEW_ARRAY(context, int64_t, lanes);
    for (const SymTerm *term = sum.terms; term < sum.terms + sum.term_count; term++) {
        Sym whole = sym_of_term(context, term);
        if (sym_lanes(whole) == 1) continue;
        if (term->factor_count > 1 || sym_kind(term->factors[0]) != SYM_TABLE) return NULL;
        constants = sym_add(context, constants, whole);
        for (uint32_t i = 0; i < lanes; i++)
            values[i] += (int64_t)(term->coefficient * sym_table_values(term->factors[0])[i]);
    }
    for (uint32_t i = 0; i < lanes; i++) values[i] += (int64_t)sum.constant;
    *scalar = sym_subtract(context, offset, constants);
    return values;
}

bool is_modest(Context *context, Sym offset, int bits) {
    SymSum sum = sym_sum(offset);
    Range modest = range_of_bits(bits, true);
    for (const SymTerm *term = sum.terms; term < sum.terms + sum.term_count; term++)
        if (!range_contains(modest, sym_term_range(context, term))) return false;
    return range_contains(modest, sym_range(context, offset));
}
