#include "ir/verify.h"

#include "base/map.h"
#include "ir/print.h"
#include <ctype.h>
#include <string.h>

/* The types of each operation, as "operands>results", with a letter for each value:
 *   f  f32 or f64                       c  a condition: exact when high, i1 when low
 *   i  a machine integer but i1         n  a number of things: exact, or i64, or i32 on a GPU
 *   b  a machine integer or i1          w  a machine integer or i1, of a width of its own
 *   t  any type                         a  any type of its own
 *   p  a pointer                        *  the letter before, any number of times
 * Values marked f, i, b or t share one scalar type. A capital has one lane, and the others agree in
 * their lanes. With no '>', the results are checked elsewhere, with the blocks. */
static const char *const TYPES[IR_OPERATION_COUNT] = {
    [IR_ADD] = "ff>f",
    [IR_SUBTRACT] = "ff>f",
    [IR_MULTIPLY] = "ff>f",
    [IR_DIVIDE] = "ff>f",
    [IR_FMA] = "fff>f",
    [IR_NEGATE] = "f>f",
    [IR_ABSOLUTE] = "f>f",
    [IR_COPY_SIGN] = "ff>f",
    [IR_SQUARE_ROOT] = "f>f",
    [IR_FLOOR] = "f>f",
    [IR_CEIL] = "f>f",
    [IR_TRUNCATE] = "f>f",
    [IR_ROUND] = "f>f",
    [IR_MINIMUM] = "ff>f",
    [IR_MAXIMUM] = "ff>f",
    [IR_SCALE] = "ff>f",
    [IR_LESS] = "ff>c",
    [IR_LESS_EQUAL] = "ff>c",
    [IR_EQUAL] = "ff>c",
    [IR_SELECT] = "ctt>t",
    [IR_CONVERT] = "a>a",
    [IR_BITCAST] = "a>a",
    [IR_PERMUTE] = "tt*>t",
    [IR_PACK] = "a>a",
    [IR_DOT] = "taa>t",
    [IR_IS_SUBNORMAL] = "f>c",
    [IR_NORMAL_TO_BF16] = "f>a",
    [IR_INTEGER_ADD] = "ii>i",
    [IR_INTEGER_SUBTRACT] = "ii>i",
    [IR_INTEGER_MULTIPLY] = "ii>i",
    [IR_QUOTIENT] = "ii>i",
    [IR_INTEGER_MINIMUM] = "ii>i",
    [IR_INTEGER_MAXIMUM] = "ii>i",
    [IR_AND] = "bb>b",
    [IR_OR] = "bb>b",
    [IR_XOR] = "bb>b",
    [IR_SHIFT_LEFT] = "ii>i",
    [IR_SHIFT_RIGHT] = "ii>i",
    [IR_SHIFT_RIGHT_UNSIGNED] = "ii>i",
    [IR_INTEGER_EQUAL] = "ii>c",
    [IR_INTEGER_NOT_EQUAL] = "ii>c",
    [IR_SIGNED_LESS] = "ii>c",
    [IR_SIGNED_LESS_EQUAL] = "ii>c",
    [IR_UNSIGNED_LESS] = "ii>c",
    [IR_UNSIGNED_LESS_EQUAL] = "ii>c",
    [IR_EXTEND] = "i>w",
    [IR_EXTEND_UNSIGNED] = "w>i",
    [IR_NARROW] = "w>i",
    [IR_SPLAT] = "T>t",
    [IR_SHUFFLE] = "tt>t",
    [IR_EXTRACT] = "tN>T",
    [IR_INSERT] = "tNT>t",
    [IR_LANE_BITS] = "c>N",
    [IR_TRAILING_ZEROS] = "N>N",
    [IR_LOAD] = "Pnct>t",
    [IR_STORE] = "Pnct>",
    [IR_PREFETCH] = "Pn>",
    [IR_SCRATCH] = ">P",
    [IR_ATOMIC] = "Pnctt>t",
    [IR_THREAD] = ">N",
    [IR_BARRIER] = ">",
    [IR_WARP_BARRIER] = ">",
    [IR_TALLY] = "C>N",
    [IR_EXCHANGE] = "tN>t",
    [IR_BALLOT] = "C>N",
    [IR_ATOM] = "a*",
    [IR_ADDRESS] = "PN>P",
    [IR_ADDRESS_BITS] = "P>N",
    [IR_READ] = "P>t",
    [IR_WRITE] = "Pt>",
    [IR_READ_MASKED] = "Pct>t",
    [IR_WRITE_MASKED] = "Pct>",
    [IR_GATHER] = "Pwct>t",
    [IR_SCATTER] = "Pwct>",
    [IR_UPDATE] = "PTT>T",
    [IR_WARM] = "P>",
    [IR_FENCE] = ">",
    [IR_ADDRESS_ZERO] = ">P",
    [IR_ASSEMBLY] = "a*",
    [IR_POLL] = "C>",
    [IR_CHECK] = "ca*>",
    [IR_PRINT] = "A*>",
    [IR_FAULT] = "A*>",
    [IR_IF] = "C",
    [IR_SCOPE] = "",
    [IR_WORKERS] = ">N",
    [IR_ALLOCATE] = "N*>P",
    [IR_LAUNCH] = "NNNA*>",
    [IR_RETURN] = "A*>",
};

/* A block that is being verified, or was. Each value is mapped to the one that defines it. */
typedef struct Scope {
    const struct Scope *outer;
    const IrInstruction *owner;
    const IrInstruction *launch; /* NULL in the host */
    bool is_open;
} Scope;

typedef struct Verifier {
    Context *context;
    unsigned level;
    const char *pass;
    Map definitions;
    Scope *scope;
    const IrInstruction *instruction;
} Verifier;

static noreturn void reject(const Verifier *verifier, const char *broken) {
    Text line = {.context = verifier->context};
    if (verifier->instruction) {
        text_format(&line, ", from line %u: ", span_line(verifier->instruction->span));
        ir_print_instruction(&line, verifier->instruction);
    }
    fail_internal(verifier->context, "after %s, %s%s", verifier->pass, broken, text_string(&line));
}

static void require(const Verifier *verifier, bool holds, const char *broken) {
    if (!holds) reject(verifier, broken);
}

static bool is_high(const Verifier *verifier) {
    return verifier->level == IR_HIGH;
}

/* A low launch has one operand before its slots. Its kernel has two parameters, or a GPU's three.
 */
static bool is_for_device(const IrInstruction *launch) {
    return launch->blocks[0]->parameters.count == launch->operands.count + 2;
}

static bool is_on_device(const Verifier *verifier) {
    return !is_high(verifier) && verifier->scope->launch && is_for_device(verifier->scope->launch);
}

static bool is_machine_integer(IrScalar scalar) {
    return scalar >= IR_I1 && scalar <= IR_I128;
}

/* ---- Values ---- */

static void verify_type(const Verifier *verifier, const IrValue *value) {
    IrType type = value->type;
    require(verifier, type.lanes > 0, "a value has no lanes");
    require(verifier,
            is_high(verifier) ? !is_machine_integer(type.scalar) : type.scalar != IR_EXACT,
            "an integer belongs to the other level");
    require(verifier, type.scalar != IR_EXACT || value->sym.word, "an exact value has no Sym");
}

static void define(Verifier *verifier, const IrValues *values, IrValueKind kind) {
    for (size_t i = 0; i < values->count; i++) {
        const IrValue *value = values->items[i];
        require(verifier, value->kind == kind, "a result or parameter is of another kind");
        require(verifier, !map_get(&verifier->definitions, (uintptr_t)value),
                "a value is defined twice");
        verify_type(verifier, value);
        map_set(verifier->context, &verifier->definitions, (uintptr_t)value, verifier->scope);
    }
}

/* A high kernel uses the host's values, but a low one is a function of its own. */
static bool is_visible(const Verifier *verifier, const void *value) {
    const Scope *home = value ? map_get(&verifier->definitions, (uintptr_t)value) : NULL;
    return home && home->is_open && (is_high(verifier) || home->launch == verifier->scope->launch);
}

static void verify_leaf(void *user, Sym leaf) {
    const Verifier *verifier = user;
    require(verifier, sym_kind(leaf) != SYM_BASIS, "an expression holds a basis");
    if (sym_kind(leaf) != SYM_VARIABLE) return;
    const SymVariable *variable = sym_variable_of(leaf);
    if (!is_visible(verifier, variable->owner))
        reject(verifier,
               string_format(verifier->context, "the variable %%%u is not visible", variable->id));
}

static void verify_operand(Verifier *verifier, const IrValue *value) {
    require(verifier, value, "an operand is missing");
    verify_type(verifier, value);
    if (value->kind == IR_EXPRESSION) {
        uint32_t lanes = sym_lanes(value->sym);
        require(verifier, lanes == 1 || lanes == value->type.lanes,
                "an expression's lanes are not its type's");
        sym_visit_leaves(verifier->context, value->sym, verify_leaf, verifier);
    } else if (value->kind != IR_CONSTANT && !is_visible(verifier, value)) {
        reject(verifier,
               string_format(verifier->context, "the value %%%u is not visible", value->id));
    }
}

/* ---- Types of operations ---- */

/* What the values so far have settled; no lanes mean nothing yet. */
typedef struct Agreement {
    IrType shared;
    uint32_t lanes;
    bool lanes_differ; /* by the operation's nature */
} Agreement;

static bool is_in_class(const Verifier *verifier, int class, IrScalar scalar) {
    switch (class) {
    case 'f': return scalar == IR_F32 || scalar == IR_F64;
    case 'i': return is_machine_integer(scalar) && scalar != IR_I1;
    case 'b':
    case 'w': return is_machine_integer(scalar);
    case 'c': return scalar == (is_high(verifier) ? IR_EXACT : IR_I1);
    case 'n':
        return scalar == IR_EXACT || scalar == IR_I64 ||
               (scalar == IR_I32 && is_on_device(verifier));
    case 'p': return scalar == IR_POINTER;
    default: return true;
    }
}

static void match_value(const Verifier *verifier, Agreement *agreement, char letter, IrType type,
                        bool may_broadcast) {
    int class = tolower(letter);
    require(verifier, is_in_class(verifier, class, type.scalar), "a value has the wrong type");
    if (strchr("fibt", class)) {
        if (!agreement->shared.lanes) agreement->shared = type;
        require(verifier, type.scalar == agreement->shared.scalar, "the types differ");
    }
    if (class != letter) {
        require(verifier, type.lanes == 1, "a vector stands for a scalar");
    } else if (!agreement->lanes_differ && !(may_broadcast && type.lanes == 1)) {
        if (!agreement->lanes) agreement->lanes = type.lanes;
        require(verifier, type.lanes == agreement->lanes, "the lanes differ");
    }
}

/* Gives what follows the letters that were used. */
static const char *match_values(const Verifier *verifier, Agreement *agreement, const char *letters,
                                const IrValues *values, bool may_broadcast) {
    for (size_t i = 0; i < values->count; i++) {
        require(verifier, isalpha(*letters), "there are too many operands or results");
        match_value(verifier, agreement, *letters, values->items[i]->type, may_broadcast);
        if (letters[1] != '*') letters++;
    }
    if (isalpha(*letters) && letters[1] == '*') letters += 2;
    require(verifier, !isalpha(*letters), "there are too few operands or results");
    return letters;
}

static void verify_types(const Verifier *verifier, const IrInstruction *instruction) {
    IrOperation operation = instruction->operation;
    const char *letters = TYPES[operation];
    require(verifier, letters, "the verifier has no types for the operation");
    Agreement agreement = {.lanes_differ = operation == IR_PERMUTE || operation == IR_ATOM ||
                                           operation == IR_ASSEMBLY};
    letters =
        match_values(verifier, &agreement, letters, &instruction->operands, is_high(verifier));
    agreement.lanes_differ |= operation == IR_SHUFFLE || operation == IR_PACK;
    if (*letters) match_values(verifier, &agreement, letters + 1, &instruction->results, false);
}

static void verify_lanes(const Verifier *verifier, const IrInstruction *instruction) {
    uint32_t count = instruction->results.items[0]->type.lanes;
    uint64_t available = 0;
    for (size_t i = 0; i < instruction->operands.count; i++)
        available += instruction->operands.items[i]->type.lanes;
    if (!instruction->lanes) {
        require(verifier,
                instruction->operands.count == 1 && (available == 1 || available == count),
                "the lanes to pick are missing");
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        require(verifier, instruction->lanes[i] < available, "a lane is past the operands");
}

/* `others` operands are not the message's. */
static void verify_message(const Verifier *verifier, const Message *message, size_t others) {
    require(verifier, message, "the message is missing");
    size_t holes = 0;
    for (size_t i = 0; i < message->pieces.count; i++)
        holes += message->pieces.items[i].kind != PIECE_TEXT;
    require(verifier, verifier->instruction->operands.count == holes + others,
            "the operands do not fill the message");
}

static void verify_attributes(const Verifier *verifier, const IrInstruction *instruction) {
    IrValue *const *operands = instruction->operands.items;
    bool in_kernel = verifier->scope->launch;
    switch (instruction->operation) {
    case IR_PERMUTE:
    case IR_SHUFFLE: verify_lanes(verifier, instruction); break;
    case IR_LOAD:
    case IR_STORE:
        require(verifier, operands[3]->type.scalar == ir_scalar_of(instruction->dtype),
                "the value is not of the dtype");
        break;
    case IR_EXTEND:
    case IR_EXTEND_UNSIGNED:
    case IR_NARROW: {
        IrScalar from = operands[0]->type.scalar, to = instruction->results.items[0]->type.scalar;
        require(verifier, instruction->operation == IR_NARROW ? to < from : to > from,
                "the width goes the wrong way");
        break;
    }
    case IR_CHECK: verify_message(verifier, instruction->message, 1); break;
    case IR_PRINT: verify_message(verifier, instruction->message, 0); break;
    case IR_FAULT:
        verify_message(verifier, instruction->message, in_kernel && !is_on_device(verifier));
        break;
    case IR_WORKERS:
    case IR_ALLOCATE:
    case IR_LAUNCH:
    case IR_RETURN: require(verifier, !in_kernel, "a kernel does the host's work"); break;
    default: break;
    }
}

/* ---- Control ---- */

/* The values of `from` become those of `to`; the first `skipped` of each are not part of that. */
static void verify_flow(const Verifier *verifier, const IrValues *from, size_t from_skipped,
                        const IrValues *to, size_t to_skipped) {
    require(verifier, from->count + to_skipped == to->count + from_skipped,
            "the wrong number of values is passed on");
    for (size_t i = 0; from_skipped + i < from->count; i++) {
        IrType given = from->items[from_skipped + i]->type,
               wanted = to->items[to_skipped + i]->type;
        require(verifier,
                given.scalar == wanted.scalar &&
                    (given.lanes == wanted.lanes || (is_high(verifier) && given.lanes == 1)),
                "a value of the wrong type is passed on");
    }
}

static void verify_jump(const Verifier *verifier, const IrInstruction *jump) {
    const IrInstruction *target = jump->target;
    const Scope *scope = verifier->scope;
    while (scope->owner && scope->owner != target && scope->owner != scope->launch)
        scope = scope->outer;
    require(verifier, target && scope->owner == target && target != scope->launch,
            "the target does not enclose the jump");
    bool repeats = jump->operation == IR_REPEAT;
    require(verifier, repeats == (target->operation == IR_LOOP), "the target is of the wrong kind");
    verify_flow(verifier, &jump->operands, 0,
                repeats ? &target->blocks[0]->parameters : &target->results, repeats);
}

static void verify_loop(const Verifier *verifier, const IrInstruction *loop) {
    const IrValues *parameters = &loop->blocks[0]->parameters;
    require(verifier, loop->operands.count && parameters->count, "a loop has no count or no index");
    IrType index = parameters->items[0]->type;
    const IrValue *count = loop->operands.items[0];
    require(verifier, index.lanes == 1 && index.scalar <= IR_I128, "the index is not an integer");
    require(verifier, !count || (count->type.scalar == index.scalar && count->type.lanes == 1),
            "the count is not of the index's type");
    verify_flow(verifier, &loop->operands, 1, parameters, 1);
    if (count) verify_flow(verifier, parameters, 1, &loop->results, 0);
}

static void verify_block_forms(const Verifier *verifier, const IrInstruction *owner) {
    IrOperation operation = owner->operation;
    bool has_parameters = operation == IR_LOOP || operation == IR_LAUNCH;
    size_t count = operation == IR_IF ? 2 : has_parameters || operation == IR_SCOPE;
    for (size_t i = 0; i < COUNT_OF(owner->blocks); i++) {
        const IrBlock *block = owner->blocks[i];
        require(verifier, (block != NULL) == (i < count), "the number of blocks is wrong");
        if (!block) continue;
        require(verifier, has_parameters || !block->parameters.count, "a block has parameters");
        require(verifier, ir_block_ends(block) || (operation != IR_LOOP && !owner->results.count),
                "a block falls out of a loop, or of an instruction with results");
    }
}

static void verify_launch(const Verifier *verifier, const IrInstruction *launch) {
    const IrValues *parameters = &launch->blocks[0]->parameters;
    if (is_high(verifier)) require(verifier, launch->operands.count == 3, "the grid is not 3-D");
    verify_flow(verifier, &launch->operands, is_high(verifier) ? 0 : 1, parameters,
                is_high(verifier) ? 0 : 2 + is_for_device(launch));
}

static void verify_block(Verifier *verifier, const IrBlock *block, const IrInstruction *owner);

static void verify_instruction(Verifier *verifier, const IrInstruction *instruction) {
    IrOperation operation = instruction->operation;
    const IrOperationInfo *info = &IR_OPERATIONS[operation];
    require(verifier, info->flags & verifier->level, "an operation belongs to the other level");
    for (size_t i = 0; i < instruction->operands.count; i++)
        if (instruction->operands.items[i] || operation != IR_LOOP || i > 0)
            verify_operand(verifier, instruction->operands.items[i]);
    verify_block_forms(verifier, instruction);

    if (operation == IR_LOOP)
        verify_loop(verifier, instruction);
    else if (operation == IR_REPEAT || operation == IR_EXIT)
        verify_jump(verifier, instruction);
    else
        verify_types(verifier, instruction);
    if (operation == IR_LAUNCH) verify_launch(verifier, instruction);
    verify_attributes(verifier, instruction);

    for (size_t i = 0; i < COUNT_OF(instruction->blocks) && instruction->blocks[i]; i++)
        verify_block(verifier, instruction->blocks[i], instruction);
    verifier->instruction = instruction;
    define(verifier, &instruction->results, IR_RESULT);
}

static void verify_block(Verifier *verifier, const IrBlock *block, const IrInstruction *owner) {
    Scope *outer = verifier->scope, *scope = NEW(verifier->context, Scope);
    *scope = (Scope){.outer = outer, .owner = owner, .is_open = true};
    if (owner) scope->launch = owner->operation == IR_LAUNCH ? owner : outer->launch;
    verifier->scope = scope;
    verifier->instruction = owner;
    define(verifier, &block->parameters, IR_PARAMETER);
    for (size_t i = 0; i < block->instructions.count; i++) {
        const IrInstruction *instruction = verifier->instruction = block->instructions.items[i];
        require(verifier,
                i + 1 == block->instructions.count ||
                    !(IR_OPERATIONS[instruction->operation].flags & IR_ENDS_BLOCK),
                "a block goes on after its end");
        verify_instruction(verifier, instruction);
    }
    scope->is_open = false;
    verifier->scope = outer;
}

void ir_verify(Context *context, const IrBlock *body, unsigned level, const char *pass) {
    Verifier verifier = {.context = context, .level = level, .pass = pass};
    require(&verifier, ir_block_ends(body), "the function does not end in a return");
    verify_block(&verifier, body, NULL);
}
