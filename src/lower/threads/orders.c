/* Chooses the order in which a staging kernel's pieces are turned.
 *
 * Lines that are a multiple of 4 KB apart share a set of the first cache, which holds 8 or 12.
 * Where rows are about that far apart, a square's 16 push each other out, and each waits for the
 * one before. A strip follows only 8 rows of such a tensor, through several blocks and so through
 * many sets. It crosses many rows of the other tensor, whose lines should stay until the next strip
 * has had the rest of them; so elsewhere squares are as fast or faster. Where they would not stay
 * either, a relay follows each tensor in turn, at the cost of a pass through scratch memory.
 *
 * Each order is a launch of its own, and a call compiles only the one that its strides choose. */
#include "lower/threads/planner.h"

#include "lower/threads/widening.h"
#include "prove/arguments.h"

enum { WAY_BYTES = 4096 };

/* The bytes by which rows may miss such a distance, and still be slower in squares than in strips.
 */
enum { LOAD_SLACK = 4, STORE_SLACK = 8, MOST_SLACK = 12 };

/* ---- Which order ---- */

static Sym step_of(const Planner *planner, const IrInstruction *access, int axis) {
    return step_along(planner->context, planner->staging->launch, access, axis);
}

/* False unless the tiles lie side by side along two axes, in rows whose strides the host knows. */
static bool find_roles(Planner *planner) {
    Context *context = planner->context;
    const Staging *staging = planner->staging;
    const IrInstruction *accesses[] = {[RESULT_ROWS] = staging->store,
                                       [SOURCE_ROWS] = staging->load};
    int *axes = planner->axes;
    for (Role role = RESULT_ROWS; role < NEITHER; role++)
        while (!sym_is(step_of(planner, accesses[role], axes[role]), tile_along(planner, role)))
            if (++axes[role] == AXES) return false;
    axes[NEITHER] = 0 + 1 + 2 - axes[RESULT_ROWS] - axes[SOURCE_ROWS];
    for (Role role = RESULT_ROWS; role < NEITHER; role++) {
        Sym step = step_of(planner, accesses[role], axes[other_than(role)]);
        if (sym_lanes(step) > 1 ||
            sym_newest(step) >= staging->launch->blocks[0]->parameters.items[0]->id)
            return false;
        Sym stride =
            sym_floor_divide(context, step, sym_small(tile_along(planner, other_than(role))));
        planner->pitches[role] =
            sym_multiply(context, stride, sym_small(dtype_bytes(accesses[role]->dtype)));
    }
    return axes[RESULT_ROWS] != axes[SOURCE_ROWS];
}

/* Whether the pitch is a multiple of the period, and from `least` to `most` bytes more. */
static Sym exceeds(Context *context, Sym pitch, int64_t period, int64_t least, int64_t most) {
    Sym phase =
        sym_modulo(context, sym_subtract(context, pitch, sym_small(least)), sym_small(period));
    return sym_less_equal(context, phase, sym_small(most - least));
}

static Sym is_near(Context *context, Sym pitch, int64_t period, int64_t slack) {
    return exceeds(context, pitch, period, -slack, slack);
}

/* Rows that start inside a line have twice as many in the set. */
static Sym is_just_off(Context *context, Sym pitch, int64_t slack) {
    Sym is_off = sym_not(context, is_near(context, pitch, WAY_BYTES, 0));
    return sym_and(context, is_off, is_near(context, pitch, WAY_BYTES, slack));
}

/* Spares other calls the closer tests. Rows that share a line are not crowded, though near 0. */
static Sym may_be_crowded(const Planner *planner) {
    Context *context = planner->context;
    Sym any = sym_small(0), line = sym_small(TARGET_LINE_BYTES);
    for (Role role = RESULT_ROWS; role < NEITHER; role++) {
        Sym pitch = planner->pitches[role];
        Sym is_short = sym_within(context, pitch, sym_negate(context, line), line);
        any = sym_or(context, any,
                     sym_and(context, sym_not(context, is_short),
                             is_near(context, pitch, WAY_BYTES / 2, MOST_SLACK)));
    }
    return any;
}

/* Pitches that are a little too long are slower than those that are a little short. */
static Sym is_result_crowded(const Planner *planner) {
    Context *context = planner->context;
    Sym result = planner->pitches[RESULT_ROWS];
    return sym_or(context, exceeds(context, result, WAY_BYTES, -STORE_SLACK, MOST_SLACK),
                  exceeds(context, result, WAY_BYTES / 2, 1, STORE_SLACK));
}

static Sym falls_into_eight_sets(Context *context, Sym pitch) {
    return is_near(context, pitch, WAY_BYTES / 8, 0);
}

/* Where the result is too large for the caches. */
static Sym may_stream(const Planner *planner) {
    const IrInstruction *store = planner->staging->store;
    return store->hint_if.word ? store->hint_if : sym_small(store->streaming);
}

/* Memory would idle between its two passes, so it serves only within the caches. */
static Sym needs_relay(const Planner *planner) {
    Context *context = planner->context;
    Sym source = planner->pitches[SOURCE_ROWS];
    Sym is_source_crowded = sym_or(context, falls_into_eight_sets(context, source),
                                   is_near(context, source, WAY_BYTES / 4, LOAD_SLACK));
    Sym are_both = sym_and(context, is_result_crowded(planner), is_source_crowded);
    return sym_and(context, are_both, sym_not(context, may_stream(planner)));
}

/* Only the worst pitches are slow enough to repay crossing a source that falls into eight sets. */
static Sym follows_result(const Planner *planner) {
    Context *context = planner->context;
    Sym may_cross = sym_not(context, falls_into_eight_sets(context, planner->pitches[SOURCE_ROWS]));
    return sym_or(context, is_just_off(context, planner->pitches[RESULT_ROWS], STORE_SLACK),
                  sym_and(context, is_result_crowded(planner), may_cross));
}

/* Its stores fill only part of a line. So they cannot stream, and are several times slower unless
 * those lines stay, which they do not if every few rows come back to one set. */
static Sym follows_source(const Planner *planner) {
    Context *context = planner->context;
    Sym result = planner->pitches[RESULT_ROWS];
    Sym loses =
        sym_and(context, may_stream(planner), is_near(context, result, TARGET_LINE_BYTES, 0));
    for (int64_t rows = 1; rows <= STRIP_ROWS; rows++) {
        Sym distance = sym_multiply(context, result, sym_small(rows));
        loses = sym_or(context, loses, is_near(context, distance, WAY_BYTES, STORE_SLACK));
    }
    return sym_and(context, is_just_off(context, planner->pitches[SOURCE_ROWS], LOAD_SLACK),
                   sym_not(context, loses));
}

/* ---- The host's code ---- */

/* Gives the block that runs if the condition holds. */
static IrBlock *append_if(Planner *planner, IrBlock *host, Sym condition) {
    if (sym_is(condition, 1)) return host;
    Writer *writer = &planner->writer;
    IrInstruction *choice = write_construct(writer, IR_IF, write_scalar(writer, condition));
    ir_append(writer->program, host, choice);
    return choice->blocks[0];
}

static void launch_and_leave(Planner *planner, IrBlock *host, IrInstruction *launch) {
    planner->writer.block = host;
    write_append(&planner->writer, launch);
    write_jump(&planner->writer, planner->scope, (IrValues){0});
}

static void offer_other_orders(Planner *planner, IrBlock *host) {
    Sym may = find_roles(planner) ? may_be_crowded(planner) : sym_small(0);
    if (sym_is(may, 0)) return;
    host = append_if(planner, host, may);
    Sym relays = needs_relay(planner);
    IrInstruction *relay = sym_is(relays, 0) ? NULL : launch_by_relay(planner);
    if (relay) launch_and_leave(planner, append_if(planner, host, relays), relay);
    Sym follows[] = {[RESULT_ROWS] = follows_result(planner),
                     [SOURCE_ROWS] = follows_source(planner)};
    for (Role along = RESULT_ROWS; along < NEITHER && !ir_block_ends(host); along++) {
        IrInstruction *strips = sym_is(follows[along], 0) ? NULL : launch_by_strips(planner, along);
        if (strips) launch_and_leave(planner, append_if(planner, host, follows[along]), strips);
    }
}

static Sym reads_lie_apart(const Planner *planner, IrBlock *host) {
    const Staging *staging = planner->staging;
    TensorArguments arguments = find_tensor_arguments(planner->writer.program);
    const IrBlock *body = staging->launch->blocks[0];
    Sym all = sym_small(1);
    for (size_t i = 0; i < body->instructions.count; i++) {
        const IrInstruction *load = body->instructions.items[i];
        if (load->operation == IR_LOAD && load != staging->take)
            all = sym_and(planner->context, all,
                          pointers_lie_apart(&arguments, host, load->span, pointer_of(load),
                                             pointer_of(staging->store)));
    }
    return all;
}

IrInstruction *launch_turned(IrProgram *program, const Staging *staging, const Target *target) {
    Context *context = program->context;
    uint32_t side = (uint32_t)(target->vector_bits / DTYPES[staging->put->dtype].bits);
    Planner planner = {{program, context, .span = staging->launch->span},
                       context,
                       staging,
                       side < MOST_SIDE ? side : MOST_SIDE};
    planner.scope = write_construct(&planner.writer, IR_SCOPE, NULL);
    Sym is_apart = reads_lie_apart(&planner, planner.scope->blocks[0]);
    IrInstruction *blocks = sym_is(is_apart, 0) ? NULL : launch_by_blocks(&planner);
    if (!blocks) return NULL;
    IrBlock *host = append_if(&planner, planner.scope->blocks[0], is_apart);
    offer_other_orders(&planner, host);
    if (!ir_block_ends(host)) launch_and_leave(&planner, host, blocks);
    return planner.scope;
}
