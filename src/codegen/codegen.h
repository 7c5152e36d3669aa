/* Low IR to machine code, through LLVM. Safe on several threads at once, and across a fork. */
#ifndef MUNTIN_CODEGEN_CODEGEN_H
#define MUNTIN_CODEGEN_CODEGEN_H

#include "lower/lower.h"

typedef enum CodeForm { CODE_LLVM, CODE_ASSEMBLY, CODE_OBJECT } CodeForm;

/* In the context, and followed by a NUL that `length` does not count. */
typedef struct Code {
    const char *bytes;
    size_t length;
} Code;

/* Every kernel of the program, each a KernelFunction under its symbol. An object refers to nothing
 * outside itself. For a GPU, kernels follow runtime/device_kernel.h; NVIDIA's assembly is PTX and
 * its object a cubin, and AMD's object is linked. The body of a large kernel is used up. */
Code codegen_emit(Context *context, const LowProgram *program, const Target *target, CodeForm form);

#endif
