/* How a kernel's tensors lie along its axes. What depends on strides is decided by the arguments at
 * hand, and tested by the launch plan. */
#include "fuse/kernel.h"
#include "stage/contract.h"
#include "stage/obligation.h"

enum { FULL_VOTE = 16 }; /* against 1 for a tensor that is broadcast */

static void find_leaf(void *user, Sym leaf) {
    Sym *wanted = user;
    if (sym_same(*wanted, leaf)) *wanted = SYM_NONE;
}

Sym stride_along(Stage *stage, const Reach *reach, const Coordinate *coordinate) {
    Sym stride, rest, wanted = coordinate->variable;
    Sym position = tensor_unpack(stage, reach->tensor, reach->position, NULL);
    sym_split(stage->context, position, wanted, &stride, &rest);
    sym_visit_leaves(stage->context, rest, find_leaf, &wanted);
    return sym_same(wanted, SYM_NONE) || sym_newest(stride) == COORDINATE_ID ? SYM_NONE : stride;
}

Sym pitch_along(Stage *stage, const Reach *reach, const Coordinate *axis) {
    Sym stride = stride_along(stage, reach, axis);
    if (sym_same(stride, SYM_NONE)) return SYM_NONE;
    return sym_multiply(stage->context, extent_resolve(stage, stride),
                        sym_small(dtype_bytes(reach->tensor->dtype)));
}

bool reach_is_contiguous(Stage *stage, const Reach *reach, const Coordinate *coordinate) {
    Sym stride = stride_along(stage, reach, coordinate);
    return sym_is(stride, 1) || sym_is(stride, -1) ||
           (coordinate == reach->nearly_along && coordinate);
}

bool is_row_lookup(Stage *stage, const Formula *formula, const Coordinate *along) {
    if (formula->kind != FORMULA_LOAD || !formula->operands.count) return false;
    for (size_t i = 0; i < formula->operands.count; i++) {
        const Formula *index = formula->operands.items[i];
        if (index->kind != FORMULA_LOAD || index->operands.count ||
            !sym_is(stride_along(stage, &index->reach, along), 0))
            return false;
    }
    return reach_is_contiguous(stage, &formula->reach, along);
}

/* Whether, in every tensor, one step along `outer` goes just past the end of `inner`. */
static bool can_merge(const FusedKernel *kernel, const Coordinate *outer, const Coordinate *inner) {
    Stage *stage = kernel->stage;
    Context *context = stage->context;
    Sym nests = sym_small(!outer->is_pinned && !inner->is_pinned);
    for (size_t i = 0; i < kernel->reaches.count && !sym_is(nests, 0); i++) {
        Sym far = stride_along(stage, &kernel->reaches.items[i], outer);
        Sym near = stride_along(stage, &kernel->reaches.items[i], inner);
        if (sym_same(far, SYM_NONE) || sym_same(near, SYM_NONE) ||
            sym_is(far, 0) != sym_is(near, 0))
            return false;
        Sym span = sym_multiply(context, near, inner->extent);
        nests =
            sym_and(context, nests,
                    sym_equal(context, extent_resolve(stage, far), extent_resolve(stage, span)));
    }
    return sym_is(arguments_decide(stage, nests), 1);
}

void remove_axis(Nest *nest, const Coordinate *axis) {
    size_t kept = 0;
    for (size_t i = 0; i < nest->axes.count; i++)
        if (nest->axes.items[i] != axis) nest->axes.items[kept++] = nest->axes.items[i];
    nest->axes.count = kept;
}

/* The inner coordinate then runs on past its end, and the outer stays at 0. */
static void merge_axes(const FusedKernel *kernel, Nest *nest) {
    for (size_t i = nest->axes.count; i-- > 1;) {
        Coordinate *outer = nest->axes.items[i - 1], *inner = nest->axes.items[i];
        if (!can_merge(kernel, outer, inner)) continue;
        inner->extent = extents_product(kernel->stage, (Sym[]){outer->extent, inner->extent}, 2);
        outer->actual = number_of_sym(sym_small(0));
        remove_axis(nest, outer);
    }
}

bool moves_along(const FusedKernel *kernel, const Reach *reach, const Coordinate *axis) {
    return !sym_is(stride_along(kernel->stage, reach, axis), 0);
}

/* Whether it runs along this axis and along no other of the nest, as a bias or a row's scale. */
static bool is_broadcast(const FusedKernel *kernel, const Reach *reach, const Nest *nest,
                         const Coordinate *axis) {
    for (size_t i = 0; i < nest->axes.count; i++)
        if (nest->axes.items[i] != axis && moves_along(kernel, reach, nest->axes.items[i]))
            return false;
    return true;
}

int votes_for(const FusedKernel *kernel, const Coordinate *axis) {
    int votes = 0;
    for (size_t i = 0; axis && i < kernel->reaches.count; i++) {
        const Reach *reach = &kernel->reaches.items[i];
        if (reach_is_contiguous(kernel->stage, reach, axis))
            votes +=
                is_broadcast(kernel, reach, &kernel->rows, axis) && !axis->is_inner ? 1 : FULL_VOTE;
    }
    return votes;
}

bool runs_across(const FusedKernel *kernel, const Coordinate *first, const Coordinate *second) {
    for (size_t i = 0; second && i < kernel->reaches.count; i++) {
        const Reach *reach = &kernel->reaches.items[i];
        if (reach_is_contiguous(kernel->stage, reach, second) && moves_along(kernel, reach, first))
            return true;
    }
    return false;
}

Coordinate *best_axis(const FusedKernel *kernel, const Nest *nest) {
    Coordinate *best = NULL;
    for (size_t i = 0; i < nest->axes.count; i++)
        if (votes_for(kernel, nest->axes.items[i]) >= votes_for(kernel, best))
            best = nest->axes.items[i];
    return best;
}

Coordinate *second_axis(const FusedKernel *kernel, const Coordinate *first) {
    Nest rest = kernel->rows;
    rest.axes.items = (Coordinate **)context_copy(kernel->stage->context, (void *)rest.axes.items,
                                                  rest.axes.count, sizeof(Coordinate *));
    remove_axis(&rest, first);
    return best_axis(kernel, &rest);
}

Coordinate *swept_axis(const FusedKernel *kernel) {
    Coordinate *along = NULL;
    for (size_t i = 0; i < kernel->nests.count; i++) {
        Coordinate *best = best_axis(kernel, kernel->nests.items[i]);
        if (best && votes_for(kernel, best) >= votes_for(kernel, along)) along = best;
    }
    return along;
}

bool is_tiny(const FusedKernel *kernel, const Coordinate *axis) {
    return is_typically_less(kernel->stage, axis->extent, TINY_EXTENT);
}

bool lanes_go_across(const FusedKernel *kernel, const Coordinate *across, const Coordinate *along) {
    if (!across || !along) return across != NULL;
    if (is_tiny(kernel, along)) return !is_tiny(kernel, across);
    return !votes_for(kernel, along) && votes_for(kernel, across) && !is_tiny(kernel, across);
}

const Reach *load_along(const FusedKernel *kernel, const Coordinate *axis) {
    for (size_t i = 0; i < kernel->formulas.count; i++) {
        const Formula *formula = kernel->formulas.items[i];
        if (formula->kind == FORMULA_LOAD &&
            reach_is_contiguous(kernel->stage, &formula->reach, axis))
            return &formula->reach;
    }
    return NULL;
}

/* Elements that are a few apart, as a colour's are in an image, move in whole registers with gaps,
 * if lower knows how far apart they are. */
static void fix_stride(Stage *stage, Reach *reach, const Coordinate *axis, int64_t most) {
    Context *context = stage->context;
    Sym stride = stride_along(stage, reach, axis);
    if (sym_same(stride, SYM_NONE) || sym_is_constant(stride)) return;
    Sym resolved = extent_resolve(stage, stride), guess = arguments_guess(stage, resolved);
    Sym is_small = sym_within(context, resolved, sym_small(2), sym_small(most));
    if (sym_same(guess, SYM_NONE) || !sym_is(arguments_prefer(stage, is_small), 1) ||
        !sym_is(arguments_decide(stage, sym_equal(context, resolved, guess)), 1))
        return;
    Sym change = sym_multiply(context, sym_subtract(context, guess, stride), axis->variable);
    reach->position = sym_add(context, reach->position, change);
}

void fix_strides(FusedKernel *kernel, const Coordinate *axis, int64_t most) {
    Stage *stage = kernel->stage;
    for (size_t i = 0; i < kernel->formulas.count; i++)
        if (kernel->formulas.items[i]->kind == FORMULA_LOAD)
            fix_stride(stage, &kernel->formulas.items[i]->reach, axis, most);
    for (size_t i = 0; i < kernel->stores.count; i++)
        fix_stride(stage, &kernel->stores.items[i].reach, axis, most);
    for (size_t i = 0; i < kernel->sweeps.count; i++)
        for (size_t j = 0; j < kernel->sweeps.items[i]->stores.count; j++)
            fix_stride(stage, &kernel->sweeps.items[i]->stores.items[j].reach, axis, most);
}

void fix_small_strides(FusedKernel *kernel, const Coordinate *axis) {
    fix_strides(kernel, axis, TINY_EXTENT - 1);
}

bool has_small_gaps(Stage *stage, const Reach *reach, const Coordinate *axis) {
    Sym stride = stride_along(stage, reach, axis);
    return sym_is_small(stride) && sym_small_value(stride) > 1 &&
           sym_small_value(stride) < TINY_EXTENT;
}

static bool runs_along_some(const FusedKernel *kernel, const Reach *reach, const Nest *nest) {
    for (size_t i = 0; i < nest->axes.count; i++)
        if (reach_is_contiguous(kernel->stage, reach, nest->axes.items[i])) return true;
    return false;
}

/* Of a view such as x[:, ::2], which is contiguous along no axis. */
static void find_nearest_axis(FusedKernel *kernel, Reach *reach) {
    size_t count = kernel->nests.count;
    for (size_t i = 0; i <= count; i++)
        if (runs_along_some(kernel, reach, i < count ? kernel->nests.items[i] : &kernel->rows))
            return;
    for (size_t i = 0; i <= count; i++) {
        const Nest *nest = i < count ? kernel->nests.items[i] : &kernel->rows;
        for (size_t j = nest->axes.count; j-- > 0 && !reach->nearly_along;) {
            fix_stride(kernel->stage, reach, nest->axes.items[j], TINY_EXTENT - 1);
            if (has_small_gaps(kernel->stage, reach, nest->axes.items[j]))
                reach->nearly_along = nest->axes.items[j];
        }
    }
}

static void find_nearest_axes(FusedKernel *kernel) {
    for (size_t i = 0; i < kernel->reaches.count; i++)
        find_nearest_axis(kernel, &kernel->reaches.items[i]);
    for (size_t i = 0; i < kernel->formulas.count; i++)
        if (kernel->formulas.items[i]->kind == FORMULA_LOAD)
            find_nearest_axis(kernel, &kernel->formulas.items[i]->reach);
}

void simplify_axes(FusedKernel *kernel) {
    merge_axes(kernel, &kernel->rows);
    for (size_t i = 0; i < kernel->nests.count; i++) merge_axes(kernel, kernel->nests.items[i]);
    if (!target_is_gpu(kernel->stage->target)) find_nearest_axes(kernel);
}
