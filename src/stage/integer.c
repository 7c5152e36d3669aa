/* Exact integer arithmetic. It emits nothing: a result is a Sym, and what could go wrong with it is
 * pending.
 *
 * The invariant that lets code compute in 128 bits at most: a Sym's range is within ROOMY, or else
 * it is one product of two cut values, which is cut before anything more is done with it. */
#include "stage/number.h"
#include "stage/obligation.h"
#include "stage/vector.h"

#define ROOMY ((Range){-((Wide)1 << 125), (Wide)1 << 125})

/* Past these, a form is kept whole, or given a name, so that work on it stays small. */
enum { TERM_LIMIT = 16, FACTOR_LIMIT = 6, DEPTH_LIMIT = 48, SHIFT_LIMIT = 64 };

typedef Sym SymOperation(Context *, Sym, Sym);

Number number_bounded(Stage *stage, Number a) {
    if (number_is_float(a) || range_contains(ROOMY, sym_range(stage->context, a.sym))) return a;
    return number_cut(stage, a);
}

static bool is_sprawling(Sym sym) {
    SymSum sum = sym_sum(sym);
    for (uint32_t i = 0; i < sum.term_count; i++)
        if (sum.terms[i].factor_count > FACTOR_LIMIT) return true;
    return sum.term_count > TERM_LIMIT;
}

Number integer_tidy(Stage *stage, Number a) {
    if (sym_is_constant(a.sym)) return a;
    if (is_sprawling(a.sym)) a.sym = sym_group(stage->context, a.sym);
    stage->code += (sym_lanes(a.sym) + 15) / 16;
    if (sym_depth(a.sym) <= DEPTH_LIMIT) return a;
    a = number_bounded(stage, a);
    IrValue *operand = ir_expression(stage->program, a.sym, sym_lanes(a.sym));
    a.sym =
        emit_elementwise(stage, IR_PERMUTE, &operand, 1, IR_EXACT, sym_range(stage->context, a.sym))
            ->sym;
    return a;
}

static Number result_of(Stage *stage, Number a, Number b, Sym sym) {
    Number result = number_common_type(a, b);
    if (result.dtype == MUNTIN_BOOL) result = number_of_sym(sym);
    result.shape = a.shape;
    result.sym = sym;
    result.made = stage->state.span;
    result.pending = pending_union(stage, a.pending, b.pending);
    return integer_tidy(stage, result);
}

static bool both_constant(Number a, Number b) {
    return sym_is_constant(a.sym) && sym_is_constant(b.sym);
}

/* +, - and *, which commute with taking a value modulo 2^n. */
static Number ring(Stage *stage, SymOperation *operation, Number a, Number b) {
    Context *context = stage->context;
    Sym sym = operation(context, a.sym, b.sym);
    if (!sym_is_constant(sym) && !range_contains(ROOMY, sym_range(context, sym))) {
        a = number_cut(stage, a);
        b = number_cut(stage, b);
        sym = operation(context, a.sym, b.sym);
    }
    return result_of(stage, a, b, sym);
}

static bool is_mask(Number a) {
    return sym_is_constant(a.sym) && !a.pending && sym_value(a.sym) >= 0 &&
           sym_value(a.sym) <= EXACT_RANGE.high;
}

/* These commute with it too. */
static Number bitwise(Stage *stage, SymOperation *operation, Number a, Number b) {
    if (operation == sym_and && (is_mask(a) || is_mask(b))) {
        a.pending = pending_without_modular(stage, a.pending);
        b.pending = pending_without_modular(stage, b.pending);
    } else if (!both_constant(a, b)) {
        a = number_cut(stage, a);
        b = number_cut(stage, b);
    }
    Number result = result_of(stage, a, b, operation(stage->context, a.sym, b.sym));
    if (a.dtype == MUNTIN_BOOL && b.dtype == MUNTIN_BOOL) {
        result.dtype = MUNTIN_BOOL;
        result.weak = false;
    }
    return result;
}

Number integer_divisor(Stage *stage, Number b) {
    Context *context = stage->context;
    if (!sym_is_constant(b.sym)) b = number_used(stage, b);
    Sym is_not_zero = sym_not(context, sym_equal(context, b.sym, sym_small(0)));
    b.pending = pending_add(stage, b.pending, is_not_zero, false,
                            "division by zero\ttest the divisor first, with if or mt.where");
    return b;
}

static Number divide(Stage *stage, SymOperation *operation, Number a, Number b) {
    Wide divisor = sym_is_constant(b.sym) && !b.pending ? sym_value(b.sym) : 0;
    bool is_power_of_two = divisor > 0 && divisor <= (Wide)1 << 64 && !(divisor & (divisor - 1));
    if (operation == sym_modulo && is_power_of_two) {
        a.pending = pending_without_modular(stage, a.pending);
    } else if (!both_constant(a, b) || a.pending || b.pending) {
        a = number_used(stage, a);
        b = number_used(stage, b);
    }
    b = integer_divisor(stage, b);
    return result_of(stage, a, b, operation(stage->context, a.sym, b.sym));
}

Number integer_ceil_divide(Stage *stage, Number a, Number b) {
    Shape shape = shape_broadcast(stage, a.shape, b.shape);
    return divide(stage, sym_ceil_divide, vector_broadcast(stage, a, shape),
                  vector_broadcast(stage, b, shape));
}

static Number shift_count(Stage *stage, Number b) {
    b = number_used(stage, b);
    b.pending =
        pending_add(stage, b.pending, sym_less_equal(stage->context, sym_small(0), b.sym), false,
                    "a shift by %v bits, which is negative\tshift the other way", b.sym);
    return b;
}

static Number shift_left(Stage *stage, Number a, Number b) {
    Context *context = stage->context;
    Number factor = shift_count(stage, b);
    Sym count = factor.sym;
    /* (1 << 64) - 1 is a mask. But where a * 2^64 has no room, ring would cut the factor, and
     * blame the count even if `a` is 0. */
    bool has_room = range_contains(range_of_bits(61, true), sym_range(context, a.sym));
    int limit = SHIFT_LIMIT - !has_room, most = sym_is_constant(a.sym) ? 126 : limit;
    if (sym_is_constant(count) && sym_value(count) >= 0 && sym_value(count) <= most) {
        factor.sym = sym_constant(context, (Wide)1 << (int)sym_value(count));
    } else {
        a = number_cut(stage, a);
        factor.sym = sym_power_of_two(context, count);
        if (!has_room) factor.sym = sym_wrap(context, factor.sym, 64, false);
        Sym fits = sym_or(context, sym_less_equal(context, count, sym_small(limit)),
                          sym_equal(context, a.sym, sym_small(0)));
        factor.pending = pending_add(stage, factor.pending, fits, true,
                                     "integer overflow: a shift by %v bits passes 2**64 - 1"
                                     "\tfor modular arithmetic, use mt.wrap(value, mt.u64)",
                                     count);
    }
    factor.dtype = a.dtype;
    factor.weak = a.weak;
    return ring(stage, sym_multiply, a, factor);
}

static Number shift_right(Stage *stage, Number a, Number b) {
    b = shift_count(stage, b);
    b.dtype = a.dtype;
    b.weak = a.weak;
    if (both_constant(a, b) && !a.pending && sym_value(b.sym) >= 0) {
        int count = sym_value(b.sym) > 127 ? 127 : (int)sym_value(b.sym);
        return result_of(stage, a, b, sym_constant(stage->context, sym_value(a.sym) >> count));
    }
    a = number_used(stage, a);
    return result_of(stage, a, b, sym_shift_right(stage->context, a.sym, b.sym));
}

static Sym multiply_words(Context *context, Sym a, Sym b) {
    Sym product =
        sym_multiply(context, sym_wrap(context, a, 64, true), sym_wrap(context, b, 64, true));
    return sym_wrap(context, product, 64, true);
}

static Number power_by_squaring(Stage *stage, SymOperation *multiply, Number a, Number b) {
    Number result = result_of(stage, a, b, sym_small(1));
    for (Wide rest = sym_value(b.sym); rest; rest >>= 1) {
        if (rest & 1) result = ring(stage, multiply, result, a);
        if (rest > 1) a = ring(stage, multiply, a, a);
    }
    return result;
}

/* Only those of -1, 0 and 1 fit, so one obligation does for all of its products. */
static Number huge_power(Stage *stage, Number a, Number b) {
    a = number_cut(stage, a);
    a.pending = pending_add(stage, a.pending,
                            sym_within(stage->context, a.sym, sym_small(-1), sym_small(1)), true,
                            "integer overflow: %v to the power %v is outside -2**63 to 2**64 - 1"
                            "\tfor modular arithmetic, use mt.wrap(value, mt.u64)",
                            a.sym, b.sym);
    return power_by_squaring(stage, multiply_words, a, b);
}

static Number power(Stage *stage, Number a, Number b) {
    enum { HUGE_EXPONENT = 128 };
    if (sym_is_constant(b.sym)) {
        bool is_huge = sym_value(b.sym) >= HUGE_EXPONENT && !sym_is_constant(a.sym);
        return is_huge ? huge_power(stage, a, b) : power_by_squaring(stage, sym_multiply, a, b);
    }
    Number result = result_of(stage, a, b, sym_small(1));
    if (sym_is(a.sym, 2)) return shift_left(stage, result, b);
    const Value *operands[] = {value_number(stage, a), value_number(stage, b)};
    return stage_call_library(stage, "integers", "power", operands, 2)->number;
}

static Number compare(Stage *stage, Operator op, Number a, Number b) {
    Context *context = stage->context;
    if (!both_constant(a, b) || a.pending || b.pending) {
        a = number_whole(stage, number_bounded(stage, a));
        b = number_whole(stage, number_bounded(stage, b));
    }
    Sym truth =
        op == OPERATOR_LESS || op == OPERATOR_GREATER_EQUAL   ? sym_less(context, a.sym, b.sym)
        : op == OPERATOR_GREATER || op == OPERATOR_LESS_EQUAL ? sym_less(context, b.sym, a.sym)
                                                              : sym_equal(context, a.sym, b.sym);
    if (op == OPERATOR_GREATER_EQUAL || op == OPERATOR_LESS_EQUAL || op == OPERATOR_NOT_EQUAL)
        truth = sym_not(context, truth);
    Number result = number_of_condition(truth, a.shape);
    result.pending = pending_union(stage, a.pending, b.pending);
    return integer_tidy(stage, result);
}

Number integer_binary(Stage *stage, Operator op, Number a, Number b) {
    switch (op) {
    case OPERATOR_ADD: return ring(stage, sym_add, a, b);
    case OPERATOR_SUBTRACT: return ring(stage, sym_subtract, a, b);
    case OPERATOR_MULTIPLY: return ring(stage, sym_multiply, a, b);
    case OPERATOR_FLOOR_DIVIDE: return divide(stage, sym_floor_divide, a, b);
    case OPERATOR_MODULO: return divide(stage, sym_modulo, a, b);
    case OPERATOR_POWER: return power(stage, a, b);
    case OPERATOR_SHIFT_LEFT: return shift_left(stage, a, b);
    case OPERATOR_SHIFT_RIGHT: return shift_right(stage, a, b);
    case OPERATOR_BIT_AND: return bitwise(stage, sym_and, a, b);
    case OPERATOR_BIT_OR: return bitwise(stage, sym_or, a, b);
    case OPERATOR_BIT_XOR: return bitwise(stage, sym_xor, a, b);
    default: return compare(stage, op, a, b);
    }
}
