#include "codegen/pressure.h"

#include "lower/builder.h"

/* The walk is backward, so a value comes alive at its last use. */
typedef struct Gauge {
    const Target *target;
    bool *is_alive; /* by id */
    size_t registers;
} Gauge;

static void set_alive(Gauge *gauge, IrValues values, bool is_alive) {
    for (size_t i = 0; i < values.count; i++) {
        const IrValue *value = values.items[i];
        if (!value || value->kind == IR_CONSTANT || value->type.lanes == 1 ||
            value->type.scalar == IR_I1 || gauge->is_alive[value->id] == is_alive)
            continue;
        size_t bits = value->type.lanes * (size_t)scalar_bits(value->type.scalar);
        size_t registers = (bits - 1) / (size_t)gauge->target->vector_bits + 1;
        gauge->is_alive[value->id] = is_alive;
        gauge->registers = is_alive ? gauge->registers + registers : gauge->registers - registers;
    }
}

/* What a loop takes from outside is alive all through it, and not just up to its last use. */
static size_t peak_in(Gauge *gauge, const IrBlock *block) {
    size_t peak = gauge->registers;
    for (size_t i = block->instructions.count; i-- > 0;) {
        const IrInstruction *each = block->instructions.items[i];
        set_alive(gauge, each->results, false);
        for (int arm = 0; arm < 2 && each->blocks[arm]; arm++) {
            size_t after = gauge->registers, inside = peak_in(gauge, each->blocks[arm]);
            if (each->operation == IR_LOOP) inside += gauge->registers - after;
            if (inside > peak) peak = inside;
        }
        set_alive(gauge, each->operands, true);
        if (gauge->registers > peak) peak = gauge->registers;
    }
    set_alive(gauge, block->parameters, false);
    return peak;
}

size_t register_pressure(const LowProgram *program, const Target *target) {
    Gauge gauge = {target, NEW_ARRAY(program->ir->context, bool, program->ir->value_count + 1)};
    size_t peak = 0;
    for (size_t i = 0; i < program->kernels.count; i++) {
        size_t own = peak_in(&gauge, program->kernels.items[i].body);
        if (own > peak) peak = own;
    }
    return peak;
}
