/* Pieces are made before it is known whether any of their lanes will be used. */
#include "lower/lowering.h"

static bool is_needed(const IrInstruction *instruction, const bool *used) {
    if (!(IR_OPERATIONS[instruction->operation].flags & IR_REMOVABLE)) return true;
    return used[instruction->results.items[0]->id];
}

/* Keeps the values that go with a result that is used. */
static void keep_used(IrValues *values, IrValues results, const bool *used) {
    values->count = 0;
    for (size_t i = 0; i < results.count; i++)
        if (used[results.items[i]->id]) values->items[values->count++] = values->items[i];
}

/* Backward, so that every use is seen before its definition. */
static void sweep_block(IrBlock *block, bool *used) {
    IrInstruction **items = block->instructions.items;
    size_t kept = block->instructions.count;
    for (size_t i = kept; i-- > 0;) {
        IrInstruction *instruction = items[i];
        if (!is_needed(instruction, used)) continue;
        items[--kept] = instruction;
        if (instruction->operation == IR_EXIT)
            keep_used(&instruction->operands, instruction->target->results, used);
        for (size_t j = 0; j < instruction->operands.count; j++)
            if (instruction->operands.items[j]) used[instruction->operands.items[j]->id] = true;
        for (int arm = 0; arm < 2; arm++)
            if (instruction->blocks[arm]) sweep_block(instruction->blocks[arm], used);
        if (instruction->operation == IR_IF || instruction->operation == IR_SCOPE)
            keep_used(&instruction->results, instruction->results, used);
    }
    if (!kept) return;
    block->instructions.items += kept;
    block->instructions.count -= kept;
    block->instructions.capacity -= kept;
}

void sweep_unused(IrProgram *program) {
    sweep_block(&program->body, NEW_ARRAY(program->context, bool, program->value_count + 1));
}
