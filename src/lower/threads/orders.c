/* Chooses the order in which a staging kernel's pieces are turned, by how its tensors crowd the
 * cache. Each order is a launch of its own, and a call compiles only the one that it takes. */
#include "lower/threads/planner.h"

#include "lower/threads/widening.h"
#include "prove/arguments.h"

static Sym step_of(const Planner *planner, const IrInstruction *access, int axis) {
    return step_along(planner->context, planner->staging->launch, access, axis);
}

/* False unless the tiles lie side by side along two axes, in rows whose strides the host knows. */
static bool find_roles(Planner *planner, Pitches *pitches) {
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
        *(role == RESULT_ROWS ? &pitches->result : &pitches->source) =
            sym_multiply(context, stride, sym_small(dtype_bytes(accesses[role]->dtype)));
    }
    return axes[RESULT_ROWS] != axes[SOURCE_ROWS];
}

/* Where the result is too large for the caches. */
static Sym may_stream(const Planner *planner) {
    const IrInstruction *store = planner->staging->store;
    return store->hint_if.word ? store->hint_if : sym_small(store->streaming);
}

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
    Context *context = planner->context;
    Pitches pitches;
    Sym may = find_roles(planner, &pitches) ? crowding_is_possible(context, pitches) : sym_small(0);
    if (sym_is(may, 0)) return;
    host = append_if(planner, host, may);
    /* Memory would idle between a relay's two passes, so it serves only within the caches. */
    Sym relays = sym_and(context, crowding_is_mutual(context, pitches),
                         sym_not(context, may_stream(planner)));
    IrInstruction *relay = sym_is(relays, 0) ? NULL : launch_by_relay(planner);
    if (relay) launch_and_leave(planner, append_if(planner, host, relays), relay);
    Sym follows[] = {[RESULT_ROWS] = crowding_follows_result(context, pitches),
                     [SOURCE_ROWS] =
                         crowding_follows_source(context, pitches, may_stream(planner))};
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
