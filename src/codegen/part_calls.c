/* The parts of a large kernel as functions, and its values' ways to and from their homes. */
#include "codegen/emitter.h"

#include "runtime/kernel.h"

/* What a part returns. A jump to the spine is FIRST_JUMP plus its place among the part's. */
enum { FELL_OUT = KERNEL_FINISHED, STOPPED = KERNEL_STOPPED, FIRST_JUMP = STOPPED + 1 };

/* ---- Homes ---- */

static LLVMValueRef address_of(const Emitter *emitter, const IrValue *value) {
    const Home *home = emitter->parts->homes[value->id];
    return byte_offset(emitter, home->is_slot ? emitter->slots : emitter->frame, home->offset);
}

/* A condition takes a byte for each lane. */
static void write_home(const Emitter *emitter, const IrValue *value, LLVMValueRef made) {
    if (value->type.scalar == IR_I1) made = emit_cast(emitter, LLVMSExt, made, IR_I8);
    write_at(emitter, made, address_of(emitter, value));
}

static LLVMValueRef read_home(const Emitter *emitter, const IrValue *value) {
    bool is_condition = value->type.scalar == IR_I1;
    IrType kept = {is_condition ? IR_I8 : value->type.scalar, value->type.lanes};
    LLVMValueRef made = read_at(emitter, emit_type(emitter, kept), address_of(emitter, value));
    if (!is_condition) return made;
    return LLVMBuildICmp(emitter->builder, LLVMIntSLT, made, LLVMConstNull(LLVMTypeOf(made)), "");
}

void emit_home_move(Emitter *emitter, const IrInstruction *move) {
    const IrValue *value = move->results.items[0];
    if (move->operands.count)
        write_home(emitter, value, emit_operand(emitter, move, 0));
    else
        emitter->values[value->id] = read_home(emitter, value);
}

void emit_results_home(const Emitter *emitter, IrValues results) {
    for (size_t i = 0; i < results.count; i++)
        if (emitter->parts->homes[results.items[i]->id])
            write_home(emitter, results.items[i], emit_value(emitter, results.items[i]));
}

/* ---- Functions ---- */

void emit_jump_to_spine(Emitter *emitter, const IrInstruction *jump) {
    size_t place = 0;
    while (place < emitter->jumps.count && emitter->jumps.items[place]->target != jump->target)
        place++;
    if (place == emitter->jumps.count) APPEND(emitter->context, emitter->jumps, jump);
    emit_return(emitter, FIRST_JUMP + place);
}

/* Gives the part's own emitter, which has its function and its jumps. */
static Emitter emit_part_function(Emitter *spine, const IrBlock *body) {
    Bookmark bookmark = take_bookmark(spine);
    LLVMTypeRef pointer = LLVMTypeOf(spine->frame), parameters[] = {pointer, pointer, pointer};
    LLVMTypeRef outcome = emit_type(spine, (IrType){IR_I32, 1});
    Emitter part = *spine;
    begin_function(
        &part, string_format(spine->context, "%s.%zu", spine->kernel->symbol, ++spine->part_count),
        LLVMFunctionType(outcome, parameters, COUNT_OF(parameters), false), body,
        KERNEL_FRAME_LIMIT - spine->parts->frame_bytes);
    LLVMSetLinkage(part.function, LLVMInternalLinkage);
    part.frame = LLVMGetParam(part.function, 1);
    emit_block(&part, body);
    if (!ir_block_ends(body)) emit_return(&part, FELL_OUT);
    spine->statements = part.statements;
    lines_resume(spine);
    return_to_bookmark(spine, bookmark);
    return part;
}

void emit_part(Emitter *emitter, const IrBlock *body) {
    LLVMBuilderRef builder = emitter->builder;
    Emitter part = emit_part_function(emitter, body);
    LLVMValueRef arguments[] = {emitter->slots, emitter->frame, emitter->state};
    LLVMValueRef outcome = LLVMBuildCall2(builder, LLVMGlobalGetValueType(part.function),
                                          part.function, arguments, COUNT_OF(arguments), "");
    for (size_t code = STOPPED; code < FIRST_JUMP + part.jumps.count; code++) {
        LLVMBasicBlockRef taken = new_basic_block(emitter), next = new_basic_block(emitter);
        LLVMValueRef is_taken =
            LLVMBuildICmp(builder, LLVMIntEQ, outcome, llvm_integer(LLVMTypeOf(outcome), code), "");
        LLVMBuildCondBr(builder, is_taken, taken, next);
        continue_at(emitter, taken);
        if (code == STOPPED)
            emit_return(emitter, STOPPED);
        else
            emit_jump(emitter, part.jumps.items[code - FIRST_JUMP]);
        continue_at(emitter, next);
    }
}
