/* A variant is a copy of a launch, less the checks that its guards excuse, and with new variables
 * whose ranges are those that the guards grant. Ordinary ifs on the host choose among the copies,
 * so later stages need know nothing of guards. */
#include "prove/guards.h"

#include "sym/interval.h"

typedef struct Copier {
    IrProgram *program;
    const GuardedLaunch *source;
    IrVariant variant;
    Map copies; /* of values and instructions */
    SymRewriter rewriter;
} Copier;

/* ---- Copying ---- */

static void *copy_or_same(const Copier *copier, void *original) {
    void *copy = original ? map_get(&copier->copies, (uintptr_t)original) : NULL;
    return copy ? copy : original;
}

static Sym copy_leaf(void *user, Sym leaf) {
    if (sym_kind(leaf) != SYM_VARIABLE) return leaf;
    const IrValue *value = copy_or_same(user, sym_variable_of(leaf)->owner);
    return value->sym;
}

static IrValue *copy_operand(Copier *copier, IrValue *operand) {
    if (!is_exact(operand)) return copy_or_same(copier, operand);
    return ir_expression(copier->program, sym_rewrite(&copier->rewriter, operand->sym),
                         operand->type.lanes);
}

static SymVariable granted_facts(const Copier *copier, const IrValue *value) {
    if (!is_exact(value)) return (SymVariable){0};
    SymVariable facts = *sym_variable_of(value->sym);
    const Wish *wish = map_get(&copier->source->narrow.granted, (uintptr_t)value);
    if (!wish || copier->variant != IR_NARROW_VARIANT)
        wish = map_get(&copier->source->wide.granted, (uintptr_t)value);
    if (wish) facts.range = wish->range;
    return facts;
}

static void copy_result(Copier *copier, IrInstruction *owner, const IrValue *value) {
    map_set(copier->program->context, &copier->copies, (uintptr_t)value,
            ir_add_result(copier->program, owner, value->type, granted_facts(copier, value)));
}

static IrInstruction *copy_instruction(Copier *copier, const IrInstruction *instruction);

static IrBlock *copy_block(Copier *copier, IrInstruction *owner, const IrBlock *block) {
    IrProgram *program = copier->program;
    IrBlock *copy = NEW(program->context, IrBlock);
    for (size_t i = 0; i < block->parameters.count; i++) {
        const IrValue *value = block->parameters.items[i];
        map_set(program->context, &copier->copies, (uintptr_t)value,
                ir_add_parameter(program, owner, copy, value->type, granted_facts(copier, value)));
    }
    for (size_t i = 0; i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        if (!map_get(&copier->source->excused, (uintptr_t)instruction))
            ir_append(program, copy, copy_instruction(copier, instruction));
    }
    return copy;
}

/* An exit refers to its target's results only by position, so those can be made last, which keeps
 * ids in order of definition. */
static IrInstruction *copy_instruction(Copier *copier, const IrInstruction *instruction) {
    Context *context = copier->program->context;
    IrInstruction *copy = context_copy(context, instruction, 1, sizeof *instruction);
    if (block_count(instruction)) map_set(context, &copier->copies, (uintptr_t)instruction, copy);
    copy->operands = copy->results = (IrValues){0};
    copy->target = copy_or_same(copier, instruction->target);
    for (size_t i = 0; i < instruction->operands.count; i++)
        APPEND(context, copy->operands, copy_operand(copier, instruction->operands.items[i]));
    for (size_t i = 0; i < block_count(instruction); i++)
        copy->blocks[i] = copy_block(copier, copy, instruction->blocks[i]);
    for (size_t i = 0; i < instruction->results.count; i++)
        copy_result(copier, copy, instruction->results.items[i]);
    return copy;
}

IrInstruction *copy_launch(IrProgram *program, const IrInstruction *launch) {
    Copier copier = {program, &(GuardedLaunch){0},
                     .rewriter = {program->context, copy_leaf, &copier}};
    return copy_instruction(&copier, launch);
}

/* A host's value gets its narrower range by being named again, under the guard. */
static void rename_host_values(Copier *copier, IrBlock *block) {
    const Tier *tier = &copier->source->narrow;
    for (size_t i = 0; i < tier->wishes.count; i++) {
        IrValue *value = tier->wishes.items[i]->value;
        if (value->id >= copier->source->boundary.first_id ||
            !map_get(&tier->granted, (uintptr_t)value))
            continue;
        IrInstruction *name =
            ir_instruction(copier->program, IR_PERMUTE, copier->source->launch->span, &value, 1);
        copy_result(copier, name, value);
        ir_append(copier->program, block, name);
    }
}

/* ---- Choosing ---- */

static IrBlock *block_of(IrProgram *program, IrInstruction *instruction) {
    IrBlock *block = NEW(program->context, IrBlock);
    ir_append(program, block, instruction);
    return block;
}

static IrBlock *make_variant(IrProgram *program, GuardedLaunch *source, IrVariant variant) {
    Copier copier = {program, source, variant, .rewriter = {program->context, copy_leaf, &copier}};
    IrBlock *block = NEW(program->context, IrBlock);
    if (variant == IR_NARROW_VARIANT) rename_host_values(&copier, block);
    IrInstruction *launch = source->variants[variant] = copy_instruction(&copier, source->launch);
    launch->variant = variant;
    ir_append(program, block, launch);
    return block;
}

static IrBlock *choose(IrProgram *program, const GuardedLaunch *source, const Tier *tier,
                       IrBlock *fast, IrBlock *slow) {
    IrValue *condition = ir_expression(program, tier_condition(program->context, tier), 1);
    IrInstruction *choice = ir_instruction(program, IR_IF, source->launch->span, &condition, 1);
    choice->blocks[0] = fast;
    choice->blocks[1] = slow;
    return block_of(program, choice);
}

/* The launch as it stands is the slowest variant. */
static IrInstruction *choose_variant(IrProgram *program, GuardedLaunch *source,
                                     const Demand *demands) {
    tier_grant(program->context, &source->wide, demands);
    tier_grant(program->context, &source->narrow, demands);
    bool has_wide = source->excused.count || source->wide.granted.count;
    if (!has_wide && !source->narrow.granted.count) return source->launch;
    source->launch->variant = has_wide ? IR_CHECKED_VARIANT : IR_WIDE_VARIANT;
    source->variants[source->launch->variant] = source->launch;
    IrBlock *slowest = block_of(program, source->launch);
    IrBlock *block = has_wide ? make_variant(program, source, IR_WIDE_VARIANT) : slowest;
    if (source->narrow.granted.count)
        block = choose(program, source, &source->narrow,
                       make_variant(program, source, IR_NARROW_VARIANT), block);
    if (has_wide) block = choose(program, source, &source->wide, block, slowest);
    return block->instructions.items[0];
}

typedef struct Replacer {
    Guards *guards;
    const Demand *demands;
    Map sources;
    bool has_replaced;
} Replacer;

static void replace_launches(Replacer *replacer, const IrBlock *block) {
    for (size_t i = 0; i < block->instructions.count; i++) {
        IrInstruction **place = &block->instructions.items[i];
        GuardedLaunch *source = map_get(&replacer->sources, (uintptr_t)*place);
        if (source) {
            *place = choose_variant(replacer->guards->program, source, replacer->demands);
            replacer->has_replaced |= *place != source->launch;
            continue;
        }
        for (size_t j = 0; j < block_count(*place); j++)
            replace_launches(replacer, (*place)->blocks[j]);
    }
}

bool make_variants(Guards *guards, const Demand *demands) {
    Replacer replacer = {guards, demands};
    for (size_t i = 0; i < guards->launches.count; i++) {
        GuardedLaunch *source = guards->launches.items[i];
        map_set(guards->program->context, &replacer.sources, (uintptr_t)source->launch, source);
    }
    replace_launches(&replacer, &guards->program->body);
    return replacer.has_replaced;
}
