/* The state that the files of this folder share, and what each offers the others. */
#ifndef MUNTIN_LOWER_LOWERING_H
#define MUNTIN_LOWER_LOWERING_H

#include "lower/lanes.h"
#include "lower/lower.h"

enum { NO_LANE = UINT32_MAX, WIDTH_COUNT = IR_I128 + 1 };

/* The lanes of a high vector that one register is to hold, in order. Equal ones are one object. */
typedef struct Selection {
    uint32_t size;          /* a power of two */
    const uint32_t *lanes;  /* NO_LANE where the content does not matter; never so for the first */
    IrValue *chosen;        /* in place of `lanes`: the one lane, an i64 known at run time */
    int least_bits;         /* see least_bits */
    Map known[WIDTH_COUNT]; /* what Syms have come to on these lanes, by IrScalar */
} Selection;

/* How an exact integer is held. */
typedef struct Width {
    int bits;
    bool is_signed;
} Width;

/* What a high result or parameter has become. */
typedef struct Binding {
    Lane *lanes;
    bool is_signed;
    const Place *function;
} Binding;

/* The kernel that is being lowered. */
typedef struct Kernel {
    IrInstruction *launch; /* the low one */
    Place *host;
    IrValue *block_number;
    Map slots;   /* from a low value of the host's to the kernel's copy */
    Map imports; /* from a high value of the host's to its Binding here */
    Map scratch; /* from a high scratch to its address */
    uint64_t scratch_bytes;
    bool streams, packs_bytes;
    /* On a GPU. */
    struct Lowering *outside;
    const IrInstruction *high;
    struct Uniformity *uniformity;            /* found on first need */
    uint32_t scratch_alignment, masked_count; /* of elements that are moved under a mask */
    bool has_counters, moves_registers, has_wgmma;
    LIST(TensorMapForm) maps;
} Kernel;

typedef struct Lowering {
    Context *context;
    Builder *builder;
    const Target *target;
    LowProgram *program;
    Kernel *kernel;       /* NULL on the host */
    uint32_t piece_lanes; /* 1 on the host */
    Binding *bindings;    /* by the high value's id */
    Map selections;       /* by hash */
    Selection *first_lane;
    IrProgram *high;
    Map jumps;       /* from a high if, scope or loop to where its exits now go */
    Map assumptions; /* from a condition that a loop was versioned on to the version at hand */
    uint32_t versions_left;
} Lowering;

static inline bool is_device(const Lowering *lowering) {
    return lowering->kernel && target_is_gpu(lowering->target);
}

/* ---- lower.c ---- */

void lower_instructions(Lowering *lowering, const IrBlock *block);

/* ---- values.c: high values as pieces ----
 * Piece p of a vector is its lanes from p * piece_lanes on. A low value that is asked for on a
 * selection has the selection's size, or is a scalar that stands for every lane. */

Selection *select_lanes(Lowering *lowering, const uint32_t *lanes, uint32_t count);
Selection *select_piece(Lowering *lowering, uint32_t lanes, uint32_t piece);
uint32_t piece_count(const Lowering *lowering, uint32_t lanes);
/* The condition that is true in the lanes that matter. */
IrValue *selection_mask(Lowering *lowering, const Selection *selection);

/* Of at least `least` bits. */
Width width_of(Range range, int least);
/* How a variable is held across a branch or a loop. */
Width storage_of(Lowering *lowering, const IrValue *value);

Binding *new_binding(Lowering *lowering, const IrValue *value, bool is_signed);
void bind_lanes(Binding *binding, const Selection *selection, IrValue *low);
const Binding *binding_of(Lowering *lowering, const IrValue *value);
IrValue *assemble_selection(Lowering *lowering, const Binding *binding, const Selection *selection);
/* A result, parameter or float constant, as it is held. */
IrValue *lower_held(Lowering *lowering, const IrValue *value, Selection *selection);
/* Any value: an exact one modulo 2 ** bits, or as a condition where that is 1. */
IrValue *lower_value(Lowering *lowering, const IrValue *value, Selection *selection, int bits);
IrValue *lower_table(Lowering *lowering, Sym table, Selection *selection, int bits);

/* Appends the pieces in which `receiver` takes a value across a branch or a loop. */
void pack_pieces(Lowering *lowering, IrValues *pieces, const IrValue *value,
                 const IrValue *receiver);
IrType piece_type(Lowering *lowering, const IrValue *receiver, uint32_t piece);
/* Binds `value` to pieces packed for `receiver`, and gives the piece after them. */
IrValue *const *unpack_pieces(Lowering *lowering, const IrValue *value, const IrValue *receiver,
                              IrValue *const *pieces);

/* ---- integers.c and conditions.c: Syms as machine arithmetic ---- */

/* The narrowest width worth computing in: a word for a CPU's scalar, and else 32 bits. */
int least_bits(const Selection *selection);
/* The value modulo 2 ** bits. */
IrValue *lower_integer(Lowering *lowering, Sym sym, Selection *selection, int bits);
/* The same for a Sym of one lane, as an i64. */
IrValue *lower_word(Lowering *lowering, Sym sym);
IrValue *lower_address(Lowering *lowering, IrValue *pointer, Sym offset, Dtype dtype);
IrValue *lower_condition(Lowering *lowering, Sym sym, Selection *selection);
/* Whether its operation gives a condition, rather than its range alone. */
bool is_logical(Lowering *lowering, Sym sym);

IrValue *recall_lowered(const Lowering *lowering, Sym sym, const Selection *selection, int bits);
IrValue *remember_lowered(Lowering *lowering, Sym sym, Selection *selection, int bits,
                          IrValue *value);
/* The sum of the terms that have several lanes. */
Sym vector_part(Context *context, Sym sym);

/* ---- division.c ---- */

IrValue *lower_floor_divide(Lowering *lowering, Sym a, Sym b, Selection *selection, int bits);
IrValue *lower_modulo(Lowering *lowering, Sym a, Sym b, Selection *selection, int bits);
IrValue *lower_shift_right(Lowering *lowering, Sym a, Sym b, Selection *selection, int bits);
IrValue *lower_power_of_two(Lowering *lowering, Sym a, Selection *selection, int bits);

/* ---- elementwise.c ---- */

void lower_elementwise(Lowering *lowering, const IrInstruction *instruction);
void lower_permute(Lowering *lowering, const IrInstruction *instruction);
/* The variable that an operand is, if its lanes can be passed on as they are held; or NULL. */
const IrValue *plain_variable(const IrValue *value);

/* ---- bfloat.c ---- */

/* False, having done nothing, unless the processor's own conversion serves. */
bool lower_to_bf16_in_pairs(Lowering *lowering, const IrInstruction *conversion);

/* ---- pack.c ---- */

bool packs_bytes(const IrBlock *block);
void lower_pack(Lowering *lowering, const IrInstruction *pack);

/* ---- masks.c: whole and ragged tiles ---- */

typedef struct Masking {
    Sym whole;  /* a scalar condition */
    Sym inside; /* the mask where `whole` holds */
    Sym ragged; /* the mask anywhere */
} Masking;

typedef LIST(Sym) Syms;

Masking masking_of(Lowering *lowering, Sym mask);
/* The parts of a mask that are the same in all of the selection's lanes; or else the others. */
IrValue *part_of_mask(Lowering *lowering, Sym mask, Selection *selection, bool is_uniform);
/* What decides, before the loop starts, that accesses in it are whole. */
Syms invariant_wholeness(Lowering *lowering, const IrInstruction *loop);
/* For the rest of the current place: that all of the conditions hold, or that some do not. */
void assume_wholeness(Lowering *lowering, Syms conditions, bool holds);

/* ---- memory.c ---- */

void lower_access(Lowering *lowering, const IrInstruction *instruction);
void lower_prefetch(Lowering *lowering, const IrInstruction *instruction);
void lower_scratch(Lowering *lowering, const IrInstruction *instruction);

/* ---- atomics.c ---- */

void lower_atomic(Lowering *lowering, const IrInstruction *atomic);

/* ---- device.c: kernels for a GPU ---- */

/* Whether this is a GPU's kernel, and the host could compute the Sym for all of its threads. */
bool is_uniform_on_device(const Lowering *lowering, Sym sym);
IrValue *lower_on_host(Lowering *lowering, Sym sym, int bits);
void lower_thread_operation(Lowering *lowering, const IrInstruction *instruction);
void lower_device_scratch(Lowering *lowering, const IrInstruction *scratch);
void require_device_message(Lowering *lowering, size_t values);
/* After the body. Fails if the kernel is past one of the target's limits. */
void finish_device_kernel(Lowering *lowering, const IrInstruction *launch);

/* ---- device_atoms.c ---- */

void lower_device_access(Lowering *lowering, const IrInstruction *instruction);
void lower_atom(Lowering *lowering, const IrInstruction *instruction);

/* ---- device_hopper.c ---- */

void lower_hopper_atom(Lowering *lowering, const IrInstruction *instruction);

/* ---- control.c ---- */

enum { NESTED_VERSION_LIMIT = 2 };

void lower_branches(Lowering *lowering, const IrInstruction *instruction); /* an if or a scope */
void lower_loop(Lowering *lowering, const IrInstruction *high);
void lower_jump(Lowering *lowering, const IrInstruction *jump);

/* Makes an if, calling `arm` in each block for the values that it gives, and returns its results.
 * The first block is the likely one. */
typedef IrValues Arm(Lowering *lowering, void *data, bool holds);
IrValues lower_choice(Lowering *lowering, IrValue *condition, PlaceKind otherwise, Arm *arm,
                      void *data);

/* ---- checks.c ---- */

void lower_check(Lowering *lowering, const IrInstruction *check);
void lower_lane_bits(Lowering *lowering, const IrInstruction *instruction);
void lower_print(Lowering *lowering, const IrInstruction *print);

/* ---- unsafe.c ---- */

void lower_raw_address(Lowering *lowering, const IrInstruction *instruction);
void lower_assembly(Lowering *lowering, const IrInstruction *high);

/* ---- launch.c ---- */

void lower_launch(Lowering *lowering, const IrInstruction *launch);
/* Gives the kernel one more slot, after those that it has, and gives its parameter. */
IrValue *kernel_add_slot(Lowering *lowering, IrValue *host_value);
/* The kernel's copy of a low value of the host's. */
IrValue *kernel_copy_of(Lowering *lowering, IrValue *value);

/* ---- work.c ---- */

/* Guesses at the machine instructions that a block holds, and that a launch's block runs. */
uint64_t block_size(const Lowering *lowering, const IrBlock *block);
Sym launch_work(const Lowering *lowering, const IrInstruction *launch);
/* At the top of a low turn that does `turns` of the loop's: if the loop may run for long, lets the
 * runtime end it, about once a millisecond. */
void lower_poll(Lowering *lowering, const IrInstruction *loop, IrValue *index, uint32_t turns);
/* Not 0 for a tight loop with no count, which lower_poll leaves alone: it runs in rounds of so many
 * turns, with a poll after each. */
int64_t turns_between_polls(const Lowering *lowering, const IrInstruction *loop);

/* ---- sweep.c ---- */

/* Removes what nothing uses of a low program's instructions, and of its branches' results. */
void sweep_unused(IrProgram *program);

/* ---- schedule.c ---- */

/* Reorders long stretches of pure instructions, so that they need fewer registers. */
void schedule_program(IrProgram *program);

/* ---- neighbours.c ---- */

/* For a CPU. Afterwards, values are no longer numbered in the order in which they are made. */
void join_neighbouring_branches(LowProgram *program);

/* ---- duplicates.c ---- */

/* For a CPU, whose kernel is only its body and its scratch memory. Counts those that it keeps. */
void share_equal_kernels(Builder *builder, LowProgram *program);

#endif
