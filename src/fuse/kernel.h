/* One fused kernel.
 *
 * It walks a space of rows, and for each makes some sweeps along other axes. A sweep accumulates
 * reductions and stores outputs; what a row's reductions give is known to its later sweeps. A
 * kernel with no sweeps is pointwise. Lanes lie along an axis of the sweeps or along one or two of
 * the rows', whichever memory does; shorter rows are swept a few abreast, with lanes along both,
 * and the shortest in batches. lib/schedules.py is the code, lib/batches.py that of batches, and
 * lib/teams.py that of a GPU; this is what they are run on. */
#ifndef MUNTIN_FUSE_KERNEL_H
#define MUNTIN_FUSE_KERNEL_H

#include "fuse/array.h"

typedef struct Formula Formula;
typedef struct Sweep Sweep;

/* No IR value has this id, so it tells a coordinate from a variable of the program's. */
#define COORDINATE_ID UINT32_MAX

/* A variable that stands for a coordinate until there is one. */
typedef struct Coordinate {
    Sym variable, extent;
    bool is_inner; /* a sweep's */
    bool
        is_pinned; /* something other than strides depends on it, so it cannot merge with another */
    Formula *index; /* if it is an element of an index array instead */
    bool is_read;   /* by a formula, which then checks the index */
    const Array *indexed;
    int32_t dimension;
    Number actual; /* while the kernel is staged: a scalar, or a row or column of the tile */
} Coordinate;

/* Loops, outermost first. Those along which lanes lie are not among `axes`. */
typedef struct Nest {
    Extents extents; /* as it was made, with no extents of 1 */
    const Sym *variables;
    LIST(Coordinate *) axes;
    Coordinate *tiled[2];
    int32_t tiled_count, lanes[2], threads[2];
    int32_t packets[2]; /* on a GPU: how many of a thread's lanes are adjacent */
    Sym shuffle;        /* of a lone tiled axis: each lane's element less its number; or SYM_NONE */
    /* Of the rows' tiled axes: how many elements a block takes, or 0 for all. Of an unrolled axis,
     * a sweep's too: how many its tiles cover. */
    int32_t runs[2];
    bool is_unrolled; /* no loop takes the tiles of its lone tiled axis */
} Nest;

/* Elements of a tensor, in terms of coordinates. */
typedef struct Reach {
    const Tensor *tensor;
    Sym position;
    Sym inside;                     /* what the loops' own extents do not already ensure */
    const Sym *point;               /* a coordinate for each of the tensor's modes */
    const Coordinate *nearly_along; /* with small gaps, if it is contiguous along none; or NULL */
} Reach;

typedef enum FormulaKind {
    FORMULA_LOAD,
    FORMULA_CONSTANT,
    FORMULA_POSITION,
    FORMULA_MAP,
    FORMULA_CHOICE, /* the first operand where `sym` holds, and else the second */
    FORMULA_REDUCE, /* `sym` holds in the rows that are the array's own */
} FormulaKind;

/* An array's element at some coordinates, with every view seen through. */
struct Formula {
    FormulaKind kind;
    Array *array;

    LIST(Formula *)
    operands; /* for a map, NULL where the array has no array; else also its indices */
    Reach reach;
    Sym sym;
    int32_t level;          /* how many sweeps must come, one after another, before it is known */
    int32_t own_cost, cost; /* in instructions: without its operands, and with a sweep's */
    bool is_inner;          /* it changes along a sweep */
    const Sweep *first_sweep, *last_sweep; /* the last is known only of what is stashed */
    int32_t stash;       /* from 1: where its first sweep leaves it for the later ones */
    const Reach *output; /* in place of a stash: where that sweep stores it anyway */
};

typedef struct Store {
    Formula *formula;
    Reach reach;
} Store;

/* What each turn prefetches: the elements that are `distance` further along a coordinate. */
typedef struct Lookahead {
    Coordinate *along;
    int32_t distance;
    LIST(const Reach *) reaches;
    Sym scale;          /* of the distance, if the arguments decide one; else SYM_NONE */
    bool reads_indices; /* to find where those are */
    /* What runs along this is fetched by the last element of a line's worth, since the tile before
     * has had the line of the first; or NULL. */
    const Coordinate *ends_of;
} Lookahead;

/* A rows' axis that a concatenation cuts into equal parts. If the kernel is folded there, the axis
 * is as long as one part, and a row is the same place in each of them. */
typedef struct Seam {
    int32_t axis;
    size_t parts; /* 0 if there is no such axis */
    Sym extent;   /* of a part */
    bool is_folded;
} Seam;

struct Sweep {
    size_t number; /* in the kernel's order, once the stashes are chosen */
    Nest *nest;
    int32_t level;
    LIST(Formula *) reductions;
    LIST(Store) stores;
    /* What a batch keeps for each row: the reductions, then what the next sweep makes of them. */
    LIST(Formula *) handed;
    Lookahead lookahead;
    /* If all that it does is to sum exp(x - origin), where the sweep before finds only the maximum
     * of x: that exponential. The two are then made as one. Else NULL. */
    const Formula *power;
    bool is_backward; /* it starts where the last one ended, among what is still in the cache */
    bool is_skewed;   /* it starts before its row does, so that its first store fills cache lines */
};

/* Scratch memory for a row of one formula, and once that is no longer wanted, of another. */
typedef struct Stash {
    Dtype dtype;
    size_t last_sweep;    /* that reads any of them */
    const Formula *holds; /* at the point that staging has reached */
} Stash;

/* An array, and the tensor that takes it. */
typedef struct Output {
    Array *array;
    const Tensor *tensor;
    uint32_t row_axes;
} Output;

typedef struct FusedKernel {
    Stage *stage;
    Nest rows;
    LIST(Nest *) nests;
    LIST(Sweep *) sweeps; /* in order */
    LIST(Store) stores;   /* of a row */
    LIST(Formula *) formulas;
    LIST(Reach) reaches;
    Map formulas_of; /* by array */
    bool is_stale;   /* some of its formulas compute what has since been given a tensor */
    /* Its first output is a reduction, of which each of `part`'s values does a share; or NULL. */
    Coordinate *part;
    Seam seam;
    /* While it only looks for the first reduction: the axes that are that one's rows. */
    bool is_probe;
    Array *found;
    uint32_t found_axes;

    int32_t threads, team; /* of a block; and how many of them share a row */
    int32_t batch;         /* how many rows make each sweep before any makes the next; or 0 */
    bool holds_rows;       /* each sweep is one turn, whose values the later ones use as they are */
    bool goes_down; /* a pointwise one's blocks take the same run of each row before the next run */
    bool is_skewed; /* a pointwise one's rows, as a sweep may be */
    bool outgrows_caches; /* by all of its tensors together */
    bool streams;         /* its result passes them by */
    bool follows_result;  /* its square tiles go along a few of the result's rows at a time */
    bool is_interleaved;  /* it has sweeps, and a tile takes all of a tiny axis */
    bool looks_up;        /* it is pointwise, and each of its rows loads short ones by index */
    Lookahead lookahead;  /* of a row */
    LIST(Stash) stashes;
    int32_t stash_length; /* for each row of a tile */
} FusedKernel;

/* NULL for a pointwise kernel. */
static inline Sweep *last_sweep(const FusedKernel *kernel) {
    return kernel->sweeps.count ? kernel->sweeps.items[kernel->sweeps.count - 1] : NULL;
}

/* The last of its loops that have no lanes; or NULL. */
static inline Coordinate *innermost(const Nest *nest) {
    return nest->axes.count ? nest->axes.items[nest->axes.count - 1] : NULL;
}

static inline bool is_narrow(const Reach *reach) {
    return DTYPES[reach->tensor->dtype].bits < 32;
}

/* ---- formula.c ---- */

/* The first reduction that a kernel for the array could hold, with the array's axes that would then
 * be rows; NULL if there is none. */
Array *array_row_axes(Stage *stage, Array *array, uint32_t *axes);
Extents row_extents(Stage *stage, const Output *output);
/* The outputs have the same row extents. Unless `parts` is SYM_NONE, the first is a reduction,
 * and its tensor has a first axis of that extent. */
FusedKernel *kernel_build(Stage *stage, const Output *outputs, size_t count, Sym parts);
/* NULL for any other Sym. */
Coordinate *coordinate_of(Sym leaf);
/* Whether it applies the built-in of that name. */
bool is_call_of(const Formula *formula, const char *name);

/* ---- axes.c ---- */

enum { TINY_EXTENT = 6 }; /* below this, gathering along another axis wastes fewer lanes */

/* Merges the loops that memory allows, and makes constants of the strides of views with gaps. */
void simplify_axes(FusedKernel *kernel);
/* SYM_NONE unless the position moves by a fixed step. */
Sym stride_along(Stage *stage, const Reach *reach, const Coordinate *coordinate);
/* The same in bytes, in terms of the arguments. */
Sym pitch_along(Stage *stage, const Reach *reach, const Coordinate *axis);
/* Whether the access runs along this coordinate in memory, or comes nearest to that. */
bool reach_is_contiguous(Stage *stage, const Reach *reach, const Coordinate *coordinate);
/* Whether it loads rows that run along this coordinate, each picked by indices read from memory. */
bool is_row_lookup(Stage *stage, const Formula *formula, const Coordinate *along);
void remove_axis(Nest *nest, const Coordinate *axis);
bool moves_along(const FusedKernel *kernel, const Reach *reach, const Coordinate *axis);
/* The more tensors run along it, the more; 0 for NULL. */
int votes_for(const FusedKernel *kernel, const Coordinate *axis);
/* Whether lanes along `first` would gather from a tensor that runs along `second`. */
bool runs_across(const FusedKernel *kernel, const Coordinate *first, const Coordinate *second);
/* The one that most tensors are contiguous along; NULL if there are no axes. */
Coordinate *best_axis(const FusedKernel *kernel, const Nest *nest);
/* The best of the rows' other axes. */
Coordinate *second_axis(const FusedKernel *kernel, const Coordinate *first);
/* The best of any sweep. */
Coordinate *swept_axis(const FusedKernel *kernel);
/* Whether lanes had better lie across the rows than along their sweeps. Either may be NULL. */
bool lanes_go_across(const FusedKernel *kernel, const Coordinate *across, const Coordinate *along);
bool is_tiny(const FusedKernel *kernel, const Coordinate *axis);
/* The first that is contiguous along it; or NULL. */
const Reach *load_along(const FusedKernel *kernel, const Coordinate *axis);
/* Makes constants of the strides along the axis that are from 2 to `most`; or that are tiny. */
void fix_strides(FusedKernel *kernel, const Coordinate *axis, int64_t most);
void fix_small_strides(FusedKernel *kernel, const Coordinate *axis);
/* Whether its stride along the axis is a constant that fix_small_strides could have made. */
bool has_small_gaps(Stage *stage, const Reach *reach, const Coordinate *axis);

/* ---- geometry.c ---- */

enum {
    CPU_LANES = 64, /* a few registers, so that sums do not wait on each other */
    CPU_SHORT_LANES = 16,
    CPU_PAIR_LANES = 2 * CPU_SHORT_LANES,
    CPU_UNROLLED_ROW = 16, /* in registers */
    CPU_LONG_ROW = 1536,
    CPU_SQUARE = 16,
    HEAVY_COST = 16, /* below this, a turn waits for memory and not for arithmetic */
};

/* Lays lanes and threads along its loops, and chooses all else about its schedule. */
void kernel_arrange(FusedKernel *kernel);
/* How many turns the loops that have no lanes make. */
Sym nest_count(Stage *stage, const Nest *nest);
/* The same of all its loops, counting a whole tile as one. */
Sym nest_turns(Stage *stage, const Nest *nest);
size_t reduction_count(const FusedKernel *kernel);
void add_tiled(Nest *nest, Coordinate *axis, int32_t lanes, int32_t threads);
/* With as many of a CPU's lanes as suit its extent, up to `widest`. */
void tile_along(FusedKernel *kernel, Nest *nest, Coordinate *axis, int32_t widest);
/* Whether shuffle_bf16 serves: all that moves along the axis is bf16. */
bool splits_bf16(const FusedKernel *kernel, const Coordinate *axis);
/* Gives each two registers of the nest's lanes the even elements, and then the odd ones. */
void shuffle_bf16(Stage *stage, Nest *nest);
/* Into how many parts this sweep had better be cut, to share it out or to keep a sum accurate;
 * SYM_NONE if it is best whole. */
Sym sweep_parts(FusedKernel *kernel, const Sweep *sweep);

/* For the shape of a tile, which only speed depends on. */
bool is_typically_less(Stage *stage, Sym extent, int64_t limit);
/* In instructions: of a pointwise kernel's tile, or of a turn of each sweep. */
int64_t cost_of_turns(const FusedKernel *kernel);
/* Whether they repay code that is made for their length. */
Sym are_many_rows(Context *context, Sym count);
/* How many rows are swept together, if lanes lie along the sweeps too; else 1. */
int32_t rows_abreast(const FusedKernel *kernel);
/* How many make a sweep before any makes the next: abreast, in a strip, or in a batch. */
int32_t rows_together(const FusedKernel *kernel);
/* Whether it has sweeps, and lanes lie only along the rows. */
bool runs_down_strips(const FusedKernel *kernel);

/* ---- unrolled.c ---- */

/* The extent rounded up to 16, which the program is then specialised on; or 0 if the row is heavy,
 * or longer than so many registers of f32, or if the condition is false. */
int32_t unrolled_length(const FusedKernel *kernel, Sym extent, int64_t registers, Sym is_repaid);
/* Pairs of registers move bf16 faster, unless the last one is half empty and there are few. */
bool suits_pairs(int32_t length);
void tile_unrolled(FusedKernel *kernel, Nest *nest, Coordinate *along, int32_t length,
                   int32_t lanes);

/* ---- abreast.c and batches.c ---- */

/* For sweeps that all go along one axis. Each gives whether the rows suit it. */
bool tile_abreast(FusedKernel *kernel, Coordinate *along);
bool tile_batch(FusedKernel *kernel, Coordinate *along);
/* Once each sweep has its stores. */
void choose_handovers(FusedKernel *kernel);

/* ---- interleaved.c ---- */

/* Specialises on the extent, and gives it; or 0. */
int32_t fix_tiny_extent(Stage *stage, Coordinate *tiny);
/* Takes the best axes of the rows and of the sweeps, or NULLs. Gives whether it suits them. */
bool tile_interleaved_sweeps(FusedKernel *kernel, Coordinate *across, Coordinate *along);

/* ---- pointwise.c ---- */

void tile_pointwise(FusedKernel *kernel);

/* ---- teams.c ---- */

/* What bears on cutting a sweep into parts. */
typedef struct Sharing {
    Sym turns;      /* that one thread makes */
    Sym worthy;     /* as many as are worth a part */
    Sym is_starved; /* much of a machine would be idle while they are made */
    Sym enough;     /* parts, to keep any machine of the kind busy */
} Sharing;

/* Lays lanes and threads along the loops of a GPU's kernel. */
void arrange_teams(FusedKernel *kernel);
Sharing team_sharing(FusedKernel *kernel, const Sweep *sweep);

/* ---- stores.c ---- */

/* Before lanes are laid; and, once the stashes are chosen too, what to do about rows that start
 * inside cache lines. */
void choose_streaming(FusedKernel *kernel);
void align_streams(FusedKernel *kernel);
/* For tiles that write short runs `along` an axis: no streaming, if the nest's other axes would
 * make them start inside lines. */
void stream_only_whole_lines(FusedKernel *kernel, const Reach *store, const Nest *nest,
                             const Coordinate *along);
/* The same for the result's rows. */
void stream_only_aligned_rows(FusedKernel *kernel);
/* Whether its result streams only if each row, along this axis, is taken alone and skewed. */
bool would_skew(FusedKernel *kernel, const Coordinate *along);
bool has_more_bytes(Stage *stage, const Tensor *tensor, int64_t bytes);
/* Of the tensor, in a cache line. */
Sym line_elements(const Reach *reach);

/* ---- stashes.c ---- */

/* Keeps what a later sweep would compute again. */
void choose_stashes(FusedKernel *kernel);
/* What the store's tensor holds exactly, if that is cheaper to read than to compute; else NULL. */
const Formula *held_by(const Store *store);

/* ---- lookahead.c ---- */

/* For an arranged kernel on a CPU. */
void choose_lookaheads(FusedKernel *kernel);

/* ---- aliasing.c ---- */

/* Before each kernel's launch: refuses an out= that would overwrite what is still to be read. */
void aliasing_note(const FusedKernel *kernel);
/* After the entry's last: lets the launcher accept the same view twice, wherever that is right. */
void aliasing_allow(Stage *stage);

/* ---- emit.c ---- */

void kernel_launch(FusedKernel *kernel);

/* ---- partition.c ---- */

/* Launches the kernels that compute the outputs. */
void outputs_compute(Stage *stage, Output *outputs, size_t count);
/* Computes an array into a tensor of its own, which replaces it. */
void array_materialise(Stage *stage, Array *array);
const Tensor *tensor_allocate(Stage *stage, Extents extents, Dtype dtype);

#endif
