/* Each sweep of a row waits for the last one's reduction, and a short row has too little work to
 * hide that. So on a CPU several rows share the registers, the reductions' shuffles, and what they
 * all load. But each row of each tensor is a stream, and a processor follows only so many. */
#include "fuse/kernel.h"
#include "stage/contract.h"

enum {
    /* Of a kernel that only reduces. A longer one gains too little to repay the slower compile. */
    LONGEST_READ_ROW = 3072,
    LONGEST_PAIRED_ROW = 16384,
};

/* The tensors that have a row for each of the kernel's. */
typedef struct Streams {
    size_t count, f32_count;
} Streams;

static Streams streams_of(const FusedKernel *kernel, const Coordinate *along) {
    Streams streams = {0};
    for (size_t i = 0; i < kernel->reaches.count; i++) {
        const Reach *reach = &kernel->reaches.items[i];
        if (!reach_is_contiguous(kernel->stage, reach, along) ||
            !moves_along(kernel, reach, innermost(&kernel->rows)))
            continue;
        streams.count++;
        streams.f32_count += reach->tensor->dtype == MUNTIN_F32;
    }
    return streams;
}

/* Loads and stores then hide the one reduction of all but the shortest rows, and rows abreast would
 * come back to each line that two of them share. */
static bool is_bound_by_caches(const FusedKernel *kernel, Streams streams) {
    return streams.f32_count >= 3 && !kernel->outgrows_caches && kernel->sweeps.count == 2 &&
           reduction_count(kernel) == 1 && cost_of_turns(kernel) < HEAVY_COST;
}

/* A row shorter than this goes with twice the usual number of others. */
static int64_t brief_length(const FusedKernel *kernel, Streams streams) {
    if (is_bound_by_caches(kernel, streams)) return 3 * CPU_LANES / 2;
    return streams.count < 2 ? 768 : streams.count == 2 ? 256 : 128;
}

static bool only_reduces(const FusedKernel *kernel) {
    return kernel->sweeps.count > 1 && !last_sweep(kernel)->stores.count;
}

/* And not for memory, for a row that is not short. */
static bool waits_for_arithmetic(FusedKernel *kernel, const Coordinate *along, Streams streams) {
    bool splits = splits_bf16(kernel, along);
    if (kernel->outgrows_caches) return splits && streams.count <= 2 && !would_skew(kernel, along);
    return splits || only_reduces(kernel) || cost_of_turns(kernel) >= HEAVY_COST;
}

static bool is_of_middling_length(const FusedKernel *kernel, Sym length) {
    Context *context = kernel->stage->context;
    Sym is = sym_less(context, length, sym_small(CPU_LONG_ROW));
    if (only_reduces(kernel))
        is = sym_or(context, is,
                    sym_and(context, are_many_rows(context, innermost(&kernel->rows)->extent),
                            sym_less_equal(context, length, sym_small(LONGEST_READ_ROW))));
    return sym_is(arguments_prefer(kernel->stage, is), 1);
}

/* With so many light sweeps, much of a long row's time goes to widening weights and to waiting for
 * sums. Memory keeps up with two such rows, but not with more. */
static bool goes_in_twos(const FusedKernel *kernel, Sym length) {
    return kernel->outgrows_caches && kernel->sweeps.count > 2 &&
           cost_of_turns(kernel) < HEAVY_COST &&
           is_typically_less(kernel->stage, length, LONGEST_PAIRED_ROW + 1);
}

static void lay_abreast(FusedKernel *kernel, Coordinate *along, int32_t count, int32_t lanes) {
    Nest *nest = kernel->nests.items[0];
    stream_only_aligned_rows(kernel);
    add_tiled(&kernel->rows, innermost(&kernel->rows), count, 1);
    add_tiled(nest, along, lanes, 1);
    if (lanes > CPU_SHORT_LANES) shuffle_bf16(kernel->stage, nest);
}

bool tile_abreast(FusedKernel *kernel, Coordinate *along) {
    Stage *stage = kernel->stage;
    Streams streams = streams_of(kernel, along);
    int32_t usual = stage->target->has_many_registers ? 4 : 2;
    if (is_typically_less(stage, along->extent, brief_length(kernel, streams))) {
        lay_abreast(kernel, along, 2 * usual, CPU_SHORT_LANES);
        return true;
    }
    if (is_bound_by_caches(kernel, streams) && is_of_middling_length(kernel, along->extent)) {
        /* Alone, and a line at a time, so that the last tile wastes no accesses. */
        add_tiled(kernel->nests.items[0], along, CPU_SHORT_LANES, 1);
        return true;
    }
    if (!waits_for_arithmetic(kernel, along, streams)) return false;
    if (is_of_middling_length(kernel, along->extent))
        lay_abreast(kernel, along, usual,
                    splits_bf16(kernel, along) ? 2 * CPU_SHORT_LANES : CPU_SHORT_LANES);
    else if (goes_in_twos(kernel, along->extent))
        lay_abreast(kernel, along, 2, CPU_LANES);
    return rows_abreast(kernel) > 1;
}
