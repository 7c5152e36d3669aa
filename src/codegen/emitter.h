/* What the files of this folder share while they write a module.
 *
 * Nothing here may make poison that can be used, since LLVM would then be free to delete a check:
 * no operation carries `nsw` or `inbounds`. A float narrower than f32 is held as its bits. */
#ifndef MUNTIN_CODEGEN_EMITTER_H
#define MUNTIN_CODEGEN_EMITTER_H

#include "base/map.h"
#include "codegen/older_llvm.h"
#include "codegen/parts.h"
#include "lower/lanes.h"
#include "lower/lower.h"
#include <llvm-c/Core.h>

typedef struct FaultReport {
    LLVMValueRef message, *values; /* an i32, and each as an i128 */
    size_t count;
} FaultReport;

/* Where a GPU's kernel jumps to the code that records a fault. */
typedef struct FaultSite {
    LLVMBasicBlockRef block;
    FaultReport report;
    size_t checks; /* that lead here */
} FaultSite;

typedef struct Lines Lines;

typedef struct Emitter {
    Context *context;
    const Target *target;
    LLVMContextRef llvm;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMValueRef *values;                   /* by the low value's id */
    LIST(const IrInstruction *) statements; /* of inline assembly */
    Lines *lines;                           /* NULL unless there are line tables */
    Map *globals;                           /* from a constant to the one that holds it */
    const LowKernel *kernel;
    const Parts *parts; /* NULL unless the kernel has been cut */
    size_t part_count;
    /* Of the function at hand. */
    LLVMValueRef function, slots, frame, state;
    Map labels;                        /* from an if, a scope or a loop to where its jumps go */
    LIST(const IrInstruction *) jumps; /* a part's to the spine, one for each target */
    LLVMValueRef spill, report;        /* places on the stack, made on first need */
    size_t report_count;               /* of the values that there is room for */
    Map coefficients;                  /* from a constant to its copy in the prologue */
    /* On a GPU; see device.h. */
    const struct Vendor *vendor;
    bool has_many_checks;
    size_t open_loops;
    LIST(FaultSite) faults;                 /* that have no record yet */
    LIST(LLVMValueRef) renewed;             /* after each group of those, in case they are used */
    LLVMValueRef register_fence;            /* the kernel's latest wgmma.fence, or NULL */
    LIST(const IrValue *) fenced_fragments; /* that wgmma has taken since */
    bool has_private_memory;                /* in any kernel of the module */
} Emitter;

/* The end of a block, and the source line there: where to go on after emitting somewhere else. */
typedef struct Bookmark {
    LLVMBasicBlockRef block;
    LLVMMetadataRef line;
} Bookmark;

static inline Bookmark take_bookmark(const Emitter *emitter) {
    return (Bookmark){LLVMGetInsertBlock(emitter->builder),
                      LLVMGetCurrentDebugLocation2(emitter->builder)};
}

static inline void return_to_bookmark(const Emitter *emitter, Bookmark bookmark) {
    LLVMPositionBuilderAtEnd(emitter->builder, bookmark.block);
    LLVMSetCurrentDebugLocation2(emitter->builder, bookmark.line);
}

/* ---- emitter.c ---- */

LLVMTypeRef emit_type(const Emitter *emitter, IrType type);
LLVMValueRef emit_value(const Emitter *emitter, const IrValue *value);
/* With the type that emit_type gives it, which on a GPU makes a pointer generic. */
LLVMValueRef emit_mergeable(const Emitter *emitter, const IrValue *value);
LLVMValueRef emit_operand(const Emitter *emitter, const IrInstruction *instruction, size_t index);

/* The same in every lane. */
LLVMValueRef llvm_integer(LLVMTypeRef type, Wide value);
LLVMValueRef llvm_real(LLVMTypeRef type, double value);
LLVMValueRef llvm_word(const Emitter *emitter, uint64_t value);
LLVMValueRef llvm_lanes(const Emitter *emitter, const uint32_t *lanes, uint32_t count); /* as i32 */
/* A type with the lanes of `value`. */
LLVMTypeRef type_like(const Emitter *emitter, LLVMValueRef value, IrScalar scalar);

LLVMValueRef emit_cast(const Emitter *emitter, LLVMOpcode opcode, LLVMValueRef value, IrScalar to);
LLVMValueRef with_constant(const Emitter *emitter, LLVMOpcode opcode, LLVMValueRef value,
                           Wide constant);
/* Fails, with its name, if this version of LLVM has no such intrinsic. */
unsigned intrinsic_named(const Emitter *emitter, const char *name);
noreturn void fail_for_llvm(Context *context, const char *kind, const char *name);
/* `overloads` are the types in the intrinsic's full name. */
LLVMValueRef call_intrinsic(const Emitter *emitter, const char *name, LLVMTypeRef *overloads,
                            size_t overload_count, LLVMValueRef *arguments, unsigned count);
LLVMValueRef emit_shuffle(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b,
                          const uint32_t *lanes, uint32_t count);
LLVMValueRef emit_splat(const Emitter *emitter, IrType type, LLVMValueRef scalar);
LLVMValueRef byte_offset(const Emitter *emitter, LLVMValueRef pointer, size_t bytes);
/* A register's worth, from memory, where LLVM does not look at its lanes. */
LLVMValueRef read_constant(const Emitter *emitter, LLVMValueRef constant);
/* The same floats, at no cost, but LLVM does not look at how they were made. */
LLVMValueRef emit_opaque(const Emitter *emitter, LLVMValueRef floats);
/* Gives the block to go back to. */
LLVMBasicBlockRef move_to_prologue(const Emitter *emitter);
LLVMValueRef stack_space(const Emitter *emitter, size_t bytes, unsigned alignment);
LLVMBasicBlockRef new_basic_block(const Emitter *emitter);
void continue_at(const Emitter *emitter, LLVMBasicBlockRef block);
LLVMValueRef add_phi(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef from);
/* One of LLVM's own has a NULL value. */
void set_attribute(const Emitter *emitter, LLVMValueRef function, const char *name,
                   const char *value);
void set_metadata(const Emitter *emitter, LLVMValueRef instruction, const char *kind,
                  LLVMMetadataRef *items, size_t count);

/* ---- kernel.c ---- */

/* What a CPU's kernel returns. */
enum { KERNEL_FINISHED, KERNEL_STOPPED };

void emit_instruction(Emitter *emitter, const IrInstruction *instruction);
void emit_block(Emitter *emitter, const IrBlock *block);
void emit_jump(Emitter *emitter, const IrInstruction *jump);
/* Of a conditional branch that all but never takes its second way. */
void mark_going_on(const Emitter *emitter, LLVMValueRef branch);
void emit_return(const Emitter *emitter, size_t code);
/* A kernel or a part, whose first parameter is the slots and whose last is the state. */
void begin_function(Emitter *emitter, const char *name, LLVMTypeRef type, const IrBlock *body,
                    size_t stack_limit);
void emit_kernel(Emitter *emitter, const LowKernel *kernel);

/* ---- part_calls.c: for a kernel that parts.h has cut ---- */

void emit_part(Emitter *emitter, const IrBlock *body);
void emit_jump_to_spine(Emitter *emitter, const IrInstruction *jump);
void emit_home_move(Emitter *emitter, const IrInstruction *move);
void emit_results_home(const Emitter *emitter, IrValues results);

/* ---- assembly.c ---- */

void emit_assembly(Emitter *emitter, const IrInstruction *statement);
/* For a module that has such statements, and that LLVM has refused. */
noreturn void fail_on_assembly(const Emitter *emitter, const char *complaint);

/* ---- lines.c: these do nothing unless MUNTIN_DEBUG_DIR is set ---- */

void lines_open(Emitter *emitter);
/* Once the emitter's function is the one for this body; and on coming back to it from another. */
void lines_begin_function(Emitter *emitter, const IrBlock *body);
void lines_resume(const Emitter *emitter);
/* What is built from here on belongs to this span. */
void lines_mark(const Emitter *emitter, Span span);
/* May be called twice. */
void lines_close(Emitter *emitter);

/* ---- arithmetic.c ---- */

LLVMValueRef emit_computation(Emitter *emitter, const IrInstruction *instruction);
LLVMValueRef emit_trailing_zeros(const Emitter *emitter, LLVMValueRef word);

/* ---- pairs.c ---- */

bool is_pair(IrType type);
/* `code` is the opcode or predicate that the operation has on other types. */
LLVMValueRef emit_on_pairs(const Emitter *emitter, const IrInstruction *instruction, int code,
                           LLVMValueRef *operands);

/* ---- conversions.c ---- */

LLVMValueRef emit_from_f16(const Emitter *emitter, LLVMValueRef bits);
LLVMValueRef emit_magnitude(const Emitter *emitter, LLVMValueRef value);
LLVMValueRef emit_conversion(const Emitter *emitter, const IrInstruction *instruction);

/* ---- float8.c ---- */

LLVMValueRef emit_from_float8(const Emitter *emitter, LLVMValueRef byte, Dtype dtype);
LLVMValueRef emit_to_float8(const Emitter *emitter, LLVMValueRef value, Dtype dtype);

/* ---- memory.c ---- */

LLVMValueRef read_at(const Emitter *emitter, LLVMTypeRef type, LLVMValueRef pointer);
LLVMValueRef write_at(const Emitter *emitter, LLVMValueRef value, LLVMValueRef pointer);
/* NULL from a write. */
LLVMValueRef emit_access(Emitter *emitter, const IrInstruction *instruction);

/* ---- cpu.c: what only some processors have an instruction for ---- */

LLVMValueRef emit_scale(const Emitter *emitter, IrType type, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef emit_dot(const Emitter *emitter, IrType type, const LLVMValueRef *operands);
/* Whether the value is one register of AVX-512 when it is f32, as these two need. */
bool fills_avx512_register(const Emitter *emitter, LLVMValueRef value);
LLVMValueRef emit_avx512_from_bf16(const Emitter *emitter, LLVMValueRef value);
LLVMValueRef emit_avx512_to_bf16(const Emitter *emitter, LLVMValueRef value);
LLVMValueRef emit_is_subnormal(const Emitter *emitter, LLVMValueRef value);
LLVMValueRef emit_normal_to_bf16(const Emitter *emitter, LLVMValueRef pair);
/* Whether the shuffle of two such registers is a step of a transpose that takes a table of lanes.
 */
bool needs_avx512_permutation(const uint32_t *lanes, uint32_t count);
LLVMValueRef emit_avx512_permutation(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b,
                                     const uint32_t *lanes);
LLVMValueRef emit_wide_quotient(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef emit_lane_bits(const Emitter *emitter, LLVMValueRef mask);
/* What a masked load or store of consecutive elements must be given for its mask. */
LLVMValueRef emit_load_mask(const Emitter *emitter, LLVMValueRef mask, IrScalar loaded);
LLVMValueRef emit_store_mask(const Emitter *emitter, LLVMValueRef mask, IrScalar stored);
/* The same mask; and if it fills a mask register, LLVM cannot tell where it came from. */
LLVMValueRef emit_opaque_mask(const Emitter *emitter, LLVMValueRef mask);
void emit_fence(const Emitter *emitter);

#endif
