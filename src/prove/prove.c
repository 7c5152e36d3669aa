/* Laws that every rule keeps:
 *  - The program that counts is the one with all of its checks, less those that the language voids
 *    for modular arithmetic. Those go first, so nothing is ever concluded from them.
 *  - A fact or a range is true of every run of that program, at the moment that it is used, and
 *    rests only on what has happened before. So a check that is proved never fails there, removing
 *    it changes no run, and any number of them can go at once: no proof can lean on itself.
 *  - A variable's range holds wherever the variable is known, so it may simplify any Sym.
 *  - A fact holds only where it was learnt, so it decides conditions, and never changes the form of
 *    a value. Every Sym can still be evaluated anywhere that its variables are known.
 *  - A guard is part of a proof that is left to the host. A variant that assumes it runs only if it
 *    holds, and there the same argument applies. So all variants do the same.
 *  - Every search has a fixed budget, and giving up only leaves a check in place. */
#include "prove/prove.h"

#include "prove/explain.h"
#include "prove/joins.h"
#include "prove/prover.h"
#include "prove/repack.h"
#include "prove/usage.h"
#include "sym/interval.h"

/* Of one mask or check, that are tried one by one. */
enum { CONJUNCT_LIMIT = 32, MASK_OPERAND = 2 };

typedef struct Settler {
    IrProgram *program;
    Walk walk;
    SymRewriter rewriter;
    Flow flow;
    int conjuncts_left;
    Guards *guards; /* NULL when none are wanted */
    Ledger *ledger; /* NULL when no explanation is */
} Settler;

static void set_operand(Settler *settler, IrValue **operand, Sym sym) {
    if (!sym_same((*operand)->sym, sym))
        *operand = ir_expression(settler->program, sym, (*operand)->type.lanes);
}

static Sym value_if_single(void *user, Sym leaf) {
    Range range = sym_range(user, leaf);
    return range_is_single(range) ? sym_constant(user, range.low) : leaf;
}

/* ---- Conditions ---- */

/* With one side proved, the other alone will do, if it can be computed alone. */
static Sym unproved_side(Settler *settler, Sym within) {
    Context *context = settler->program->context;
    Sym a = sym_operand(within, 0), low = sym_operand(within, 1), high = sym_operand(within, 2);
    bool is_above = is_proved_at_most(&settler->walk.facts, low, a);
    bool is_below = is_proved_at_most(&settler->walk.facts, a, high);
    if (is_above == is_below) return is_above ? sym_small(1) : within;
    Sym margin = is_above ? sym_subtract(context, high, a) : sym_subtract(context, a, low);
    return range_is_bounded(sym_range(context, margin))
               ? sym_less_equal(context, sym_small(0), margin)
               : within;
}

static Sym unproved_part(Settler *settler, Sym condition) {
    Context *context = settler->program->context;
    if (sym_is_constant(condition) || settler->conjuncts_left <= 0) return condition;
    if (sym_is_logical(context, condition, SYM_AND)) {
        Sym first = unproved_part(settler, sym_operand(condition, 0));
        return sym_and(context, first, unproved_part(settler, sym_operand(condition, 1)));
    }
    settler->conjuncts_left--;
    if (sym_kind(condition) == SYM_WITHIN) return unproved_side(settler, condition);
    return is_proved(&settler->walk.facts, condition, true) ? sym_small(1) : condition;
}

static void drop_proved(Settler *settler, IrValue **condition) {
    settler->conjuncts_left = CONJUNCT_LIMIT;
    set_operand(settler, condition, unproved_part(settler, (*condition)->sym));
}

/* ---- Branches ---- */

/* Marks the block's sites as dropped, or as kept after all. Returns whether something with results
 * that stays has then lost its last exit. */
static bool mark_dropped(const Flow *flow, const IrBlock *block, bool is_dropped) {
    bool strands = false;
    for (size_t i = 0; i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        Site *site = flow_site(flow, instruction);
        if (!site) continue;
        site->is_dropped = is_dropped;
        if (instruction->operation == IR_EXIT && instruction->target->results.count) {
            Site *target = flow_site(flow, instruction->target);
            target->dropped_jump_count += is_dropped ? 1 : (size_t)-1;
            strands |= !target->is_dropped && target->dropped_jump_count == target->jumps.count;
        }
        for (size_t j = 0; j < block_count(instruction); j++)
            strands |= mark_dropped(flow, instruction->blocks[j], is_dropped);
    }
    return strands;
}

/* A decided if becomes a scope, unless that would leave results that nothing gives. */
static void settle_branch(Settler *settler, IrInstruction *branch) {
    IrValue **condition = &branch->operands.items[0];
    drop_proved(settler, condition);
    if (is_proved(&settler->walk.facts, (*condition)->sym, false))
        set_operand(settler, condition, sym_small(0));
    if (!sym_is_constant((*condition)->sym)) return;
    int taken = sym_is((*condition)->sym, 0);
    if (mark_dropped(&settler->flow, branch->blocks[!taken], true)) {
        mark_dropped(&settler->flow, branch->blocks[!taken], false);
        return;
    }
    branch->operation = IR_SCOPE;
    branch->operands.count = 0;
    branch->blocks[0] = branch->blocks[taken];
    branch->blocks[1] = NULL;
}

/* ---- The pass ---- */

static bool settle(void *user, IrInstruction *instruction) {
    Settler *settler = user;
    IrValue **operands = instruction->operands.items;
    bool lacks_count = instruction->operation == IR_LOOP && !operands[0];
    for (size_t i = lacks_count; i < instruction->operands.count; i++)
        if (operands[i]->type.scalar == IR_EXACT)
            set_operand(settler, &operands[i], sym_rewrite(&settler->rewriter, operands[i]->sym));
    switch (instruction->operation) {
    case IR_CHECK: drop_proved(settler, &operands[0]); break;
    case IR_LOAD:
    case IR_STORE: drop_proved(settler, &operands[MASK_OPERAND]); break;
    case IR_IF: settle_branch(settler, instruction); break;
    default: break;
    }
    Sym guard = sym_small(0);
    if (settler->guards) guard = guards_visit(settler->guards, &settler->walk.facts, instruction);
    if (settler->ledger) ledger_note(settler->ledger, instruction, guard);
    /* What a guarded check would prove gets the guard itself, which is simpler to read and test. */
    return sym_is(guard, 0);
}

static void leave(void *user, IrInstruction *instruction) {
    const Settler *settler = user;
    if (settler->guards) guards_leave(settler->guards, instruction);
}

static void settle_program(IrProgram *program, Guards *guards, Ledger *ledger) {
    Context *context = program->context;
    Joins joins = joins_find(program);
    Settler settler = {
        .program = program,
        .walk = {{context}, joins_solve(program, &joins), settle, leave, &settler},
        .rewriter = {.context = context, .replace = value_if_single, .user = context},
        .flow = flow_find(program),
        .guards = guards,
        .ledger = ledger,
    };
    walk_block(&settler.walk, &program->body);
}

static Usage clean_up(IrProgram *program) {
    Usage usage = usage_find(program);
    remove_unused(&usage);
    return usage;
}

static void void_modular_checks(const Usage *usage) {
    wrap_modular_values(usage);
    remove_unused(usage);
}

void prove_void_modular_checks(IrProgram *program) {
    Usage usage = usage_find(program);
    void_modular_checks(&usage);
}

void prove_program(IrProgram *program, ProveOptions options) {
    Usage usage = usage_find(program);
    Ledger *ledger = options.explanation ? ledger_open(&usage) : NULL;
    void_modular_checks(&usage);
    if (options.repacks) repack_arguments(program);

    Guards guards = {.program = program, .fastest = options.fastest};
    settle_program(program, options.fastest == IR_CHECKED_VARIANT ? NULL : &guards, ledger);
    usage = clean_up(program);
    if (make_variants(&guards, usage.demands)) {
        settle_program(program, NULL, NULL);
        clean_up(program);
    }
    if (ledger) ledger_print(ledger, &guards, options.explanation);
    if (ledger && options.occasion.arguments)
        print_forecast(&guards, options.occasion, options.explanation);
}
