/* LLVM's code generator. Its C interface builds the whole list of passes for each module, and
 * cannot leave one out, which together is a seventh of a small kernel's time. */
#ifndef MUNTIN_CODEGEN_GENERATOR_H
#define MUNTIN_CODEGEN_GENERATOR_H

#include <llvm-c/TargetMachine.h>
#include <stddef.h>

LLVM_C_EXTERN_C_BEGIN

typedef struct Generator Generator;

/* Takes the machine over. */
Generator *generator_open(LLVMTargetMachineRef machine);
/* May be given NULL. */
void generator_close(Generator *generator);
LLVMTargetMachineRef generator_machine(const Generator *generator);

/* `skipped` is static, ends with NULL, and names passes as llc's options do. The rest are kept, and
 * serve the next module that has this list and type. The bytes last until the next run. */
const char *generator_run(Generator *generator, LLVMModuleRef module, LLVMCodeGenFileType type,
                          const char *const *skipped, size_t *length);
/* Frees the passes, so that the next module has new ones. */
void generator_reset(Generator *generator);

LLVM_C_EXTERN_C_END

#endif
