/* The process's one LLVM: setting it up, and keeping a fork from copying it in mid-use. */
#ifndef MUNTIN_CODEGEN_LLVM_H
#define MUNTIN_CODEGEN_LLVM_H

#include "codegen/generator.h"
#include "target/target.h"

/* Every use of LLVM lies between these. Any number of threads may be inside; they do not nest. */
void llvm_enter(void);
void llvm_leave(void);

/* LLVM ends the process when it gets no memory. So this unwinds beforehand, unless the process may
 * still map as much as a module of so many values takes. */
void llvm_require_room(Context *context, size_t values);
/* From outside: returns once no thread is inside. */
void llvm_await_users(void);

/* For one thread at a time, which then gives it back. One that `optimises` does so lightly. */
Generator *llvm_borrow_generator(const Target *target, bool optimises);
void llvm_return_generator(const Target *target, bool optimises, Generator *generator);

#endif
