/* Stages a fused kernel: a schedule of lib/ runs the loops, and calls back here for what is in
 * them. */
#include "fuse/place.h"
#include "stage/flow.h"

/* Evaluates, before a sweep begins, what does not change along it. */
static void hoist(Place *row, Formula *formula, Map *seen) {
    if (!formula || map_get(seen, (uintptr_t)formula)) return;
    map_set(row->kernel->stage->context, seen, (uintptr_t)formula, formula);
    if (!formula->is_inner) evaluate_formula(row, formula);
    for (size_t i = 0; formula->is_inner && i < formula->operands.count; i++)
        hoist(row, formula->operands.items[i], seen);
}

/* ---- What the schedule calls ---- */

static const Value *value_handle(Stage *stage, void *handle) {
    Value *value = value_new(stage, VALUE_HANDLE);
    value->handle = handle;
    return value;
}

/* The schedule's own arithmetic cannot overflow, so nothing is left pending on it. */
static Number coordinate_value(const Value *value) {
    Number number = value->number;
    number.pending = NULL;
    return number;
}

/* `turn` counts along the axes that have no lanes; or is a pair, for the others and the last, which
 * in a batch may be a vector. */
static void enter_nest(Place *place, const Nest *nest, const Value *turn, Items indices) {
    Stage *stage = place->kernel->stage;
    Context *context = stage->context;
    size_t count = nest->axes.count;
    if (turn->kind == VALUE_TUPLE) {
        if (count) nest->axes.items[--count]->actual = coordinate_value(turn->items.at[1]);
        place->tile = shape_broadcast(stage, place->tile, turn->items.at[1]->number.shape);
        turn = turn->items.at[0];
    }
    Sym rest = turn->number.sym;
    for (size_t i = count; i-- > 0;) {
        Coordinate *axis = nest->axes.items[i];
        axis->actual = number_of_sym(i ? sym_modulo(context, rest, axis->extent) : rest);
        rest = sym_floor_divide(context, rest, axis->extent);
    }
    for (size_t i = 0; i < indices.count; i++) {
        nest->tiled[i]->actual = coordinate_value(indices.at[i]);
        place->tile = shape_broadcast(stage, place->tile, indices.at[i]->number.shape);
    }
}

/* The indices are read as they will be there, or in the last row if that comes first. */
static void look_through_indices(const Place *place, const Lookahead *lookahead) {
    Stage *stage = place->kernel->stage;
    Context *context = stage->context;
    Coordinate *along = lookahead->along;
    Number here = along->actual;
    Sym ahead = sym_add(context, here.sym, sym_small(lookahead->distance));
    Sym last = sym_subtract(context, along->extent, sym_small(1));
    along->actual = number_of_sym(sym_minimum(context, ahead, last));
    Place later = {.kernel = place->kernel, .tile = place->tile};
    for (size_t i = 0; i < lookahead->reaches.count; i++) {
        const Reach *reach = lookahead->reaches.items[i];
        access_prefetch(stage, reach->tensor,
                        filled(&(Filling){&later}, reach->position, false).sym);
    }
    along->actual = here;
}

static void look_ahead(Place *place, const Lookahead *lookahead) {
    Stage *stage = place->kernel->stage;
    if (lookahead->reads_indices) {
        look_through_indices(place, lookahead);
        return;
    }
    Sym distance = sym_small(lookahead->distance);
    if (!sym_same(lookahead->scale, SYM_NONE))
        distance = sym_multiply(stage->context, distance, lookahead->scale);
    for (size_t i = 0; i < lookahead->reaches.count; i++) {
        const Reach *reach = lookahead->reaches.items[i];
        Sym step =
            sym_multiply(stage->context, stride_along(stage, reach, lookahead->along), distance);
        if (lookahead->ends_of && sym_is(stride_along(stage, reach, lookahead->ends_of), 1))
            step =
                sym_add(stage->context, step, sym_small(sym_small_value(line_elements(reach)) - 1));
        Sym ahead = sym_add(stage->context, reach->position, step);
        access_prefetch(stage, reach->tensor, filled(&(Filling){place}, ahead, false).sym);
    }
}

/* How far the store's row starts into a cache line, if its tensor starts on one. */
static Sym skew_of(Place *row, const Store *store, const Nest *nest) {
    Stage *stage = row->kernel->stage;
    const Reach *reach = &store->reach;
    Sym start =
        sym_subtract(stage->context, tensor_unpack(stage, reach->tensor, reach->position, NULL),
                     nest->tiled[0]->variable);
    return sym_modulo(stage->context, fill_in(&(Filling){row}, start), line_elements(reach));
}

static void skew_row(Place *row) {
    const FusedKernel *kernel = row->kernel;
    Sym *actual = &kernel->rows.tiled[0]->actual.sym;
    *actual = sym_subtract(kernel->stage->context, *actual,
                           skew_of(row, kernel->stores.items, &kernel->rows));
}

static const Value *begin_row(Stage *stage, Arguments arguments) {
    Place *row = NEW(stage->context, Place);
    *row =
        (Place){.kernel = arguments.at[0]->handle, .stashes = value_items(stage, arguments.at[1])};
    if (row->kernel->part) row->kernel->part->actual = coordinate_value(arguments.at[2]);
    enter_nest(row, &row->kernel->rows, arguments.at[3], arguments.at[4]->items);
    if (row->kernel->is_skewed) skew_row(row);
    look_ahead(row, &row->kernel->lookahead);
    return value_handle(stage, row);
}

/* Gives the shape of a turn's tile, and how far before its row the sweep starts. */
static const Value *begin_sweep(Stage *stage, Arguments arguments) {
    const Sweep *sweep = arguments.at[0]->handle;
    Place *row = arguments.at[1]->handle;
    Map seen = {0};
    for (size_t i = 0; i < sweep->reductions.count; i++)
        hoist(row, sweep->reductions.items[i]->operands.items[0], &seen);
    for (size_t i = 0; i < sweep->stores.count; i++)
        hoist(row, sweep->stores.items[i].formula, &seen);
    Shape lanes = {sweep->nest->tiled_count, {sweep->nest->lanes[0]}};
    Sym skew = sweep->is_skewed ? skew_of(row, sweep->stores.items, sweep->nest) : sym_small(0);
    const Value *results[] = {value_shape(stage, shape_broadcast(stage, row->tile, lanes)),
                              value_sym(stage, skew)};
    return value_tuple(stage, results, COUNT_OF(results));
}

static void run_store(Place *place, const Store *each) {
    Stage *stage = place->kernel->stage;
    Number value = evaluate_formula(place, each->formula)->number;
    Span span = stage->state.span;
    stage->state.span = each->formula->array->span;
    bool streams = place->kernel->streams && place->tile.rank &&
                   (place->sweep || !place->kernel->sweeps.count);
    store_at(place, &each->reach, value, streams);
    stage->state.span = span;
}

/* All that the place reads is read first, so that an output may be an input's very memory. */
static void run_stores(Place *place, const Store *stores, size_t count) {
    for (size_t i = 0; i < count; i++) evaluate_formula(place, stores[i].formula);
    for (size_t i = 0; place->sweep && i < place->sweep->reductions.count; i++)
        evaluate_formula(place, place->sweep->reductions.items[i]->operands.items[0]);
    for (size_t i = 0; i < count; i++) run_store(place, &stores[i]);
}

/* A row that only fills a tile, or that is another part's, must not overflow its running total. */
static Number in_own_rows(Place *row, const Formula *reduction, Number number) {
    Stage *stage = row->kernel->stage;
    Reduction kind = reduction->array->reduction;
    if (number_is_float(number) || kind == REDUCE_MAXIMUM || kind == REDUCE_MINIMUM) return number;
    Filling filling = {row, number.shape};
    Sym is_own = sym_and(stage->context, real_lanes(&filling), fill_in(&filling, reduction->sym));
    if (sym_is(is_own, 1)) return number;
    Shape shape = sym_lanes(is_own) > 1 ? number.shape : (Shape){0};
    return number_where(stage, number_of_condition(is_own, shape), number,
                        number_of_sym(sym_small(0)));
}

/* Of a sum of products, so that each is added as it is made; else NULL. Not where the product is
 * kept for later sweeps, which would then not be made at all. */
static Formula *const *factors_of(const Formula *reduction) {
    const Formula *product = reduction->operands.items[0];
    const Array *array = product->array;
    Dtype dtype = array->type.dtype;
    if (reduction->array->reduction != REDUCE_SUM || product->kind != FORMULA_MAP ||
        array->function.builtin || array->function.op != OPERATOR_MULTIPLY || product->stash ||
        product->output || !product->is_inner || (dtype != MUNTIN_F32 && dtype != MUNTIN_F64))
        return NULL;
    Formula *const *factors = product->operands.items;
    for (size_t i = 0; i < 2; i++)
        if (!factors[i] || factors[i]->array->type.dtype != dtype) return NULL;
    return factors;
}

static const Value *term_of(Place *turn, const Formula *reduction, Formula *term) {
    Stage *stage = turn->kernel->stage;
    Number number = vector_broadcast(stage, evaluate_formula(turn, term)->number, turn->tile);
    number = in_own_rows(turn->row, reduction, number);
    Filling filling = {turn, turn->tile};
    Sym is_own = sym_and(stage->context, real_lanes(&filling), fill_in(&filling, reduction->sym));
    number.pending = pending_where(stage, number.pending, is_own);
    return value_number(stage, number);
}

/* A tuple: of the value that the reduction takes in, or of its two factors. */
static const Value *intake_of(Place *turn, const Formula *reduction) {
    Formula *const *factors = factors_of(reduction);
    Formula *const *terms = factors ? factors : reduction->operands.items;
    const Value *values[2];
    size_t count = factors ? 2 : 1;
    for (size_t i = 0; i < count; i++) values[i] = term_of(turn, reduction, terms[i]);
    return value_tuple(turn->kernel->stage, values, count);
}

/* Does the stores, and gives what each reduction takes in. */
static const Value *take_turn(Stage *stage, Arguments arguments) {
    const Sweep *sweep = arguments.at[0]->handle;
    Place *row = arguments.at[1]->handle;
    Place turn = {.kernel = row->kernel, .row = row, .sweep = sweep, .tile = row->tile};
    enter_nest(&turn, sweep->nest, arguments.at[2], arguments.at[3]->items);
    look_ahead(&turn, &sweep->lookahead);
    run_stores(&turn, sweep->stores.items, sweep->stores.count);
    Values values = {0};
    for (size_t i = 0; i < sweep->reductions.count; i++)
        APPEND(stage->context, values, intake_of(&turn, sweep->reductions.items[i]));
    return value_tuple(stage, values.items, values.count);
}

/* Takes the totals; in a batch, the rest of what is handed on may follow them. */
static const Value *end_sweep(Stage *stage, Arguments arguments) {
    const Sweep *sweep = arguments.at[0]->handle;
    Place *row = arguments.at[1]->handle;
    Items totals = value_items(stage, arguments.at[2]);
    for (size_t i = 0; i < totals.count; i++) {
        const Formula *formula =
            row->kernel->batch ? sweep->handed.items[i] : sweep->reductions.items[i];
        const Value *total =
            value_number(stage, number_adopt(stage, totals.at[i]->number, formula->array->type));
        map_set(stage->context, &row->values, (uintptr_t)formula, (void *)total);
    }
    return value_none();
}

/* What a batch keeps of some rows whose totals are known. */
static const Value *hand_on(Stage *stage, Arguments arguments) {
    const Sweep *sweep = arguments.at[0]->handle;
    Place *rows = arguments.at[1]->handle;
    Values values = {0};
    for (size_t i = 0; i < sweep->handed.count; i++)
        APPEND(stage->context, values, evaluate_formula(rows, sweep->handed.items[i]));
    return value_tuple(stage, values.items, values.count);
}

/* The exponential that a merged sweep sums, of another value. */
static const Value *power_of(Stage *stage, Arguments arguments) {
    const Array *array = ((const Sweep *)arguments.at[0]->handle)->power->array;
    const Value **operands = (const Value **)context_copy(
        stage->context, (const void *)array->operands.at, array->operands.count, sizeof(Value *));
    operands[0] = arguments.at[1];
    return elementwise_apply(stage, array->function, operands);
}

static const Value *origin_of(Stage *stage, Arguments arguments) {
    (void)stage;
    const Formula *power = ((const Sweep *)arguments.at[0]->handle)->power;
    return evaluate_formula(arguments.at[1]->handle, power->operands.items[0]->operands.items[1]);
}

static const Value *end_row(Stage *stage, Arguments arguments) {
    (void)stage;
    Place row = *(const Place *)arguments.at[0]->handle;
    run_stores(&row, row.kernel->stores.items, row.kernel->stores.count);
    return value_none();
}

static const Builtin CALLBACKS[] = {
    {"begin_row", "kernel, stashes, part, turn, *indices", begin_row, 0},
    {"begin_sweep", "sweep, row", begin_sweep, 0},
    {"take_turn", "sweep, row, turn, *indices", take_turn, 0},
    {"end_sweep", "sweep, row, totals", end_sweep, 0},
    {"hand_on", "sweep, rows", hand_on, 0},
    {"power_of", "sweep, x", power_of, 0},
    {"origin_of", "sweep, row", origin_of, 0},
    {"end_row", "row", end_row, 0},
    {0},
};

/* ---- Describing the kernel to the schedule ---- */

#define MAKE(stage, class, ...)                                                                    \
    stage_call_library(stage, "schedules", class, (const Value *[]){__VA_ARGS__},                  \
                       COUNT_OF(((const Value *[]){__VA_ARGS__})))

static const Value *describe_shuffle(Stage *stage, const Nest *nest) {
    if (!nest->shuffle.word) return value_integer(stage, 0);
    Number shuffle = number_of_sym(nest->shuffle);
    shuffle.shape = (Shape){1, {nest->lanes[0]}};
    return value_number(stage, shuffle);
}

/* Tiles go on for `slack` elements past the end. */
static const Value *describe_loops(Stage *stage, const Nest *nest, Sym slack) {
    const Value *tiled[2];
    for (int32_t i = 0; i < nest->tiled_count; i++) {
        tiled[i] =
            MAKE(stage, "Tiled",
                 value_sym(stage, sym_add(stage->context, nest->tiled[i]->extent, slack)),
                 value_integer(stage, nest->lanes[i]), value_integer(stage, nest->threads[i]),
                 value_integer(stage, nest->packets[i]), value_integer(stage, nest->runs[i]),
                 value_bool(stage, nest->is_unrolled), describe_shuffle(stage, nest));
    }
    Nest outer = *nest;
    Sym last = outer.axes.count ? outer.axes.items[--outer.axes.count]->extent : sym_small(1);
    return MAKE(stage, "Loops", value_sym(stage, nest_count(stage, nest)),
                value_sym(stage, nest_count(stage, &outer)), value_sym(stage, last),
                value_tuple(stage, tiled, (size_t)nest->tiled_count));
}

static const Value *describe_handed(Stage *stage, const Sweep *sweep) {
    Values dtypes = {0};
    for (size_t i = 0; i < sweep->handed.count; i++)
        APPEND(stage->context, dtypes,
               value_dtype(stage, sweep->handed.items[i]->array->type.dtype));
    return value_tuple(stage, dtypes.items, dtypes.count);
}

static const Value *describe_sweep(Stage *stage, Sweep *sweep) {
    static const char *const names[] = {[REDUCE_SUM] = "sum",
                                        [REDUCE_PRODUCT] = "prod",
                                        [REDUCE_MAXIMUM] = "max",
                                        [REDUCE_MINIMUM] = "min"};
    Values reductions = {0};
    for (size_t i = 0; i < sweep->reductions.count; i++) {
        const Array *array = sweep->reductions.items[i]->array;
        APPEND(stage->context, reductions,
               MAKE(stage, "Reduction", value_text(stage, names[array->reduction]),
                    value_dtype(stage, array->type.dtype)));
    }
    const Value *handle = value_handle(stage, sweep);
    return MAKE(stage, "Sweep", describe_loops(stage, sweep->nest, sym_small(0)),
                value_tuple(stage, reductions.items, reductions.count),
                value_bool(stage, sweep->is_backward),
                builtin_find(stage, CALLBACKS, handle, "begin_sweep"),
                builtin_find(stage, CALLBACKS, handle, "take_turn"),
                builtin_find(stage, CALLBACKS, handle, "end_sweep"),
                sweep->power ? builtin_find(stage, CALLBACKS, handle, "power_of") : value_none(),
                sweep->power ? builtin_find(stage, CALLBACKS, handle, "origin_of") : value_none(),
                describe_handed(stage, sweep), builtin_find(stage, CALLBACKS, handle, "hand_on"));
}

static const char *schedule_of(const FusedKernel *kernel) {
    if (kernel->batch) return "batches";
    return target_is_gpu(kernel->stage->target) && kernel->rows.tiled_count < 2 ? "teams"
                                                                                : "schedules";
}

void kernel_launch(FusedKernel *kernel) {
    Stage *stage = kernel->stage;
    Values sweeps = {0}, stashes = {0};
    for (size_t i = 0; i < kernel->sweeps.count; i++)
        APPEND(stage->context, sweeps, describe_sweep(stage, kernel->sweeps.items[i]));
    for (size_t i = 0; i < kernel->stashes.count && kernel->stash_length; i++)
        APPEND(stage->context, stashes, value_dtype(stage, kernel->stashes.items[i].dtype));
    Sym slack = kernel->is_skewed ? line_elements(&kernel->stores.items[0].reach) : sym_small(0);
    const Value *plan =
        MAKE(stage, "Plan", describe_loops(stage, &kernel->rows, slack),
             value_tuple(stage, sweeps.items, sweeps.count),
             value_sym(stage, kernel->part ? kernel->part->extent : sym_small(1)),
             value_integer(stage, kernel->threads), value_integer(stage, kernel->team),
             value_bool(stage, kernel->holds_rows), value_bool(stage, kernel->goes_down),
             value_integer(stage, kernel->batch), value_tuple(stage, stashes.items, stashes.count),
             value_integer(stage, (Wide)kernel->stash_length * rows_together(kernel)),
             builtin_find(stage, CALLBACKS, value_handle(stage, kernel), "begin_row"),
             builtin_find(stage, CALLBACKS, NULL, "end_row"));
    stage_call_library(stage, schedule_of(kernel), "launch", &plan, 1);
}
