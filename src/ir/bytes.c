#include "ir/bytes.h"

#include "base/debugging.h"
#include "runtime/image.h"
#include <xxhash.h>

/* Cached code would ignore whatever is not carried. An instruction goes verbatim, so a new number
 * or flag in one needs nothing here; but a new pointer must be cleared in carry_attributes, and
 * carried. */
_Static_assert(sizeof(IrInstruction) == 240 && sizeof(IrValue) == 80 && sizeof(Pattern) == 144 &&
                   sizeof(IrProgram) == 344,
               "see that what was added is carried below, and then correct these sizes");

typedef struct Walk {
    Carrier *carrier;
    IrProgram *program;
    bool is_high;
    bool has_spans;    /* low IR needs them only for line tables */
    size_t count;      /* of the records so far */
    Map numbers;       /* writing: from each record so far to its number */
    LIST(void *) seen; /* reading: the other way */
} Walk;

/* ---- Records that several others point to ---- */

enum { NO_RECORD, NEW_RECORD, FIRST_NUMBER };

static void remember(Walk *walk, void *record) {
    Context *context = walk->carrier->context;
    uintptr_t number = FIRST_NUMBER + walk->count++;
    if (walk->carrier->next)
        APPEND(context, walk->seen, record);
    else /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds a number */
        map_set(context, &walk->numbers, (uintptr_t)record, (void *)number);
}

/* Gives the record, which may be NULL. Where it is new, its fields must be carried next. With no
 * `is_new`, one that has not been met is carried as NULL. */
static void *carry_reference(Walk *walk, const void *record, size_t size, bool *is_new) {
    Carrier *carrier = walk->carrier;
    uint64_t number = record ? (uintptr_t)map_get(&walk->numbers, (uintptr_t)record) : NO_RECORD;
    if (record && !number && is_new) number = NEW_RECORD;
    CARRY(number);
    if (is_new) *is_new = number == NEW_RECORD;
    void *found = (void *)record;
    if (number == NEW_RECORD) remember(walk, found = carrier_room(carrier, record, 1, size));
    return carrier->next && number >= FIRST_NUMBER ? walk->seen.items[number - FIRST_NUMBER]
                                                   : found;
}

/* For writing alone: whether what is at this address has yet to be described. */
static bool is_first_mention(Walk *walk, const void *record) {
    bool is_new;
    carry_reference(walk, record, 0, &is_new);
    return is_new;
}

/* ---- What only high IR has ---- */

static void carry_value(Walk *walk, IrValue **place);

static void describe_wide(Walk *walk, Wide value) {
    carry_verbatim(walk->carrier, &value, sizeof value);
}

static void describe_variable(Walk *walk, SymVariable variable) {
    Carrier *carrier = walk->carrier;
    IrValue *owner = variable.id ? variable.owner : NULL;
    carry_string(carrier, &variable.name);
    CARRY(variable.id);
    describe_wide(walk, variable.range.low);
    describe_wide(walk, variable.range.high);
    describe_wide(walk, variable.divisor);
    carry_value(walk, &owner);
}

static void describe_sym(Walk *walk, Sym sym);

static void describe_sum(Walk *walk, SymSum sum) {
    describe_wide(walk, sum.constant);
    carry_number(walk->carrier, sum.term_count);
    for (const SymTerm *term = sum.terms; term < sum.terms + sum.term_count; term++) {
        describe_wide(walk, term->coefficient);
        carry_number(walk->carrier, term->factor_count);
        for (uint32_t i = 0; i < term->factor_count; i++) describe_sym(walk, term->factors[i]);
    }
}

static void describe_sym(Walk *walk, Sym sym) {
    Carrier *carrier = walk->carrier;
    if (carry_number(carrier, sym_is_small(sym) ? sym.word : 0)) return;
    if (!is_first_mention(walk, (void *)sym.word)) return; /* NOLINT(performance-no-int-to-ptr) */
    carry_number(carrier, sym_lanes(sym));
    switch (carry_number(carrier, sym_kind(sym))) {
    case SYM_CONSTANT: describe_wide(walk, sym_value(sym)); break;
    case SYM_SUM: describe_sum(walk, sym_sum(sym)); break;
    case SYM_VARIABLE: describe_variable(walk, *sym_variable_of(sym)); break;
    case SYM_TABLE:
        carry_bytes(carrier, sym_table_values(sym), sym_lanes(sym) * sizeof(int64_t));
        break;
    case SYM_BASIS: carry_number(carrier, sym_basis_index(sym)); break;
    default:
        for (uint32_t i = 0; i < sym_operand_count(sym); i++)
            describe_sym(walk, sym_operand(sym, i));
    }
}

static void describe_span(Walk *walk, Span span) {
    Carrier *carrier = walk->carrier;
    CARRY(span.start);
    CARRY(span.end);
    if (!is_first_mention(walk, span.source)) return;
    Source source = *span.source;
    XXH128_hash_t text = XXH3_128bits(source.text, source.length);
    carry_verbatim(carrier, &text, sizeof text);
    carry_string(carrier, &source.file);
    CARRY(source.is_library);
}

static void describe_message(Walk *walk, const Message *message) {
    if (!is_first_mention(walk, message)) return;
    carry_number(walk->carrier, message->status);
    describe_span(walk, message->span);
    carry_number(walk->carrier, message->pieces.count);
    for (size_t i = 0; i < message->pieces.count; i++) {
        MessagePiece piece = message->pieces.items[i];
        carry_piece(walk->carrier, &piece);
    }
}

/* The values that a pattern was pinned to are constants in the program. */
static void describe_pattern(Walk *walk, const Pattern *pattern) {
    Carrier *carrier = walk->carrier;
    const char *path = pattern->path, *partner = pattern->in_place ? pattern->in_place->path : NULL;
    uint64_t facts[] = {pattern->kind,           pattern->pinned,
                        pattern->count,          pattern->dtype,
                        (uint64_t)pattern->rank, (uint64_t)pattern->unit_mode,
                        pattern->written,        pattern->read};
    carry_verbatim(carrier, facts, sizeof facts);
    carry_string(carrier, &path);
    carry_string(carrier, &partner);
    carry_bytes(carrier, pattern->extents, (size_t)pattern->rank * sizeof(int64_t));
    for (size_t i = 0; i < pattern->count; i++) describe_pattern(walk, &pattern->items[i]);
}

static void describe_form(Walk *walk, const ResultForm *form) {
    uint64_t facts[] = {form->kind, form->count, form->dtype, (uint64_t)form->rank};
    carry_verbatim(walk->carrier, facts, sizeof facts);
    for (size_t i = 0; i < form->count; i++) describe_form(walk, &form->items[i]);
}

/* ---- Values and instructions ---- */

static void carry_value(Walk *walk, IrValue **place) {
    Carrier *carrier = walk->carrier;
    bool is_new;
    IrValue *value = *place = carry_reference(walk, *place, sizeof **place, &is_new);
    if (!is_new) return;
    CARRY(value->kind);
    CARRY(value->type.scalar);
    CARRY(value->type.lanes);
    carry_verbatim(carrier, &value->real, sizeof value->real);
    carry_verbatim(carrier, &value->integer, sizeof value->integer);
    if (carry_number(carrier, value->table != NULL))
        value->table = carry_bytes(carrier, value->table, value->type.lanes * sizeof(int64_t));
    value->instruction = carry_reference(walk, value->instruction, 0, NULL);
    if (walk->is_high) {
        CARRY(value->id);
        describe_sym(walk, value->sym);
    } else if (carry_number(carrier, value->id != 0) && carrier->next) {
        value->id = ++walk->program->value_count;
    }
}

static void carry_values(Walk *walk, IrValues *values) {
    Carrier *carrier = walk->carrier;
    CARRY(values->count);
    ROOM_FOR(values->items, values->count);
    for (size_t i = 0; i < values->count; i++) carry_value(walk, &values->items[i]);
}

static void carry_attributes(Carrier *carrier, IrInstruction *instruction) {
    IrInstruction plain = *instruction;
    plain.span = (Span){0};
    plain.operands = plain.results = (IrValues){0};
    plain.blocks[0] = plain.blocks[1] = NULL;
    plain.target = NULL;
    plain.lanes = NULL;
    plain.message = NULL;
    plain.name = NULL;
    plain.hint_if = SYM_NONE;
    plain.atom = NULL;
    plain.on_behalf_of = NULL;
    plain.assembly = NULL;
    plain.trusts = NULL;
    carry_verbatim(carrier, carrier->next ? instruction : &plain, sizeof plain);
    carry_string(carrier, &instruction->name);
    carry_string(carrier, &instruction->trusts);
    /* Atoms are rows of constant tables, which a build keeps the same distance apart. */
    if (!carry_number(carrier, instruction->atom != NULL)) return;
    uintptr_t distance = (uintptr_t)instruction->atom - (uintptr_t)ATOMS;
    CARRY(distance);
    instruction->atom = (const Atom *)((uintptr_t)ATOMS + distance); /* NOLINT(*-no-int-to-ptr) */
}

static void carry_assembly(Walk *walk, IrInstruction *instruction) {
    Carrier *carrier = walk->carrier;
    IrAssembly *assembly = ROOM_FOR(instruction->assembly, 1);
    carry_string(carrier, &assembly->text);
    carry_string(carrier, &assembly->constraints);
    carry_location(carrier, &assembly->location);
    size_t count = instruction->results.count + instruction->operands.count;
    if (walk->is_high) carry_bytes(carrier, assembly->dtypes, count * sizeof(Dtype));
}

static void carry_span(Walk *walk, Span *span) {
    Carrier *carrier = walk->carrier;
    bool is_new;
    Source *source = carry_reference(walk, span->source, sizeof *source, &is_new);
    span->source = source;
    CARRY(span->start);
    if (!is_new) return;
    carry_string(carrier, &source->file);
    source->text = carry_bytes(carrier, source->text, CARRY(source->length));
}

static void carry_block(Walk *walk, IrBlock **place);

static void carry_instruction(Walk *walk, IrInstruction **place) {
    Carrier *carrier = walk->carrier;
    IrInstruction *instruction = ROOM_FOR(*place, 1);
    remember(walk, instruction);
    carry_attributes(carrier, instruction);
    instruction->target = carry_reference(walk, instruction->target, 0, NULL);
    carry_values(walk, &instruction->operands);
    for (size_t i = 0; i < COUNT_OF(instruction->blocks); i++)
        if (carry_number(carrier, instruction->blocks[i] != NULL))
            carry_block(walk, &instruction->blocks[i]);
    carry_values(walk, &instruction->results);
    if (carry_number(carrier, instruction->lanes != NULL))
        instruction->lanes =
            carry_bytes(carrier, instruction->lanes,
                        instruction->results.items[0]->type.lanes * sizeof(uint32_t));
    if (carry_number(carrier, instruction->assembly != NULL)) carry_assembly(walk, instruction);
    if (walk->has_spans) carry_span(walk, &instruction->span);
    if (!walk->is_high) return;
    describe_span(walk, instruction->span);
    describe_message(walk, instruction->message);
    describe_sym(walk, instruction->hint_if);
    carry_value(walk, &instruction->on_behalf_of);
}

static void carry_block(Walk *walk, IrBlock **place) {
    Carrier *carrier = walk->carrier;
    IrBlock *block = ROOM_FOR(*place, 1);
    carry_values(walk, &block->parameters);
    size_t count = CARRY(block->instructions.count);
    ROOM_FOR(block->instructions.items, count);
    for (size_t i = 0; i < count; i++) carry_instruction(walk, &block->instructions.items[i]);
}

void ir_carry_kernel(Carrier *carrier, IrProgram *program, IrBlock **body) {
    bool has_spans = carry_number(carrier, debugging_folder() != NULL);
    carry_block(&(Walk){carrier, program, .has_spans = has_spans}, body);
}

void ir_describe(Carrier *carrier, IrProgram *program) {
    Walk walk = {carrier, program, .is_high = true};
    IrBlock *body = &program->body;
    carry_string(carrier, &program->name);
    CARRY(program->signature.magnitude);
    describe_pattern(&walk, &program->signature.arguments);
    describe_form(&walk, &program->signature.result);
    carry_block(&walk, &body);
}
