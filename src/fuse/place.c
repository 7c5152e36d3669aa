#include "fuse/place.h"

#include "stage/flow.h"

static Number lanes_of(const Filling *filling, Sym sym, bool is_condition) {
    Shape shape = sym_lanes(sym) > 1 ? filling->shape : (Shape){0};
    Number number = is_condition ? number_of_condition(sym, shape) : number_of_sym(sym);
    number.shape = shape;
    return number;
}

static Number actual_of(Place *place, const Coordinate *coordinate) {
    return coordinate->index ? evaluate_formula(place, coordinate->index)->number
                             : coordinate->actual;
}

static void cover_leaf(void *user, Sym leaf) {
    Filling *filling = user;
    const Coordinate *coordinate = coordinate_of(leaf);
    if (coordinate)
        filling->shape = shape_broadcast(filling->place->kernel->stage, filling->shape,
                                         actual_of(filling->place, coordinate).shape);
}

static void cover(Filling *filling, Sym sym) {
    sym_visit_leaves(filling->place->kernel->stage->context, sym, cover_leaf, filling);
}

static Number spread(const Filling *filling, Number number) {
    if (!number.shape.rank) return number;
    return vector_broadcast(filling->place->kernel->stage, number, filling->shape);
}

/* Which lanes are within the extents of the nest's loops. A tile has at least one that is. */
static Sym real_in(const Filling *filling, const Nest *nest) {
    Context *context = filling->place->kernel->stage->context;
    const Sweep *sweep = filling->place->sweep;
    Sym real = sym_small(1);
    for (int32_t i = 0; i < nest->tiled_count; i++) {
        const Coordinate *axis = nest->tiled[i];
        Shape both =
            shape_broadcast(filling->place->kernel->stage, filling->shape, axis->actual.shape);
        if (shape_lanes(both) > shape_lanes(filling->shape)) continue;
        Sym actual = spread(filling, axis->actual).sym;
        real = sym_and(context, real, sym_less(context, actual, axis->extent));
        if (sweep ? sweep->nest == nest && sweep->is_skewed : filling->place->kernel->is_skewed)
            real = sym_and(context, real, sym_less_equal(context, sym_small(0), actual));
    }
    return real;
}

Sym real_lanes(const Filling *filling) {
    const Place *place = filling->place;
    Sym real = real_in(filling, &place->kernel->rows);
    Context *context = place->kernel->stage->context;
    if (place->sweep) return sym_and(context, real, real_in(filling, place->sweep->nest));
    if (!place->kernel->batch || !place->tile.rank || !filling->shape.rank) return real;
    const Coordinate *row = innermost(&place->kernel->rows); /* between a batch's sweeps */
    return sym_less(context, row->actual.sym, row->extent);
}

static Sym read_index(Filling *filling, const Coordinate *coordinate) {
    Stage *stage = filling->place->kernel->stage;
    Context *context = stage->context;
    Number index = number_used(stage, spread(filling, actual_of(filling->place, coordinate)));
    Span span = stage->state.span;
    stage->state.span = coordinate->indexed->span;
    Sym extent = extent_resolve(stage, coordinate->extent);
    filling->pending = pending_add(
        stage, pending_union(stage, filling->pending, index.pending),
        sym_within(context, index.sym, sym_small(0), sym_subtract(context, extent, sym_small(1))),
        false,
        "index %v is outside dimension %d of '%s' (size %v)\tkeep the index from 0 to the size "
        "less 1, "
        "or choose another value there with mt.where; negative ones do not wrap",
        index.sym, coordinate->dimension, coordinate->indexed->source->name, extent);
    stage->state.span = span;
    return index.sym;
}

static Sym fill_leaf(void *user, Sym leaf) {
    const Coordinate *coordinate = coordinate_of(leaf);
    if (!coordinate) return leaf;
    return coordinate->index ? read_index(user, coordinate) : spread(user, coordinate->actual).sym;
}

Sym fill_in(Filling *filling, Sym sym) {
    return sym_substitute(filling->place->kernel->stage->context, sym, fill_leaf, filling);
}

Number filled(Filling *filling, Sym sym, bool is_condition) {
    cover(filling, sym);
    return lanes_of(filling, fill_in(filling, sym), is_condition);
}

/* In a tile of two of the rows' axes, a tensor that runs along the first is moved transposed. */
static bool is_turned(const Filling *filling, const Reach *reach) {
    const FusedKernel *kernel = filling->place->kernel;
    return kernel->rows.tiled_count == 2 && filling->shape.rank == 2 &&
           reach_is_contiguous(kernel->stage, reach, kernel->rows.tiled[0]);
}

static Number turned(const Filling *filling, const Reach *reach, Number number) {
    if (number.shape.rank < 2 || !is_turned(filling, reach)) return number;
    return vector_transpose(filling->place->kernel->stage, number, (const int32_t[]){1, 0});
}

/* The loops keep a row's or a turn's coordinate within its extent, and lanes are masked. It is
 * still an obligation, so that the prover sees to it and a fault of ours cannot stray. */
static void require_in_extent(void *user, Sym leaf) {
    Stage *stage = user;
    Context *context = stage->context;
    const Coordinate *coordinate = coordinate_of(leaf);
    if (!coordinate || coordinate->index) return;
    Sym actual = coordinate->actual.sym, extent = coordinate->extent;
    if (sym_lanes(actual) > 1 || sym_is(actual, 0)) return;
    require(stage,
            sym_within(context, actual, sym_small(0), sym_subtract(context, extent, sym_small(1))),
            "a fused loop's coordinate %v is outside its extent %v\tthis is a bug in Muntin; "
            "please report it",
            actual, extent);
}

static Access access_at(Filling *filling, const Reach *reach, const Value **mask) {
    Stage *stage = filling->place->kernel->stage;
    sym_visit_leaves(stage->context, reach->position, require_in_extent, stage);
    cover(filling, reach->position);
    cover(filling, reach->inside);
    Sym position = fill_in(filling, reach->position);
    Sym inside = sym_and(stage->context, fill_in(filling, reach->inside), real_lanes(filling));
    *mask = value_number(stage, turned(filling, reach, lanes_of(filling, inside, true)));
    Shape shape = filling->shape;
    if (is_turned(filling, reach)) shape = (Shape){2, {shape.extents[1], shape.extents[0]}};
    return (Access){reach->tensor, shape,
                    turned(filling, reach, lanes_of(filling, position, false)).sym, sym_small(1),
                    NULL};
}

static Number load(Filling *filling, const Reach *reach) {
    const Value *mask;
    Access access = access_at(filling, reach, &mask);
    return turned(filling, reach,
                  access_load(filling->place->kernel->stage, &access, mask, NULL, true));
}

void store_at(Place *place, const Reach *reach, Number value, bool streams) {
    Stage *stage = place->kernel->stage;
    StoreOptions options = {.streaming = streams};
    Filling filling = {place, place->tile};
    Access access = access_at(&filling, reach, &options.mask);
    value =
        vector_broadcast(stage, number_convert(stage, value, reach->tensor->dtype), place->tile);
    access_store(stage, &access, turned(&filling, reach, value), options);
}

static const Value *apply_map(Place *place, const Formula *formula) {
    Stage *stage = place->kernel->stage;
    Items given = formula->array->operands;
    const Value **operands = NEW_ARRAY(stage->context, const Value *, given.count);
    for (size_t i = 0; i < given.count; i++)
        operands[i] = formula->operands.items[i]
                          ? evaluate_formula(place, formula->operands.items[i])
                          : given.at[i];
    return elementwise_apply(stage, formula->array->function, operands);
}

static Number compute(Filling *filling, const Formula *formula) {
    Place *place = filling->place;
    Stage *stage = place->kernel->stage;
    switch (formula->kind) {
    case FORMULA_LOAD: return load(filling, &formula->reach);
    case FORMULA_CONSTANT: return formula->array->operands.at[0]->number;
    case FORMULA_POSITION: return filled(filling, formula->sym, false);
    case FORMULA_MAP: return apply_map(place, formula)->number;
    case FORMULA_CHOICE: break;
    default: fail_internal(stage->context, "a reduction is used before its sweep");
    }
    Number first = evaluate_formula(place, formula->operands.items[0])->number;
    Number second = evaluate_formula(place, formula->operands.items[1])->number;
    return number_where(stage, filled(filling, formula->sym, true), first, second);
}

/* A stash is in the order of the lanes. It has room for whole tiles, since a CPU's load cannot take
 * its value straight from a masked store. */
static Sym place_in_stash(Place *turn) {
    Stage *stage = turn->kernel->stage;
    Context *context = stage->context;
    const Nest *nest = turn->sweep->nest;
    Sym row = vector_coordinates(stage, turn->tile, 0).sym;
    if (runs_down_strips(turn->kernel))
        return sym_add(context, row,
                       sym_multiply(context, nest->axes.items[0]->actual.sym,
                                    sym_small(rows_together(turn->kernel))));
    Number column = nest->tiled[0]->actual;
    if (nest->shuffle.word) column.sym = sym_subtract(context, column.sym, nest->shuffle);
    Sym position = spread(&(Filling){turn, turn->tile}, column).sym;
    if (rows_together(turn->kernel) == 1) return position;
    if (turn->kernel->batch)
        row = sym_modulo(context, innermost(&turn->kernel->rows)->actual.sym,
                         sym_small(turn->kernel->batch));
    return sym_add(context, position,
                   sym_multiply(context, row, sym_small(turn->kernel->stash_length)));
}

static Access stash_access(Place *turn, const Formula *formula, const Value **mask) {
    Filling filling = {turn, turn->tile};
    *mask = turn->sweep->is_skewed
                ? value_number(turn->kernel->stage, lanes_of(&filling, real_lanes(&filling), true))
                : NULL;
    return (Access){turn->row->stashes.at[formula->stash - 1]->tensor, turn->tile,
                    place_in_stash(turn), sym_small(1), NULL};
}

static Number load_stashed(Place *turn, const Formula *formula) {
    const Value *mask;
    Access access = stash_access(turn, formula, &mask);
    return access_load(turn->kernel->stage, &access, mask, NULL, true);
}

static void stash(Place *turn, const Formula *formula, Number value) {
    Stage *stage = turn->kernel->stage;
    StoreOptions options = {0};
    Access access = stash_access(turn, formula, &options.mask);
    access_store(stage, &access, vector_broadcast(stage, value, turn->tile), options);
}

/* The checks of the indices that went into it. They may be of one axis of a tile, and it of both.
 */
static Number with_index_checks(const Filling *filling, Number number) {
    if (!filling->pending) return number;
    Stage *stage = filling->place->kernel->stage;
    Shape shape = shape_broadcast(stage, filling->shape, number.shape);
    Number checked = number_of_sym(sym_small(0));
    checked.shape = filling->shape;
    checked.pending = filling->pending;
    number = vector_broadcast(stage, number, shape);
    number.pending =
        pending_union(stage, vector_broadcast(stage, checked, shape).pending, number.pending);
    return number;
}

const Value *evaluate_formula(Place *place, Formula *formula) {
    Stage *stage = place->kernel->stage;
    const Value *known = map_get(&place->values, (uintptr_t)formula);
    if (!known && place->row) known = map_get(&place->row->values, (uintptr_t)formula);
    if (known) return known;

    State state = stage->state;
    stage_descend(stage);
    stage->state.span = formula->array->span;
    stage->state.under_where = true;
    Stash *kept = formula->stash && place->kernel->stash_length
                      ? &place->kernel->stashes.items[formula->stash - 1]
                      : NULL;
    bool is_kept = kept && kept->holds == formula && place->sweep != formula->first_sweep;
    bool is_stored = formula->output && place->sweep != formula->first_sweep;
    Filling filling = {place};
    Number number = is_kept     ? load_stashed(place, formula)
                    : is_stored ? load(&filling, formula->output)
                                : compute(&filling, formula);
    number = with_index_checks(&filling, number_adopt(stage, number, formula->array->type));
    stage->state = state;
    /* A store would settle what is pending too soon. */
    if (kept && place->sweep == formula->first_sweep && !number.pending) {
        kept->holds = formula;
        stash(place, formula, number);
    }
    const Value *value = value_number(stage, number);
    Place *keeper = place->row && place->kernel->holds_rows ? place->row : place;
    map_set(stage->context, &keeper->values, (uintptr_t)formula, (void *)value);
    return value;
}
