#include "ir/convergence.h"

#include "ir/uniformity.h"
#include "target/hopper.h"

static const char HELP[] =
    "move it out of the branch, and put only the work under the condition; or decide by a vote, "
    "such as mt.block_count or mt.warp_any";

typedef struct Rule {
    IrProgram *program;
    const IrInstruction *launch;
    uint32_t warp_size;
    Uniformity *in_block, *in_warp;
    Map needs; /* from a branch to the operation that needs the most threads to agree on it */
} Rule;

static bool needs_block(const IrInstruction *instruction) {
    const HopperAtom *atom = hopper_atom(instruction->atom);
    return atom ? atom->team == TEAM_CLUSTER : ir_is_barrier(instruction) && !instruction->threads;
}

static bool needs_warp(const IrInstruction *instruction) {
    if (hopper_atom(instruction->atom)) return hopper_atom(instruction->atom)->team != TEAM_THREAD;
    if (instruction->operation == IR_ATOM) return atom_needs_warp(instruction->atom);
    return IR_OPERATIONS[instruction->operation].flags & IR_COLLECTIVE;
}

static uint32_t group_of(const Rule *rule, const IrInstruction *need) {
    return needs_block(need) ? rule->launch->threads : rule->warp_size;
}

/* The hardware takes one address for a wave, and puts each lane's bytes after the last lane's. */
static void require_lanes_in_order(const Rule *rule, const IrInstruction *store) {
    Context *context = rule->program->context;
    const IrValue *thread = thread_of(rule->launch);
    Sym lane = sym_modulo(context, thread ? thread->sym : sym_small(0), sym_small(rule->warp_size));
    Sym step = sym_small(store->atom->bytes / dtype_bytes(store->dtype));
    Sym base =
        sym_subtract(context, store->operands.items[1]->sym, sym_multiply(context, lane, step));
    if (thread && !is_varying_sym(rule->in_warp, base) &&
        !is_varying(rule->in_warp, store->operands.items[0]))
        return;
    fail_at(context, MUNTIN_COMPILE_ERROR, store->span,
            "let each thread's destination follow that of the thread before it; to swizzle, "
            "permute the sources",
            "'%s' puts each lane's %d bytes after the last lane's, but this destination is not "
            "known to lie so",
            store->atom->name, store->atom->bytes);
}

static bool is_direct_load(const IrInstruction *instruction) {
    return instruction->operation == IR_STORE && atom_is_direct_load(instruction->atom);
}

static void find_needs(Rule *rule, const IrBlock *block) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        IrInstruction *instruction = block->instructions.items[i];
        find_needs(rule, instruction->blocks[0]);
        find_needs(rule, instruction->blocks[1]);
        if (is_direct_load(instruction)) require_lanes_in_order(rule, instruction);
        if (!needs_warp(instruction)) continue;
        const IrInstruction *branch =
            parting_branch(needs_block(instruction) ? rule->in_block : rule->in_warp, instruction);
        const IrInstruction *known = branch ? map_get(&rule->needs, (uintptr_t)branch) : NULL;
        if (branch && (!known || group_of(rule, instruction) > group_of(rule, known)))
            map_set(rule->program->context, &rule->needs, (uintptr_t)branch, instruction);
    }
}

/* ---- Messages ---- */

static const char *cause_of(const IrInstruction *need) {
    if (needs_block(need)) return "only some threads of the block reach this barrier";
    return need->operation == IR_BARRIER ? "only some threads of a warp reach this barrier"
                                         : "only some threads of a warp reach this warp operation";
}

static const char *note_on(const IrInstruction *branch) {
    return branch->operation == IR_LOOP ? "they take different numbers of turns of this loop:"
                                        : "they part at this branch:";
}

static const Message *message_of(Context *context, const IrInstruction *need,
                                 const IrInstruction *branch) {
    Message *message = NEW(context, Message);
    *message = (Message){MUNTIN_KERNEL_FAULT, need->span};
    const char *texts[] = {[MESSAGE_CAUSE] = cause_of(need),
                           [MESSAGE_NOTE] =
                               string_format(context, "%s\n%s", note_on(branch),
                                             span_locate(context, branch->span).excerpt),
                           [MESSAGE_HELP] = HELP};
    for (MessageSection section = 0; section < COUNT_OF(texts); section++)
        APPEND(context, message->pieces, (MessagePiece){section, PIECE_TEXT, texts[section]});
    return message;
}

/* ---- What is certain ---- */

static Sym every_thread(void *user, Sym leaf) {
    const Rule *rule = user;
    const IrValue *thread = thread_of(rule->launch);
    if (!thread || !sym_same(leaf, thread->sym)) return leaf;
    Context *context = rule->program->context;
    int64_t *numbers = NEW_ARRAY(context, int64_t, rule->launch->threads);
    for (uint32_t i = 0; i < rule->launch->threads; i++) numbers[i] = i;
    return sym_table(context, numbers, rule->launch->threads);
}

/* A warp that would part may never come here, if the block has parted already. */
static bool surely_parts(Rule *rule, const IrInstruction *branch, uint32_t group) {
    Context *context = rule->program->context;
    Sym decider = sym_substitute(context, branch->operands.items[0]->sym, every_thread, rule);
    if (sym_kind(decider) != SYM_TABLE) return false;
    const int64_t *values = sym_table_values(decider);
    uint32_t parted = 0;
    for (uint32_t first = 0; first < rule->launch->threads; first += group) {
        bool differs = false;
        for (uint32_t i = 1; i < group; i++) differs |= values[first + i] != values[first];
        parted += differs;
    }
    return parting_branch(rule->in_block, branch) ? parted * group == rule->launch->threads
                                                  : parted > 0;
}

static noreturn void refuse(Context *context, const IrInstruction *need,
                            const IrInstruction *branch) {
    fail_with(context, &(Diagnostic){.status = MUNTIN_COMPILE_ERROR,
                                     .cause = cause_of(need),
                                     .location = span_locate(context, need->span),
                                     .note = note_on(branch),
                                     .note_excerpts = {span_locate(context, branch->span).excerpt},
                                     .help = HELP});
}

/* ---- Votes ---- */

/* Only a numbered barrier comes here otherwise: all else that a warp does has asked for this. */
static void require_whole_warps(const Rule *rule, const IrInstruction *need) {
    if (rule->launch->threads % group_of(rule, need) == 0) return;
    fail_at(rule->program->context, MUNTIN_COMPILE_ERROR, need->span,
            "launch it with block= a multiple of mt.target.warp_size",
            "whole warps must vote on reaching this barrier, but the block has %u threads",
            rule->launch->threads);
}

/* Inserts two instructions. */
static void insert_vote(const Rule *rule, IrBlock *block, size_t position, Sym condition,
                        const IrInstruction *need, const IrInstruction *branch) {
    IrProgram *program = rule->program;
    Context *context = program->context;
    bool tallies = needs_block(need);
    Range range =
        tallies ? (Range){0, rule->launch->threads} : range_of_bits((int)rule->warp_size, false);
    IrValue *operand = ir_expression(program, condition, 1);
    IrInstruction *vote =
        ir_instruction(program, tallies ? IR_TALLY : IR_BALLOT, need->span, &operand, 1);
    Sym votes =
        ir_add_result(program, vote, (IrType){IR_EXACT, 1}, (SymVariable){.range = range})->sym;
    Sym is_unanimous = sym_or(context, sym_not(context, votes),
                              sym_equal(context, votes, sym_constant(context, range.high)));
    operand = ir_expression(program, is_unanimous, 1);
    IrInstruction *check = ir_instruction(program, IR_CHECK, need->span, &operand, 1);
    check->message = message_of(context, need, branch);
    ir_insert(program, block, position, check);
    ir_insert(program, block, position, vote);
}

/* A loop's threads vote on the first turn before it, and on each other during the one before. */
static void agree_on(Rule *rule, IrBlock *block, size_t position, const IrInstruction *need) {
    Context *context = rule->program->context;
    IrInstruction *branch = block->instructions.items[position];
    require_whole_warps(rule, need);
    if (surely_parts(rule, branch, group_of(rule, need))) refuse(context, need, branch);
    Sym decider = branch->operands.items[0]->sym;
    branch->threads = group_of(rule, need);
    if (branch->operation == IR_LOOP) {
        Sym next = sym_add(context, branch->blocks[0]->parameters.items[0]->sym, sym_small(1));
        insert_vote(rule, branch->blocks[0], 0, sym_less(context, next, decider), need, branch);
        decider = sym_less(context, sym_small(0), decider);
    }
    insert_vote(rule, block, position, decider, need, branch);
}

static void add_votes(Rule *rule, IrBlock *block) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        const IrInstruction *need = map_get(&rule->needs, (uintptr_t)instruction);
        if (need) agree_on(rule, block, i, need);
        while (block->instructions.items[i] != instruction) i++;
        add_votes(rule, instruction->blocks[0]);
        add_votes(rule, instruction->blocks[1]);
    }
}

/* ---- The pass ---- */

static bool has_collective(const IrBlock *block) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        if (needs_warp(instruction) || is_direct_load(instruction) ||
            has_collective(instruction->blocks[0]) || has_collective(instruction->blocks[1]))
            return true;
    }
    return false;
}

/* Each round settles the outermost branches, and so brings the next ones to light. */
static void settle_launch(IrProgram *program, const IrInstruction *launch, uint32_t warp_size) {
    for (;;) {
        Rule rule = {program, launch, warp_size,
                     uniformity_find(program, launch, launch->threads, warp_size),
                     uniformity_find(program, launch, warp_size, warp_size)};
        find_needs(&rule, launch->blocks[0]);
        if (!rule.needs.count) return;
        add_votes(&rule, launch->blocks[0]);
    }
}

void require_convergence(IrProgram *program, uint32_t warp_size) {
    IrInstructions launches = ir_launches(program);
    for (size_t i = 0; i < launches.count; i++)
        if (launches.items[i]->threads > 1 && has_collective(launches.items[i]->blocks[0]))
            settle_launch(program, launches.items[i], warp_size);
}
