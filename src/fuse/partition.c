/* Cuts the graph into kernels. Outputs with the same rows share one, and a reduction gets its own
 * only when a row cannot hold it, or when there are too few rows to share out. */
#include "fuse/kernel.h"
#include "stage/builtins/builtins.h"

/* Each kernel computes again the maps that it shares with earlier ones, which is cheaper than a
 * temporary until this many have each been computed this often. */
enum { LONG_CHAIN = 48, OFTEN = 4 };

static void launch(FusedKernel *kernel) {
    for (size_t i = 0; i < kernel->formulas.count; i++)
        kernel->formulas.items[i]->array->repeats += kernel->formulas.items[i]->kind == FORMULA_MAP;
    aliasing_note(kernel);
    kernel_launch(kernel);
}

/* Gives the end of a long shared chain a tensor, so that a sequence of normalisations along
 * different axes does not start from the arguments at each. Users come before their operands. */
static bool cut_chain(const FusedKernel *kernel, const Array *output) {
    Array *end = NULL;
    size_t length = 0;
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        Array *array = kernel->formulas.items[i]->array;
        if (array->repeats >= OFTEN && !length++) end = array;
    }
    if (length < LONG_CHAIN || end == output) return false;
    if (!end->replacement) array_materialise(kernel->stage, end);
    return true;
}

const Tensor *tensor_allocate(Stage *stage, Extents extents, Dtype dtype) {
    const Value *items[MUNTIN_MAX_RANK];
    for (int32_t i = 0; i < extents.rank; i++) items[i] = value_sym(stage, extents.at[i]);
    const Value *arguments[] = {value_tuple(stage, items, (size_t)extents.rank),
                                value_dtype(stage, dtype)};
    return stage_call_with(stage, builtin_find(stage, MEMORY_BUILTINS, NULL, "empty"), arguments, 2)
        ->tensor;
}

/* An integer is exact until it is an output, so what holds one on the way is the widest. */
static const Tensor *allocate_for(Stage *stage, const Array *array, Extents extents) {
    Dtype dtype = array->type.dtype;
    bool keeps_dtype = dtype_is_float(dtype) || dtype == MUNTIN_BOOL || dtype == MUNTIN_U64;
    return tensor_allocate(stage, extents, keeps_dtype ? dtype : MUNTIN_I64);
}

static Array *stored_as(Stage *stage, const Array *array, const Tensor *tensor) {
    Array *stored = array_of_tensor(stage, tensor);
    stored->type = array->type;
    return stored;
}

/* The outputs that no kernel has written yet. */
typedef struct Unwritten {
    Output *at;
    size_t count;
} Unwritten;

/* NULL unless a sweep along the nest makes it. */
static const Store *store_of(const FusedKernel *kernel, const Nest *nest, const Output *output) {
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        const Sweep *sweep = kernel->sweeps.items[i];
        for (size_t j = 0; j < sweep->stores.count && sweep->nest == nest; j++)
            if (sweep->stores.items[j].reach.tensor == output->tensor)
                return &sweep->stores.items[j];
    }
    return NULL;
}

/* An array that the sweep can compute, and that the output holds as it is, with no view between; or
 * NULL. */
static Array *array_to_read_back(const FusedKernel *kernel, const Sweep *sweep,
                                 const Output *output) {
    const Store *store = store_of(kernel, sweep->nest, output);
    const Formula *held = store ? held_by(store) : NULL;
    if (!held || held->level != sweep->level || store->formula->array != output->array ||
        (held != store->formula && output->array->operands.at[0]->array != held->array))
        return NULL;
    return held->array->replacement ? NULL : held->array;
}

/* The parts also write the outputs that later kernels can read instead of computing them again.
 * They write no out=, which may be what is still to be read. */
static void launch_parts(const FusedKernel *whole, const Sweep *sweep, Output partial, Sym parts,
                         Unwritten *unwritten) {
    Stage *stage = whole->stage;
    Output *outputs = NEW_ARRAY(stage->context, Output, unwritten->count + 1);
    Array **held = NEW_ARRAY(stage->context, Array *, unwritten->count + 1);
    Extents rows = row_extents(stage, &partial);
    bool may_write = !stage->state.fusion->given.count && extents_same(&rows, &whole->rows.extents);
    size_t count = 1;
    outputs[0] = partial;
    for (size_t i = unwritten->count; may_write && i-- > 0;) {
        held[count] = array_to_read_back(whole, sweep, &unwritten->at[i]);
        if (!held[count]) continue;
        outputs[count++] = unwritten->at[i];
        unwritten->at[i] = unwritten->at[--unwritten->count];
    }
    FusedKernel *kernel = kernel_build(stage, outputs, count, parts);
    kernel_arrange(kernel);
    launch(kernel);
    for (size_t i = 1; i < count; i++)
        held[i]->replacement = stored_as(stage, held[i], outputs[i].tensor);
}

static void split(const FusedKernel *whole, const Sweep *sweep, Array *array, Sym parts,
                  Unwritten *unwritten) {
    Stage *stage = whole->stage;
    Extents own = extents_of(stage, array), shape = {1, {parts}};
    for (int32_t i = 0; i < own.rank; i++) extents_append(stage, &shape, own.at[i]);
    Output partial = {array, allocate_for(stage, array, shape), UINT32_MAX};
    launch_parts(whole, sweep, partial, parts, unwritten);
    Stepping steppings[MUNTIN_MAX_RANK];
    for (int32_t i = 0; i < shape.rank; i++) steppings[i] = stepping_along(i - 1);
    Array *total =
        array_reduce(stage, stored_as(stage, array, partial.tensor), array->reduction, 1);
    array->replacement = array_view(stage, total, own, steppings);
}

/* If any sweep is too long, every reduction leaves the kernel: in parts, or else whole. */
static bool take_apart(FusedKernel *kernel, Unwritten *unwritten) {
    Sym *parts = NEW_ARRAY(kernel->stage->context, Sym, kernel->sweeps.count);
    bool is_too_long = false, has_split = false;
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        parts[i] = sweep_parts(kernel, kernel->sweeps.items[i]);
        is_too_long |= !sym_same(parts[i], SYM_NONE);
        has_split |= !sym_same(parts[i], SYM_NONE) && kernel->sweeps.items[i]->reductions.count;
    }
    for (size_t i = 0; i < kernel->sweeps.count && is_too_long; i++) {
        const Sweep *sweep = kernel->sweeps.items[i];
        for (size_t j = 0; j < sweep->reductions.count; j++) {
            Array *array = sweep->reductions.items[j]->array;
            if (array->replacement) continue;
            if (!sym_same(parts[i], SYM_NONE))
                split(kernel, sweep, array, parts[i], unwritten);
            else if (!has_split)
                array_materialise(kernel->stage, array);
        }
    }
    return is_too_long;
}

static bool is_shape_of(Stage *stage, const Array *array, const Array *other) {
    Extents own = extents_of(stage, array), theirs = extents_of(stage, other);
    return extents_same(&own, &theirs);
}

static bool have_same_rows(Stage *stage, const Output *a, const Output *b) {
    Extents own = row_extents(stage, a), theirs = row_extents(stage, b);
    return extents_same(&own, &theirs);
}

/* An output that needs no reduction goes along a sweep that is made anyway, if one has its shape.
 */
static uint32_t borrow_row_axes(Stage *stage, Array *array, const Output *outputs,
                                Array *const *reductions, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!reductions[i]) continue;
        if (is_shape_of(stage, array, outputs[i].array)) return outputs[i].row_axes;
        Output swept = {array, NULL, ~reductions[i]->reduced};
        if (is_shape_of(stage, array, reductions[i]->source) &&
            have_same_rows(stage, &swept, &outputs[i]))
            return swept.row_axes;
    }
    return UINT32_MAX;
}

static void choose_rows(Stage *stage, Output *outputs, size_t count) {
    Array **reductions = NEW_ARRAY(stage->context, Array *, count);
    for (size_t i = 0; i < count; i++)
        reductions[i] = array_row_axes(stage, outputs[i].array, &outputs[i].row_axes);
    for (size_t i = 0; i < count; i++)
        if (!reductions[i])
            outputs[i].row_axes =
                borrow_row_axes(stage, outputs[i].array, outputs, reductions, count);
}

/* Moves to the front the outputs whose rows are those of the first, and counts them. */
static size_t gather_group(Stage *stage, Output *outputs, size_t count) {
    size_t size = 1;
    for (size_t i = 1; i < count; i++) {
        if (!have_same_rows(stage, &outputs[0], &outputs[i])) continue;
        Output moved = outputs[i];
        outputs[i] = outputs[size];
        outputs[size++] = moved;
    }
    return size;
}

void outputs_compute(Stage *stage, Output *outputs, size_t count) {
    stage_descend(stage);
    for (Unwritten left = {outputs, count}; left.count;) {
        choose_rows(stage, left.at, left.count);
        size_t size = gather_group(stage, left.at, left.count);
        FusedKernel *kernel = kernel_build(stage, left.at, size, SYM_NONE);
        if (kernel->is_stale || cut_chain(kernel, left.at->array)) continue;
        kernel_arrange(kernel);
        if (take_apart(kernel, &left)) continue;
        launch(kernel);
        left = (Unwritten){left.at + size, left.count - size};
    }
    stage_ascend(stage);
}

void array_materialise(Stage *stage, Array *array) {
    Output output = {array, allocate_for(stage, array, extents_of(stage, array)), 0};
    outputs_compute(stage, &output, 1);
    array->replacement = stored_as(stage, array, output.tensor);
}
