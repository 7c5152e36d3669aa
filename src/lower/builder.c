#include "lower/builder.h"

#include <string.h>
#include <xxhash.h>

/* ---- Types ---- */

int scalar_bits(IrScalar scalar) {
    static const int BITS[] = {[IR_I1] = 1,      [IR_I8] = 8,     [IR_I16] = 16,   [IR_I32] = 32,
                               [IR_I64] = 64,    [IR_I128] = 128, [IR_F16] = 16,   [IR_BF16] = 16,
                               [IR_F32] = 32,    [IR_F64] = 64,   [IR_F8E4M3] = 8, [IR_F8E5M2] = 8,
                               [IR_POINTER] = 64};
    return BITS[scalar];
}

IrScalar integer_scalar(int bits) {
    IrScalar scalar = IR_I1;
    while (scalar_bits(scalar) < bits) scalar++;
    return scalar;
}

static bool same_type(IrType a, IrType b) {
    return a.scalar == b.scalar && a.lanes == b.lanes;
}

/* ---- Blocks and instructions ---- */

void place_open(Builder *builder, IrBlock *block, PlaceKind kind) {
    Place *outer = builder->place, *place = NEW(builder->context, Place);
    *place = (Place){.outer = outer, .function = place, .block = block, .kind = kind};
    if (kind != PLACE_FUNCTION) {
        place->function = outer->function;
        place->depth = outer->depth + 1;
        place->loops = outer->loops + (kind == PLACE_LOOP);
    }
    builder->place = place;
}

void place_open_arm(Builder *builder, IrInstruction *owner, int arm, PlaceKind kind) {
    owner->blocks[arm] = NEW(builder->context, IrBlock);
    place_open(builder, owner->blocks[arm], kind);
}

void place_close(Builder *builder) {
    builder->place->closed = true;
    builder->place = builder->place->outer;
}

static const Place *home_of(const Builder *builder, const IrValue *value) {
    return value->id ? builder->homes.items[value->id - 1] : builder->place->function;
}

uint32_t loops_around(const Builder *builder, const IrValue *value) {
    return home_of(builder, value)->loops;
}

void count_instructions(Builder *builder, size_t count) {
    builder->instruction_count += count;
    if (builder->instruction_count > LOW_INSTRUCTION_LIMIT)
        fail_at(builder->context, MUNTIN_COMPILE_ERROR, builder->span,
                "use smaller vectors inside a loop over range(), or unroll less",
                "this needs more than %d machine operations", LOW_INSTRUCTION_LIMIT);
}

IrInstruction *build_instruction(Builder *builder, IrOperation operation, IrValue *const *operands,
                                 size_t count) {
    count_instructions(builder, 1);
    return ir_instruction(builder->program, operation, builder->span, operands, count);
}

void build_append(Builder *builder, IrInstruction *instruction) {
    ir_append(builder->program, builder->place->block, instruction);
}

IrInstruction *build_effect(Builder *builder, IrOperation operation, IrValue *const *operands,
                            size_t count) {
    IrInstruction *instruction = build_instruction(builder, operation, operands, count);
    build_append(builder, instruction);
    return instruction;
}

void build_jump(Builder *builder, IrOperation operation, IrInstruction *target, IrValues values) {
    build_effect(builder, operation, values.items, values.count)->target = target;
}

IrValue *build_result(Builder *builder, IrInstruction *instruction, IrType type) {
    APPEND(builder->context, builder->homes, builder->place);
    return ir_add_result(builder->program, instruction, type, (SymVariable){0});
}

IrValue *build_parameter(Builder *builder, IrInstruction *owner, IrBlock *block, IrType type) {
    Place *place = builder->place;
    while (place->block != block) place = place->outer;
    APPEND(builder->context, builder->homes, place);
    return ir_add_parameter(builder->program, owner, block, type, (SymVariable){0});
}

/* ---- Constants ---- */

static uintptr_t hash_of(const uint64_t *words, size_t count, const void *rest, size_t bytes) {
    uint64_t hash = XXH3_64bits(words, count * sizeof *words);
    return (rest ? XXH3_64bits_withSeed(rest, bytes, hash) : hash) | 1;
}

static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static bool same_constant(const IrValue *a, const IrValue *b) {
    if (a->kind != b->kind || !same_type(a->type, b->type)) return false;
    if (a->table && b->table) return !memcmp(a->table, b->table, a->type.lanes * sizeof(int64_t));
    return a->table == b->table && a->integer == b->integer && bits_of(a->real) == bits_of(b->real);
}

/* Equal constants are one value, so that operations on them are found again. */
static IrValue *intern(Builder *builder, IrValue constant) {
    constant.kind = IR_CONSTANT;
    uint64_t words[] = {constant.type.scalar, constant.type.lanes, (uint64_t)constant.integer,
                        (uint64_t)(constant.integer >> 64), bits_of(constant.real)};
    uintptr_t hash =
        hash_of(words, COUNT_OF(words), constant.table, constant.type.lanes * sizeof(int64_t));
    IrValue *known = map_get(&builder->known, hash);
    if (known && same_constant(known, &constant)) return known;
    IrValue *value = context_copy(builder->context, &constant, 1, sizeof constant);
    map_set(builder->context, &builder->known, hash, value);
    return value;
}

static Wide wrapped(Wide value, IrScalar scalar) {
    int spare = 128 - scalar_bits(scalar);
    return scalar == IR_I1 ? value & 1 : (Wide)((UnsignedWide)value << spare) >> spare;
}

IrValue *build_integer(Builder *builder, IrScalar scalar, Wide value) {
    return intern(builder, (IrValue){.type = {scalar, 1}, .integer = wrapped(value, scalar)});
}

IrValue *build_table(Builder *builder, IrType type, const int64_t *values) {
    int64_t *table = NEW_ARRAY(builder->context, int64_t, type.lanes);
    bool uniform = true;
    for (uint32_t i = 0; i < type.lanes; i++) {
        table[i] = (int64_t)wrapped(values[i], type.scalar);
        uniform &= table[i] == table[0];
    }
    if (uniform) return build_integer(builder, type.scalar, values[0]);
    return intern(builder, (IrValue){.type = type, .table = table});
}

IrValue *build_float(Builder *builder, IrScalar scalar, double value) {
    return intern(builder, (IrValue){.type = {scalar, 1}, .real = value});
}

static bool is_uniform_constant(const IrValue *value) {
    return value->kind == IR_CONSTANT && !value->table;
}

bool is_integer_constant(const IrValue *value, Wide integer) {
    return is_uniform_constant(value) && !ir_is_float(value->type.scalar) &&
           value->integer == integer;
}

/* ---- Pure operations ---- */

static size_t operand_count(const Recipe *recipe) {
    size_t count = 0;
    while (count < COUNT_OF(recipe->operands) && recipe->operands[count]) count++;
    return count;
}

Recipe recipe_of(const IrInstruction *pure) {
    Recipe recipe = {pure->operation, pure->results.items[0]->type, .dtype = pure->dtype,
                     .lanes = pure->lanes};
    for (size_t i = 0; i < pure->operands.count; i++) recipe.operands[i] = pure->operands.items[i];
    return recipe;
}

bool follows_recipe(const IrValue *value, const Recipe *recipe) {
    const IrInstruction *maker = value->instruction;
    if (!maker || maker->operation != recipe->operation || maker->dtype != recipe->dtype ||
        !same_type(value->type, recipe->type))
        return false;
    for (size_t i = 0; i < maker->operands.count; i++)
        if (maker->operands.items[i] != recipe->operands[i]) return false;
    return !recipe->lanes ||
           !memcmp(maker->lanes, recipe->lanes, recipe->type.lanes * sizeof(uint32_t));
}

static bool is_visible(const Builder *builder, const IrValue *value) {
    const Place *home = home_of(builder, value);
    return !home->closed && home->function == builder->place->function;
}

/* What leaves a loop is alive all through it. Past what any registers hold, one scalar instruction
 * costs no more than the reload that would replace it, and LLVM's time grows with the square. */
enum { CHEAP_HOIST_LIMIT = 128 };

static bool is_cheap(const Recipe *recipe) {
    IrOperation operation = recipe->operation;
    bool compares = operation >= IR_INTEGER_EQUAL && operation <= IR_UNSIGNED_LESS_EQUAL;
    return recipe->type.lanes == 1 &&
           (compares || operation == IR_ADDRESS || operation == IR_INTEGER_ADD);
}

static Place *outermost_place(const Builder *builder, const Recipe *recipe, size_t count) {
    uint32_t deepest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t depth = home_of(builder, recipe->operands[i])->depth;
        if (depth > deepest) deepest = depth;
    }
    Place *best = builder->place;
    for (Place *place = best; place->depth > deepest && place->kind != PLACE_COLD;
         place = place->outer) {
        if (place->kind != PLACE_LOOP) continue;
        if (is_cheap(recipe) && place->cheap_hoists++ >= CHEAP_HOIST_LIMIT) break;
        best = place->outer;
    }
    return best;
}

static IrValue *make(Builder *builder, const Recipe *recipe) {
    size_t count = operand_count(recipe);
    Place *current = builder->place;
    builder->place = outermost_place(builder, recipe, count);
    IrInstruction *instruction = build_effect(builder, recipe->operation, recipe->operands, count);
    instruction->dtype = recipe->dtype;
    instruction->is_hoisted = builder->place != current;
    if (recipe->lanes)
        instruction->lanes =
            context_copy(builder->context, recipe->lanes, recipe->type.lanes, sizeof(uint32_t));
    IrValue *value = build_result(builder, instruction, recipe->type);
    builder->place = current;
    return value;
}

IrValue *build_pure(Builder *builder, Recipe recipe) {
    uint64_t words[] = {recipe.operation,
                        recipe.type.scalar,
                        recipe.type.lanes,
                        recipe.dtype,
                        (uintptr_t)recipe.operands[0],
                        (uintptr_t)recipe.operands[1],
                        (uintptr_t)recipe.operands[2]};
    uintptr_t hash =
        hash_of(words, COUNT_OF(words), recipe.lanes, recipe.type.lanes * sizeof(uint32_t));
    IrValue *known = map_get(&builder->known, hash);
    if (known && follows_recipe(known, &recipe) && is_visible(builder, known)) return known;
    IrValue *value = make(builder, &recipe);
    map_set(builder->context, &builder->known, hash, value);
    return value;
}

IrValue *build_elementwise(Builder *builder, Recipe recipe) {
    size_t count = operand_count(&recipe);
    recipe.type.lanes = 1;
    for (size_t i = 0; i < count; i++)
        if (recipe.operands[i]->type.lanes > 1) recipe.type.lanes = recipe.operands[i]->type.lanes;
    for (size_t i = 0; i < count; i++)
        recipe.operands[i] = build_splat(builder, recipe.operands[i], recipe.type.lanes);
    return build_pure(builder, recipe);
}

/* What `a operation b` is, where the constant b alone decides that; else NULL. */
static IrValue *identity(IrOperation operation, IrValue *a, IrValue *b) {
    bool zero = is_integer_constant(b, 0);
    bool ones = is_integer_constant(b, wrapped(-1, b->type.scalar));
    switch (operation) {
    case IR_INTEGER_ADD:
    case IR_INTEGER_SUBTRACT:
    case IR_XOR:
    case IR_SHIFT_LEFT:
    case IR_SHIFT_RIGHT:
    case IR_SHIFT_RIGHT_UNSIGNED: return zero ? a : NULL;
    case IR_INTEGER_MULTIPLY: return zero ? b : is_integer_constant(b, 1) ? a : NULL;
    case IR_AND: return zero ? b : ones ? a : NULL;
    case IR_OR: return zero ? a : ones ? b : NULL;
    default: return NULL;
    }
}

static bool commutes(IrOperation operation) {
    return operation == IR_INTEGER_ADD || operation == IR_INTEGER_MULTIPLY || operation == IR_AND ||
           operation == IR_OR || operation == IR_XOR;
}

/* A dot product that starts from 0 can start from what it is added to. NULL for anything else. */
static IrValue *absorbed(Builder *builder, IrOperation operation, IrValue *a, IrValue *b) {
    if (operation != IR_INTEGER_ADD || a->kind != IR_RESULT || a->instruction->operation != IR_DOT)
        return NULL;
    IrValue *const *operands = a->instruction->operands.items;
    if (!is_integer_constant(operands[0], 0) || loops_around(builder, a) < loops_around(builder, b))
        return NULL;
    return build_elementwise(builder, (Recipe){IR_DOT, a->type, {b, operands[1], operands[2]}});
}

IrValue *build_binary(Builder *builder, IrOperation operation, IrValue *a, IrValue *b) {
    IrValue *decided = identity(operation, a, b);
    if (!decided && commutes(operation)) decided = identity(operation, b, a);
    if (!decided) decided = absorbed(builder, operation, a, b);
    if (!decided) decided = absorbed(builder, operation, b, a);
    if (decided) return decided;
    return build_elementwise(builder, (Recipe){operation, a->type, {a, b}});
}

IrValue *build_with_constant(Builder *builder, IrOperation operation, IrValue *a, Wide b) {
    return build_binary(builder, operation, a, build_integer(builder, a->type.scalar, b));
}

IrValue *build_compare(Builder *builder, IrOperation operation, IrValue *a, IrValue *b) {
    return build_elementwise(builder, (Recipe){operation, {IR_I1}, {a, b}});
}

IrValue *build_not(Builder *builder, IrValue *condition) {
    return build_with_constant(builder, IR_XOR, condition, 1);
}

IrValue *build_not_zero(Builder *builder, IrValue *value) {
    if (value->type.scalar == IR_I1) return value;
    return build_compare(builder, IR_INTEGER_NOT_EQUAL, value,
                         build_integer(builder, value->type.scalar, 0));
}

IrValue *build_select(Builder *builder, IrValue *condition, IrValue *a, IrValue *b) {
    if (a == b || is_integer_constant(condition, 1)) return a;
    if (is_integer_constant(condition, 0)) return b;
    return build_elementwise(builder, (Recipe){IR_SELECT, a->type, {condition, a, b}});
}

static IrValue *resize_constant(Builder *builder, const IrValue *constant, int bits,
                                bool is_signed) {
    int from = scalar_bits(constant->type.scalar);
    Wide integer = constant->integer;
    if (!is_signed && from < bits) integer &= range_of_bits(from, false).high;
    return build_integer(builder, integer_scalar(bits), integer);
}

IrValue *build_resize(Builder *builder, IrValue *value, int bits, bool is_signed) {
    int from = scalar_bits(value->type.scalar);
    if (from == bits) return value;
    if (is_uniform_constant(value)) return resize_constant(builder, value, bits, is_signed);
    IrOperation operation = bits < from             ? IR_NARROW
                            : is_signed && from > 1 ? IR_EXTEND
                                                    : IR_EXTEND_UNSIGNED;
    return build_elementwise(builder, (Recipe){operation, {integer_scalar(bits)}, {value}});
}

IrValue *build_convert(Builder *builder, IrValue *value, IrScalar to) {
    if (value->type.scalar == to) return value;
    if (value->kind == IR_CONSTANT) {
        double rounded = dtype_round(ir_float_dtype(to), value->real);
        return build_splat(builder, build_float(builder, to, rounded), value->type.lanes);
    }
    return build_elementwise(builder, (Recipe){IR_CONVERT, {to}, {value}, ir_float_dtype(to)});
}

IrValue *build_splat(Builder *builder, IrValue *value, uint32_t lanes) {
    if (value->type.lanes == lanes) return value;
    IrType type = {value->type.scalar, lanes};
    if (value->kind == IR_CONSTANT)
        return intern(builder,
                      (IrValue){.type = type, .integer = value->integer, .real = value->real});
    return build_pure(builder, (Recipe){IR_SPLAT, type, {value}});
}

IrValue *build_extract(Builder *builder, IrValue *value, IrValue *lane) {
    if (value->type.lanes == 1) return value;
    return build_pure(builder, (Recipe){IR_EXTRACT, {value->type.scalar, 1}, {value, lane}});
}

IrValue *build_address(Builder *builder, IrValue *pointer, IrValue *offset, Dtype dtype) {
    if (is_integer_constant(offset, 0)) return pointer;
    return build_pure(builder, (Recipe){IR_ADDRESS, pointer->type, {pointer, offset}, dtype});
}
