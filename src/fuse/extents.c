/* Shapes whose extents are known only at run time. Whether two are equal, or one of them is 1, is
 * decided by the arguments at hand, and the code is kept for calls that decide the same. */
#include "fuse/array.h"
#include "stage/contract.h"
#include "stage/obligation.h"
#include <string.h>

static Sym resolve_leaf(void *user, Sym leaf) {
    Stage *stage = user;
    const Sym *same = map_get(&stage->state.fusion->same, leaf.word);
    return same ? extent_resolve(stage, *same) : leaf;
}

Sym extent_resolve(Stage *stage, Sym sym) {
    if (sym_is_constant(sym) || !stage->state.fusion->same.count) return sym;
    return sym_substitute(stage->context, sym, resolve_leaf, stage);
}

Extents extents_of(Stage *stage, const Array *array) {
    Extents extents = array->extents;
    for (int32_t i = 0; i < extents.rank; i++) extents.at[i] = extent_resolve(stage, extents.at[i]);
    return extents;
}

void extents_append(Stage *stage, Extents *extents, Sym extent) {
    if (extents->rank == MUNTIN_MAX_RANK)
        stage_fail(stage, "merge some axes", "an array has at most %d axes", MUNTIN_MAX_RANK);
    extents->at[extents->rank++] = extent;
}

bool extents_same(const Extents *a, const Extents *b) {
    return a->rank == b->rank && !memcmp(a->at, b->at, (size_t)a->rank * sizeof(Sym));
}

Sym extents_product(Stage *stage, const Sym *extents, int32_t count) {
    Algebra algebra = stage_algebra(stage);
    Sym product = sym_small(1);
    for (int32_t i = 0; i < count; i++) product = algebra_multiply(&algebra, product, extents[i]);
    return product;
}

/* The newer gives way, so that no variable is ever put in terms of itself. Only what holds for the
 * whole call is noted. */
static void note_equal(Stage *stage, Sym a, Sym b) {
    if (sym_newest(a) > sym_newest(b)) {
        note_equal(stage, b, a);
    } else if (sym_kind(b) == SYM_VARIABLE && sym_newest(a) < sym_newest(b)) {
        map_set(stage->context, &stage->state.fusion->same, b.word,
                context_copy(stage->context, &a, 1, sizeof a));
    }
}

static bool is_found_equal(Stage *stage, Sym a, Sym b) {
    bool is_equal = sym_is(arguments_settle(stage, sym_equal(stage->context, a, b)), 1);
    if (is_equal) note_equal(stage, a, b);
    return is_equal;
}

static const char BROADCASTING[] =
    "lined up from the end, dimensions must be equal, or 1 to be broadcast";

static void report_side(Report *report, const Array *array, int32_t axis) {
    Sym extent = array->extents.at[axis], known = arguments_guess(report->stage, extent);
    report_format(report, "dimension %d of '%s' is %v", axis, array->name,
                  sym_same(known, SYM_NONE) ? extent : known);
    if (array->kind != ARRAY_TENSOR && !sym_is_constant(extent))
        report_format(report, " (%s)", sym_string(report->stage->context, extent));
}

static void require_agreement(Stage *stage, Sym agree, const Array *a, int32_t a_axis,
                              const Array *b, int32_t b_axis, const char *remedy) {
    Report report = {.stage = stage, .is_about_run_time = true};
    report_format(&report, "the shapes in '%s' do not agree: ",
                  span_quote(stage->context, stage->state.span));
    report_side(&report, a, a_axis);
    report_format(&report, ", but ");
    report_side(&report, b, b_axis);
    report_format(&report, "\t%s", remedy);
    arguments_require(stage, agree, &report);
}

Sym extents_match(Stage *stage, const Array *a, int32_t a_axis, const Array *b, int32_t b_axis) {
    Sym first = extent_resolve(stage, a->extents.at[a_axis]);
    Sym second = extent_resolve(stage, b->extents.at[b_axis]);
    if (is_found_equal(stage, first, second)) return extent_resolve(stage, first);
    require_agreement(stage, sym_equal(stage->context, first, second), a, a_axis, b, b_axis,
                      "make them equal; a dimension of 1 is not broadcast here");
    return first;
}

/* Whether an extent is 1, for code that must take any shape, and so learns that only as it runs. */
static Sym may_repeat(Stage *stage, Sym extent) {
    return stage->entry->breadth >= BREADTH_ANY_SHAPE
               ? sym_equal(stage->context, extent, sym_small(1))
               : sym_small(0);
}

/* What two extents broadcast to, when neither is known to be 1, nor to equal the other. */
static Sym wider_extent(Stage *stage, const Array *a, int32_t a_axis, const Array *b,
                        int32_t b_axis) {
    Context *context = stage->context;
    Sym first = extent_resolve(stage, a->extents.at[a_axis]);
    Sym second = extent_resolve(stage, b->extents.at[b_axis]);
    Sym one_repeats = sym_or(context, may_repeat(stage, first), may_repeat(stage, second));
    require_agreement(stage, sym_or(context, sym_equal(context, first, second), one_repeats), a,
                      a_axis, b, b_axis, BROADCASTING);
    return sym_select(context, may_repeat(stage, first), second, first);
}

void extents_broadcast(Stage *stage, Extents *shape, const Array *owner, const Array *other) {
    Extents old = *shape, given = extents_of(stage, other);
    Array so_far = *owner;
    so_far.extents = old;
    shape->rank = old.rank > given.rank ? old.rank : given.rank;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        int32_t left = axis - (shape->rank - old.rank), right = axis - (shape->rank - given.rank);
        Sym a = left < 0 ? sym_small(1) : extent_resolve(stage, old.at[left]);
        Sym b = right < 0 ? sym_small(1) : extent_resolve(stage, given.at[right]);
        if (!sym_is(a, 1) &&
            (sym_is(b, 1) || is_found_equal(stage, a, b) || is_found_equal(stage, b, sym_small(1))))
            shape->at[axis] = a;
        else if (sym_is(a, 1) || is_found_equal(stage, a, sym_small(1)))
            shape->at[axis] = b;
        else
            shape->at[axis] = wider_extent(stage, &so_far, left, other, right);
    }
}

Array *array_broadcast(Stage *stage, Array *source, Extents extents) {
    Context *context = stage->context;
    Extents own = extents_of(stage, source);
    if (own.rank > extents.rank) {
        stage_fail(stage, "reduce or reshape it first", "%s does not broadcast to %d dimensions",
                   array_describe(stage, source), extents.rank);
    }
    Array target = {.kind = ARRAY_TENSOR, .extents = extents, .name = "the result"};
    Stepping steppings[MUNTIN_MAX_RANK];
    bool is_same = own.rank == extents.rank;
    for (int32_t i = 0; i < own.rank; i++) {
        int32_t axis = i + extents.rank - own.rank;
        Sym wanted = extent_resolve(stage, extents.at[axis]);
        is_same &= sym_same(own.at[i], wanted);
        bool repeats = sym_is(own.at[i], 1) || (!is_found_equal(stage, own.at[i], wanted) &&
                                                is_found_equal(stage, own.at[i], sym_small(1)));
        steppings[i] = stepping_along(repeats ? NO_AXIS : axis);
        if (repeats || is_found_equal(stage, own.at[i], wanted)) continue;
        Sym stays = may_repeat(stage, own.at[i]);
        require_agreement(stage, sym_or(context, sym_equal(context, own.at[i], wanted), stays),
                          source, i, &target, axis, BROADCASTING);
        steppings[i].step = sym_not(context, stays);
    }
    return is_same ? source : array_view(stage, source, extents, steppings);
}

Regrouping regrouping_of(const Extents *source, const Extents *result) {
    Regrouping group = {0, source->rank, result->rank};
    while (group.first < group.source_end && group.first < group.end &&
           sym_same(source->at[group.first], result->at[group.first]))
        group.first++;
    while (group.first < group.source_end && group.first < group.end &&
           sym_same(source->at[group.source_end - 1], result->at[group.end - 1])) {
        group.source_end--;
        group.end--;
    }
    return group;
}
