/* From arrays to formulas: pushes coordinates back through the graph, from the outputs to the
 * loads. A reduction stays in the kernel if each row needs it once; any other is computed
 * beforehand. */
#include "fuse/kernel.h"
#include "stage/contract.h"
#include "stage/obligation.h"
#include <string.h>

/* Rough counts of instructions. */
enum {
    COST_PLAIN = 1,
    COST_DIVISION = 4,
    COST_WIDENING = 4,
    COST_LIBRARY = 12,
    COST_LIMIT = 1 << 20
};

/* An array that one kernel would compute at more points is computed once, beforehand. Otherwise
 * each step of a repeated stencil or gather would multiply the code. A narrow stencil's code grows
 * as the square of its steps long before that, so one kernel takes only so many. */
enum { MOST_POINTS = 50, MOST_STEPS = 12 };

/* Of a kernel, for each result of a reduction that is joined to something else. */
enum { MOST_ROWS_EACH = 4 };

Coordinate *coordinate_of(Sym leaf) {
    if (sym_kind(leaf) != SYM_VARIABLE || sym_variable_of(leaf)->id != COORDINATE_ID) return NULL;
    return sym_variable_of(leaf)->owner;
}

bool is_call_of(const Formula *formula, const char *name) {
    const Builtin *function =
        formula->kind == FORMULA_MAP ? formula->array->function.builtin : NULL;
    return function && string_equal(function->name, name);
}

static Coordinate *coordinate_new(Stage *stage, Sym extent, Range range) {
    Coordinate *coordinate = NEW(stage->context, Coordinate);
    SymVariable variable = {.id = COORDINATE_ID, .lanes = 1, .range = range, .owner = coordinate};
    *coordinate =
        (Coordinate){.variable = sym_variable(stage->context, variable), .extent = extent};
    return coordinate;
}

static Extents chosen_extents(Extents all, uint32_t axes) {
    Extents chosen = {0};
    for (int32_t i = 0; i < all.rank; i++)
        if (axes >> i & 1 && !sym_is(all.at[i], 1)) chosen.at[chosen.rank++] = all.at[i];
    return chosen;
}

Extents row_extents(Stage *stage, const Output *output) {
    return chosen_extents(extents_of(stage, output->array), output->row_axes);
}

static void nest_begin(Stage *stage, Nest *nest, Extents extents, bool is_inner) {
    Sym *variables = NEW_ARRAY(stage->context, Sym, (size_t)extents.rank);
    *nest = (Nest){.extents = extents, .variables = variables};
    for (int32_t i = 0; i < extents.rank; i++) {
        Coordinate *coordinate = coordinate_new(stage, extents.at[i], (Range){0, INT64_MAX});
        coordinate->is_inner = is_inner;
        variables[i] = coordinate->variable;
        APPEND(stage->context, nest->axes, coordinate);
    }
}

/* Sweeps over the same extents share their coordinates, and so their formulas. */
static Nest *inner_nest(FusedKernel *kernel, Extents extents) {
    for (size_t i = 0; i < kernel->nests.count; i++)
        if (extents_same(&kernel->nests.items[i]->extents, &extents)) return kernel->nests.items[i];
    Nest *nest = NEW(kernel->stage->context, Nest);
    nest_begin(kernel->stage, nest, extents, true);
    APPEND(kernel->stage->context, kernel->nests, nest);
    return nest;
}

/* Puts the nest's variables at the axes that it was made from. */
static void spread_nest(const Nest *nest, Extents all, uint32_t axes, Sym *point) {
    for (int32_t i = 0, next = 0; i < all.rank; i++)
        if (axes >> i & 1) point[i] = sym_is(all.at[i], 1) ? sym_small(0) : nest->variables[next++];
}

static Sweep *sweep_for(FusedKernel *kernel, Nest *nest, int32_t level) {
    size_t place = 0;
    for (; place < kernel->sweeps.count && kernel->sweeps.items[place]->level <= level; place++) {
        Sweep *sweep = kernel->sweeps.items[place];
        if (sweep->nest == nest && sweep->level == level) return sweep;
    }
    Sweep *sweep = NEW(kernel->stage->context, Sweep);
    *sweep = (Sweep){.nest = nest, .level = level};
    APPEND(kernel->stage->context, kernel->sweeps, sweep);
    for (size_t i = kernel->sweeps.count - 1; i > place; i--)
        kernel->sweeps.items[i] = kernel->sweeps.items[i - 1];
    kernel->sweeps.items[place] = sweep;
    return sweep;
}

static void add_operand(Stage *stage, Formula *formula, Formula *operand) {
    APPEND(stage->context, formula->operands, operand);
    if (!operand) return;
    if (operand->level > formula->level) formula->level = operand->level;
    formula->is_inner |= operand->is_inner;
    if (operand->is_inner && formula->cost < COST_LIMIT) formula->cost += operand->cost;
}

typedef struct Dependence {
    Stage *stage;
    Formula *formula; /* may be NULL */
    bool pins;
} Dependence;

static void note_coordinate(void *user, Sym leaf) {
    const Dependence *dependence = user;
    Coordinate *coordinate = coordinate_of(leaf);
    if (!coordinate) return;
    coordinate->is_pinned |= dependence->pins;
    if (!dependence->formula) return;
    coordinate->is_read = true;
    dependence->formula->is_inner |= coordinate->is_inner;
    if (coordinate->index) add_operand(dependence->stage, dependence->formula, coordinate->index);
}

static void depend_on(Stage *stage, Formula *formula, Sym sym, bool pins) {
    sym_visit_leaves(stage->context, sym, note_coordinate, &(Dependence){stage, formula, pins});
}

static bool is_decided(Stage *stage, Sym condition) {
    return sym_is(arguments_decide(stage, condition), 1);
}

/* How far the coordinate is past that of a folded axis; SYM_NONE unless that is fixed. */
static Sym distance_from_fold(const FusedKernel *kernel, Sym coordinate) {
    if (!kernel->seam.is_folded) return SYM_NONE;
    Sym distance =
        sym_subtract(kernel->stage->context, coordinate, kernel->rows.variables[kernel->seam.axis]);
    return sym_newest(distance) == COORDINATE_ID ? SYM_NONE : distance;
}

static bool stays_within(const FusedKernel *kernel, Sym point, Sym extent) {
    const Coordinate *coordinate = coordinate_of(point);
    if (coordinate && !coordinate->index && sym_same(coordinate->extent, extent)) return true;
    Context *context = kernel->stage->context;
    Sym distance = distance_from_fold(kernel, point);
    return !sym_same(distance, SYM_NONE) &&
           is_decided(kernel->stage,
                      sym_within(context, distance, sym_small(0),
                                 sym_subtract(context, extent, kernel->seam.extent)));
}

static Reach reach_of(FusedKernel *kernel, const Tensor *tensor, const Sym *point) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    Algebra algebra = stage_algebra(stage);
    Reach reach = {tensor, tensor->offset, sym_small(1),
                   context_copy(context, point, (size_t)layout_rank(tensor->layout), sizeof(Sym))};
    for (int32_t i = 0; i < layout_rank(tensor->layout); i++) {
        Layout mode = layout_mode(tensor->layout, i);
        Sym extent = extent_resolve(stage, layout_size(&algebra, mode));
        reach.position =
            sym_add(context, reach.position, layout_crd2idx(&algebra, mode, tree_leaf(point[i])));
        if (stays_within(kernel, point[i], extent)) continue;
        Sym within = sym_within(context, point[i], sym_small(0),
                                sym_subtract(context, extent, sym_small(1)));
        reach.inside = sym_and(context, reach.inside, within);
    }
    depend_on(stage, NULL, reach.inside, true);
    depend_on(stage, NULL, reach.position, tensor->bound_count || tensor->mapping);
    APPEND(context, kernel->reaches, reach);
    return reach;
}

static Formula *formula_at(FusedKernel *kernel, Array *array, const Sym *point);

static Formula *formula_new(FusedKernel *kernel, FormulaKind kind, Array *array) {
    Formula *formula = NEW(kernel->stage->context, Formula);
    *formula = (Formula){.kind = kind, .array = array, .own_cost = COST_PLAIN, .cost = COST_PLAIN};
    APPEND(kernel->stage->context, kernel->formulas, formula);
    return formula;
}

static Formula *load_at(FusedKernel *kernel, Array *array, const Sym *point) {
    Formula *formula = formula_new(kernel, FORMULA_LOAD, array);
    formula->reach = reach_of(kernel, array->tensor, point);
    if (DTYPES[array->tensor->dtype].bits == 16) formula->cost = COST_WIDENING;
    /* A GPU has no cache that would keep a row between sweeps. */
    if (target_is_gpu(kernel->stage->target)) formula->cost = COST_LIBRARY;
    depend_on(kernel->stage, formula, formula->reach.position, false);
    depend_on(kernel->stage, formula, formula->reach.inside, false);
    return formula;
}

static int32_t cost_of(Elementwise function) {
    if (function.builtin && builtin_is(function.builtin, COSTLY)) return COST_LIBRARY;
    return function.op == OPERATOR_DIVIDE ? COST_DIVISION : COST_PLAIN;
}

static Formula *map_at(FusedKernel *kernel, Array *array, const Sym *point) {
    Formula *formula = formula_new(kernel, FORMULA_MAP, array);
    formula->cost = formula->own_cost = cost_of(array->function);
    for (size_t i = 0; i < array->operands.count; i++) {
        const Value *operand = array->operands.at[i];
        bool is_array = operand && operand->kind == VALUE_ARRAY;
        add_operand(kernel->stage, formula,
                    is_array ? formula_at(kernel, operand->array, point) : NULL);
    }
    return formula;
}

/* An index is checked even where no element depends on it, as along a broadcast axis. */
static Formula *checked(FusedKernel *kernel, Array *array, Formula *element, Sym index) {
    if (coordinate_of(index)->is_read) return element;
    Formula *formula = formula_new(kernel, FORMULA_CHOICE, array);
    formula->sym = sym_less(kernel->stage->context, index, sym_small(0));
    add_operand(kernel->stage, formula, element);
    add_operand(kernel->stage, formula, element);
    depend_on(kernel->stage, formula, formula->sym, false);
    return formula;
}

static Formula *view_at(FusedKernel *kernel, Array *array, const Sym *point) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    Sym inner[MUNTIN_MAX_RANK];
    for (int32_t i = 0; i < array->source->extents.rank; i++) {
        Stepping stepping = array->steppings[i];
        if (stepping.index) {
            Coordinate *coordinate =
                coordinate_new(stage, array->source->extents.at[i], EXACT_RANGE);
            coordinate->index = formula_at(kernel, stepping.index, point);
            coordinate->indexed = array;
            coordinate->dimension = i;
            inner[i] = coordinate->variable;
            continue;
        }
        Sym along = stepping.axis == NO_AXIS ? sym_small(0) : point[stepping.axis];
        inner[i] = sym_add(context, extent_resolve(stage, stepping.start),
                           sym_multiply(context, stepping.step, along));
    }
    Formula *formula = formula_at(kernel, array->source, inner);
    for (int32_t i = 0; i < array->source->extents.rank; i++)
        if (array->steppings[i].index) formula = checked(kernel, array, formula, inner[i]);
    return formula;
}

static Formula *reshape_at(FusedKernel *kernel, Array *array, const Sym *point) {
    Sym inner[MUNTIN_MAX_RANK];
    reshape_point(kernel->stage, array, point, inner);
    return formula_at(kernel, array->source, inner);
}

/* Every part is computed for every element, but none reads outside its own tensors. */
static Formula *join_at(FusedKernel *kernel, Array *array, const Sym *point, size_t first) {
    Stage *stage = kernel->stage;
    Array *part = array->operands.at[first]->array;
    bool is_last = first + 1 == array->operands.count;
    Formula *formula = formula_new(kernel, FORMULA_CHOICE, array);
    add_operand(stage, formula, formula_at(kernel, part, point));
    Sym extent = extent_resolve(stage, part->extents.at[array->axis]);
    formula->sym = is_last ? sym_small(1) : sym_less(stage->context, point[array->axis], extent);
    Sym *rest = context_copy(stage->context, point, (size_t)array->extents.rank, sizeof(Sym));
    rest[array->axis] = sym_subtract(stage->context, point[array->axis], extent);
    stage_descend(stage);
    add_operand(stage, formula,
                is_last ? formula->operands.items[0] : join_at(kernel, array, rest, first + 1));
    stage_ascend(stage);
    depend_on(stage, formula, formula->sym, true);
    return formula;
}

static Sym part_extent(Stage *stage, const Array *join, size_t part) {
    return extent_resolve(stage, join->operands.at[part]->array->extents.at[join->axis]);
}

static bool has_parts_of(Stage *stage, const Array *join, Sym extent) {
    Sym all = sym_small(1);
    for (size_t i = 0; i < join->operands.count; i++)
        all = sym_and(stage->context, all,
                      sym_equal(stage->context, part_extent(stage, join, i), extent));
    return is_decided(stage, all);
}

static void note_seam(FusedKernel *kernel, const Array *join, Sym coordinate) {
    Stage *stage = kernel->stage;
    const Nest *rows = &kernel->rows;
    Sym whole = extent_resolve(stage, join->extents.at[join->axis]);
    for (int32_t i = 0; i < rows->extents.rank && !kernel->is_probe && !kernel->seam.parts; i++) {
        if (sym_same(rows->variables[i], coordinate) &&
            has_parts_of(stage, join, part_extent(stage, join, 0)) &&
            is_decided(stage, sym_equal(stage->context, rows->extents.at[i], whole)))
            kernel->seam = (Seam){i, join->operands.count, part_extent(stage, join, 0)};
    }
}

/* In a folded kernel, it is known which part an element is in. */
static Formula *part_at(FusedKernel *kernel, Array *array, const Sym *point) {
    Context *context = kernel->stage->context;
    Sym distance = distance_from_fold(kernel, point[array->axis]), extent = kernel->seam.extent;
    for (size_t i = 0; i < array->operands.count && !sym_same(distance, SYM_NONE); i++) {
        if (!sym_same(distance, sym_multiply(context, extent, sym_small((int64_t)i))) ||
            !has_parts_of(kernel->stage, array, extent))
            continue;
        Sym *inner = context_copy(context, point, (size_t)array->extents.rank, sizeof(Sym));
        inner[array->axis] = kernel->rows.variables[kernel->seam.axis];
        Formula *formula = formula_new(kernel, FORMULA_CHOICE, array);
        formula->sym = sym_small(1);
        add_operand(kernel->stage, formula,
                    formula_at(kernel, array->operands.at[i]->array, inner));
        APPEND(context, formula->operands, formula->operands.items[0]);
        return formula;
    }
    note_seam(kernel, array, point[array->axis]);
    return join_at(kernel, array, point, 0);
}

/* The rows' axes that a point moves with, if it is linear in those and depends on nothing else. */
static bool linear_row_axes(const FusedKernel *kernel, const Sym *point, int32_t rank,
                            uint32_t *axes) {
    *axes = 0;
    for (int32_t i = 0; i < rank; i++) {
        SymSum sum = sym_sum(point[i]);
        for (uint32_t t = 0; t < sum.term_count; t++) {
            for (uint32_t f = 0; f < sum.terms[t].factor_count; f++) {
                Sym factor = sum.terms[t].factors[f];
                int32_t axis = 0;
                while (axis < kernel->rows.extents.rank &&
                       !sym_same(kernel->rows.variables[axis], factor))
                    axis++;
                if (axis < kernel->rows.extents.rank)
                    *axes |= UINT32_C(1) << axis;
                else if (sym_newest(factor) == COORDINATE_ID)
                    return false;
            }
        }
    }
    return true;
}

/* A join has each part computed in the others' rows too, where its faults do not count. */
static Sym is_own_row(Stage *stage, const Array *array, const Sym *point) {
    Context *context = stage->context;
    Extents own = extents_of(stage, array);
    Sym inside = sym_small(1);
    for (int32_t i = 0; i < own.rank; i++) {
        const Coordinate *coordinate = coordinate_of(point[i]);
        if (coordinate && sym_same(coordinate->extent, own.at[i])) continue;
        Sym last = sym_subtract(context, own.at[i], sym_small(1));
        inside = sym_and(context, inside, sym_within(context, point[i], sym_small(0), last));
    }
    depend_on(stage, NULL, inside, true);
    return inside;
}

/* Whether few enough of the rows are other parts' that each may sweep for nothing. */
static bool fills_rows(const FusedKernel *kernel, const Array *array) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    Extents own = extents_of(stage, array), rows = kernel->rows.extents;
    Sym count = sym_maximum(context, extents_product(stage, own.at, own.rank), sym_small(1));
    Sym most = sym_small(MOST_ROWS_EACH + (int64_t)kernel->seam.parts);
    Sym fills = sym_less_equal(context, extents_product(stage, rows.at, rows.rank),
                               sym_multiply(context, count, most));
    return sym_is(arguments_prefer(stage, fills), 1);
}

static Formula *reduce_at(FusedKernel *kernel, Array *array, const Sym *point) {
    Stage *stage = kernel->stage;
    uint32_t axes;
    bool is_linear = linear_row_axes(kernel, point, array->extents.rank, &axes);
    if (kernel->is_probe) {
        if (is_linear && !kernel->found) {
            kernel->found = array;
            kernel->found_axes = axes;
        }
        return formula_new(kernel, FORMULA_CONSTANT, array);
    }
    bool is_once_a_row = is_linear && __builtin_popcount(axes) == kernel->rows.extents.rank;
    Sym is_own = is_once_a_row ? is_own_row(stage, array, point) : sym_small(0);
    if (!is_once_a_row || (kernel->part && kernel->nests.count) ||
        (!sym_is(is_own, 1) && !fills_rows(kernel, array))) {
        array_materialise(stage, array);
        return formula_at(kernel, array, point);
    }
    Extents source = extents_of(stage, array->source);
    Nest *nest = inner_nest(kernel, chosen_extents(source, array->reduced));
    Sym *inner = context_copy(stage->context, point, (size_t)source.rank, sizeof(Sym));
    spread_nest(nest, source, array->reduced, inner);
    Formula *body = formula_at(kernel, array->source, inner);
    Formula *formula = formula_new(kernel, FORMULA_REDUCE, array);
    APPEND(stage->context, formula->operands, body);
    formula->sym = is_own;
    formula->level = body->level + 1;
    Sweep *sweep = sweep_for(kernel, nest, body->level);
    APPEND(stage->context, sweep->reductions, formula);
    return formula;
}

static Formula *position_at(FusedKernel *kernel, Array *array, Sym position) {
    Formula *formula = formula_new(kernel, FORMULA_POSITION, array);
    formula->sym = position;
    depend_on(kernel->stage, formula, position, true);
    return formula;
}

static Formula *derive(FusedKernel *kernel, Array *array, const Sym *point) {
    switch (array->kind) {
    case ARRAY_TENSOR: return load_at(kernel, array, point);
    case ARRAY_CONSTANT: return formula_new(kernel, FORMULA_CONSTANT, array);
    case ARRAY_POSITION: return position_at(kernel, array, point[0]);
    case ARRAY_MAP: return map_at(kernel, array, point);
    case ARRAY_VIEW: return view_at(kernel, array, point);
    case ARRAY_RESHAPE: return reshape_at(kernel, array, point);
    case ARRAY_JOIN: return part_at(kernel, array, point);
    default: return reduce_at(kernel, array, point);
    }
}

static bool takes_work(const Array *array) {
    for (int32_t i = 0; array->kind == ARRAY_VIEW && i < array->source->extents.rank; i++)
        if (array->steppings[i].index) return true;
    return array->kind == ARRAY_MAP || array->kind == ARRAY_JOIN;
}

typedef struct Known {
    const Sym *point;
    Formula *formula;
    struct Known *next;
} Known;

static Formula *formula_at(FusedKernel *kernel, Array *array, const Sym *point) {
    Stage *stage = kernel->stage;
    while (array->replacement) array = array->replacement;
    size_t rank = (size_t)array->extents.rank;
    int points = 0;
    for (const Known *known = map_get(&kernel->formulas_of, (uintptr_t)array); known;
         known = known->next, points++) {
        stage_spend(stage, 1);
        if (!memcmp(known->point, point, rank * sizeof(Sym))) return known->formula;
    }
    bool ends_steps = array->steps && array->steps % MOST_STEPS == 0 && array->kind != ARRAY_VIEW;
    if (points >= (ends_steps ? 1 : MOST_POINTS) && takes_work(array)) {
        kernel->is_stale = true;
        array_materialise(stage, array);
        return formula_at(kernel, array, point);
    }
    stage_descend(stage);
    Known known = {context_copy(stage->context, point, rank, sizeof(Sym)),
                   derive(kernel, array, point)};
    stage_ascend(stage);
    known.next = map_get(&kernel->formulas_of, (uintptr_t)array);
    map_set(stage->context, &kernel->formulas_of, (uintptr_t)array,
            context_copy(stage->context, &known, 1, sizeof known));
    return known.formula;
}

Array *array_row_axes(Stage *stage, Array *array, uint32_t *axes) {
    Extents all = extents_of(stage, array);
    FusedKernel probe = {.stage = stage, .is_probe = true};
    Sym point[MUNTIN_MAX_RANK];
    nest_begin(stage, &probe.rows, chosen_extents(all, UINT32_MAX), false);
    spread_nest(&probe.rows, all, UINT32_MAX, point);
    formula_at(&probe, array, point);
    *axes = 0;
    for (int32_t i = 0, next = 0; i < all.rank; i++)
        if (!sym_is(all.at[i], 1)) *axes |= (probe.found_axes >> next++ & 1) << i;
    return probe.found;
}

static void add_output(FusedKernel *kernel, const Output *output, const Nest *rows,
                       bool is_partial) {
    Stage *stage = kernel->stage;
    Extents all = extents_of(stage, output->array), inner = chosen_extents(all, ~output->row_axes);
    Sym *point = NEW_ARRAY(stage->context, Sym, (size_t)all.rank + 1);
    if (is_partial) *point++ = kernel->part->variable;
    Nest *nest = inner.rank ? inner_nest(kernel, inner) : NULL;
    spread_nest(rows, all, output->row_axes, point);
    spread_nest(nest, all, ~output->row_axes, point);
    Store store = {formula_at(kernel, output->array, point),
                   reach_of(kernel, output->tensor, point - is_partial)};
    Sweep *sweep = nest ? sweep_for(kernel, nest, store.formula->level) : NULL;
    if (sweep)
        APPEND(stage->context, sweep->stores, store);
    else
        APPEND(stage->context, kernel->stores, store);
}

/* The same pointwise kernel, with a store for each part. None then chooses between parts, and what
 * they have in common, such as the two halves of a rotation, is read once. */
static FusedKernel *fold(const FusedKernel *flat, const Output *outputs, size_t count) {
    Stage *stage = flat->stage;
    Context *context = stage->context;
    Seam seam = flat->seam;
    seam.is_folded = true;
    FusedKernel *kernel = NEW(context, FusedKernel);
    *kernel = (FusedKernel){.stage = stage, .seam = seam};
    Extents extents = flat->rows.extents;
    extents.at[seam.axis] = seam.extent;
    nest_begin(stage, &kernel->rows, extents, false);
    Sym *point = context_copy(context, kernel->rows.variables, (size_t)extents.rank, sizeof(Sym));
    for (size_t part = 0; part < seam.parts; part++) {
        for (size_t i = 0; i < count; i++)
            add_output(kernel, &outputs[i], &(Nest){.variables = point}, false);
        point[seam.axis] = sym_add(context, point[seam.axis], seam.extent);
    }
    return kernel;
}

/* A sweep that reduces nothing gives its stores to the last one along the same axes, so that what
 * both need is read once, and before either overwrites it. */
static void merge_storing_sweeps(FusedKernel *kernel) {
    size_t kept = 0;
    for (size_t i = 0; i < kernel->sweeps.count; i++) {
        Sweep *sweep = kernel->sweeps.items[i], *last = sweep;
        for (size_t j = i + 1; j < kernel->sweeps.count && !sweep->reductions.count; j++)
            if (kernel->sweeps.items[j]->nest == sweep->nest) last = kernel->sweeps.items[j];
        if (last == sweep) kernel->sweeps.items[kept++] = sweep;
        for (size_t j = 0; j < sweep->stores.count && last != sweep; j++)
            APPEND(kernel->stage->context, last->stores, sweep->stores.items[j]);
    }
    kernel->sweeps.count = kept;
}

FusedKernel *kernel_build(Stage *stage, const Output *outputs, size_t count, Sym parts) {
    FusedKernel *kernel = NEW(stage->context, FusedKernel);
    kernel->stage = stage;
    if (!sym_same(parts, SYM_NONE))
        kernel->part = coordinate_new(stage, parts, (Range){0, INT64_MAX});
    nest_begin(stage, &kernel->rows, row_extents(stage, outputs), false);
    for (size_t i = 0; i < count; i++)
        add_output(kernel, &outputs[i], &kernel->rows, kernel->part && i == 0);
    merge_storing_sweeps(kernel);
    return kernel->seam.parts && !kernel->sweeps.count ? fold(kernel, outputs, count) : kernel;
}
