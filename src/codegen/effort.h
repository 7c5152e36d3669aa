/* How much of LLVM's code generator a program gets. */
#ifndef MUNTIN_CODEGEN_EFFORT_H
#define MUNTIN_CODEGEN_EFFORT_H

#include "lower/lower.h"

typedef struct Effort {
    bool optimises;             /* for llvm_borrow_generator */
    const char *const *skipped; /* for generator_run */
} Effort;

Effort choose_effort(const LowProgram *program, const Target *target);

#endif
