/* Which arguments out= may be. An output can take an input's place if each element is read only by
 * the turn that overwrites it, by an earlier sweep of that row, or by an earlier kernel. */
#include "fuse/kernel.h"
#include "stage/obligation.h"

enum { MOST_HANDOVERS = 8 };

/* A tensor that a kernel may read, and one that out= gives. */
struct Meeting {
    const Tensor *input, *output;
    bool may_be_same;
};

/* Whether only reductions go along it, which are over before the last sweep begins. */
static bool is_only_reduced(const FusedKernel *kernel, Sym variable) {
    bool is_found = false;
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        const Sweep *sweep = kernel->sweeps.items[i];
        for (int32_t j = 0; j < sweep->nest->extents.rank; j++) {
            if (!sym_same(sweep->nest->variables[j], variable)) continue;
            if (!sweep->reductions.count || sweep == last_sweep(kernel)) return false;
            is_found = true;
        }
    }
    return is_found;
}

/* The read is of the element that is stored, or else is an earlier sweep's in the same row. */
static bool is_in_time(const FusedKernel *kernel, const Reach *read, const Reach *store) {
    int32_t rank = layout_rank(store->tensor->layout);
    bool is = layout_rank(read->tensor->layout) == rank;
    for (int32_t i = 0; is && i < rank; i++) {
        const Coordinate *stored = coordinate_of(store->point[i]);
        is = sym_same(read->point[i], store->point[i]) ||
             (stored && stored->is_inner && is_only_reduced(kernel, read->point[i]));
    }
    return is;
}

/* A turn makes all of its loads before its first store. */
static bool is_read_where_written(const FusedKernel *kernel, const Reach *read,
                                  const Tensor *output) {
    const Sweep *last = last_sweep(kernel);
    const Store *stores = last ? last->stores.items : kernel->stores.items;
    size_t count = last ? last->stores.count : kernel->stores.count;
    for (size_t i = 0; i < count; i++)
        if (stores[i].reach.tensor == output && is_in_time(kernel, read, &stores[i].reach))
            return true;
    return false;
}

static bool has_store(const Store *stores, size_t count, const Tensor *tensor) {
    for (size_t i = 0; i < count; i++)
        if (stores[i].reach.tensor == tensor) return true;
    return false;
}

static bool writes(const FusedKernel *kernel, const Tensor *tensor) {
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        const Sweep *sweep = kernel->sweeps.items[i];
        if (has_store(sweep->stores.items, sweep->stores.count, tensor)) return true;
    }
    return has_store(kernel->stores.items, kernel->stores.count, tensor);
}

static Meeting *meeting_of(Stage *stage, const Tensor *input, const Tensor *output) {
    Fusion *fusion = stage->state.fusion;
    for (size_t i = 0; i < fusion->meetings.count; i++) {
        Meeting *known = fusion->meetings.items[i];
        if (known->input == input && known->output == output) return known;
    }
    Meeting *meeting = NEW(stage->context, Meeting);
    *meeting = (Meeting){input, output, true};
    APPEND(stage->context, fusion->meetings, meeting);
    return meeting;
}

/* The launcher tests different arguments; this is for views that a host function took of one. */
static void require_apart(Stage *stage, const Meeting *meeting) {
    require(stage, tensors_are_apart(stage, meeting->input, meeting->output, meeting->may_be_same),
            "out= overlaps '%s', which is still to be read when that is written\tgive out= other "
            "memory, or leave it out",
            meeting->input->name);
}

void aliasing_note(const FusedKernel *kernel) {
    Stage *stage = kernel->stage;
    Fusion *fusion = stage->state.fusion;
    for (size_t i = 0; i < fusion->given.count; i++) {
        GivenOutput *given = &fusion->given.items[i];
        bool is_written_here = writes(kernel, given->tensor);
        given->is_written |= is_written_here;
        for (size_t j = 0; j < kernel->formulas.count; j++) {
            const Formula *load = kernel->formulas.items[j];
            if (load->kind != FORMULA_LOAD) continue;
            Meeting *meeting = meeting_of(stage, load->reach.tensor, given->tensor);
            if (!given->is_written) continue;
            meeting->may_be_same &=
                is_written_here && is_read_where_written(kernel, &load->reach, given->tensor);
            require_apart(stage, meeting);
        }
    }
}

static bool has_other_view(const Fusion *fusion, const Tensor *input) {
    for (size_t i = 0; i < fusion->meetings.count; i++) {
        const Tensor *other = fusion->meetings.items[i]->input;
        if (other != input && other->memory.pointer == input->memory.pointer) return true;
    }
    return false;
}

/* A pattern names one partner, and either of a pair may name the other. So room is made by handing
 * pairs on, and only among more than two of each is some pair left refused. */
static bool make_room(Pattern *pattern, size_t steps) {
    Pattern *partner = (Pattern *)pattern->in_place;
    if (!partner) return true;
    if (!steps || !make_room(partner, steps - 1)) return false;
    partner->in_place = pattern;
    pattern->in_place = NULL;
    return true;
}

/* An argument that gives only its shape meets no output, and may be any of them. */
static void meet_unread(Stage *stage, const Fusion *fusion) {
    for (size_t i = 0; i < fusion->arguments.count; i++) {
        const Tensor *argument = fusion->arguments.items[i];
        for (size_t j = 0; j < fusion->given.count && !has_other_view(fusion, argument); j++)
            meeting_of(stage, argument, fusion->given.items[j].tensor);
    }
}

void aliasing_allow(Stage *stage) {
    const Fusion *fusion = stage->state.fusion;
    meet_unread(stage, fusion);
    for (size_t i = 0; i < fusion->meetings.count; i++) {
        const Meeting *meeting = fusion->meetings.items[i];
        Pattern *input = meeting->input->memory.owners->storage->argument;
        Pattern *output = meeting->output->memory.owners->storage->argument;
        if (!meeting->may_be_same || !input || input->dtype != output->dtype ||
            has_other_view(fusion, meeting->input))
            continue;
        if (make_room(input, MOST_HANDOVERS))
            input->in_place = output;
        else if (make_room(output, MOST_HANDOVERS))
            output->in_place = input;
    }
}
