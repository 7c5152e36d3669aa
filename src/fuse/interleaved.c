/* On a CPU, a tile takes all of a tiny axis, such as an image's colours, so that interleaved
 * tensors move in whole registers. That needs code for its very extent. */
#include "fuse/kernel.h"
#include "stage/contract.h"

int32_t fix_tiny_extent(Stage *stage, Coordinate *tiny) {
    Sym extent = extent_resolve(stage, tiny->extent), guess = arguments_guess(stage, extent);
    if (!sym_is_small(guess) || sym_small_value(guess) < 2 ||
        sym_small_value(guess) >= TINY_EXTENT ||
        !sym_is(arguments_decide(stage, sym_equal(stage->context, extent, guess)), 1))
        return 0;
    tiny->extent = guess;
    return (int32_t)sym_small_value(guess);
}

static bool is_given_tiny(const FusedKernel *kernel, const Coordinate *axis) {
    return !arguments_invent(kernel->stage, axis->extent) && is_tiny(kernel, axis);
}

/* The extent of the tiny axis, if a load runs along it and steps by few elements along the other;
 * else 0. */
static int32_t interleaving(FusedKernel *kernel, Coordinate *tiny, const Coordinate *other) {
    Stage *stage = kernel->stage;
    const Reach *load = load_along(kernel, tiny);
    if (!load || !is_given_tiny(kernel, tiny) || is_tiny(kernel, other)) return 0;
    fix_small_strides(kernel, other);
    return has_small_gaps(stage, load, other) ? fix_tiny_extent(stage, tiny) : 0;
}

static bool tile_tiny_sweeps(FusedKernel *kernel, Coordinate *across, Coordinate *along) {
    int32_t lanes = kernel->part ? 0 : interleaving(kernel, along, across);
    if (!lanes) return false;
    Nest *nest = kernel->nests.items[0];
    add_tiled(&kernel->rows, across, CPU_SHORT_LANES, 1);
    add_tiled(nest, along, lanes, 1);
    stream_only_aligned_rows(kernel);
    nest->is_unrolled = true;
    kernel->holds_rows = !nest->axes.count;
    return true;
}

static bool tile_tiny_rows(FusedKernel *kernel, Coordinate *across, Coordinate *along) {
    int32_t lanes = interleaving(kernel, across, along);
    if (!lanes) return false;
    add_tiled(&kernel->rows, across, lanes, 1);
    add_tiled(kernel->nests.items[0], along, CPU_SHORT_LANES, 1);
    kernel->streams = false;
    return true;
}

/* The last of the rows' axes that is not tiny; or NULL. */
static Coordinate *axis_of_many(const FusedKernel *kernel) {
    for (size_t i = kernel->rows.axes.count; i-- > 0;)
        if (!is_tiny(kernel, kernel->rows.axes.items[i])) return kernel->rows.axes.items[i];
    return NULL;
}

/* Both axes are tiny, as a rotation's are, so a tile takes several such matrices. */
static bool tile_tiny_matrices(FusedKernel *kernel, Coordinate *across, const Coordinate *along) {
    if (kernel->part || kernel->nests.items[0]->axes.count > 1 || !is_tiny(kernel, along) ||
        !is_given_tiny(kernel, across))
        return false;
    Coordinate *many = axis_of_many(kernel);
    int32_t lanes = many ? fix_tiny_extent(kernel->stage, across) : 0;
    if (!lanes) return false;
    fix_strides(kernel, many, (int64_t)(TINY_EXTENT - 1) * (TINY_EXTENT - 1));
    fix_small_strides(kernel, across);
    add_tiled(&kernel->rows, many, CPU_SHORT_LANES, 1);
    add_tiled(&kernel->rows, across, lanes, 1);
    kernel->streams = false;
    return true;
}

bool tile_interleaved_sweeps(FusedKernel *kernel, Coordinate *across, Coordinate *along) {
    kernel->is_interleaved =
        across && along && kernel->nests.count == 1 &&
        (tile_tiny_sweeps(kernel, across, along) || tile_tiny_rows(kernel, across, along) ||
         tile_tiny_matrices(kernel, across, along));
    return kernel->is_interleaved;
}
