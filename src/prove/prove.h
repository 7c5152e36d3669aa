/* Settles obligations. What it cannot prove stays a check, so it is never needed for safety. */
#ifndef MUNTIN_PROVE_PROVE_H
#define MUNTIN_PROVE_PROVE_H

#include "prove/forecast.h"

/* All zeros is right for ordinary use. */
typedef struct ProveOptions {
    Text *explanation; /* receives, for a person to read, how each obligation is met */
    Occasion occasion; /* if it has arguments, the explanation says which variants they take */
    IrVariant fastest; /* variants before this are not made, so that tests can reach the others */
    bool repacks;      /* for a CPU: see repack.h */
} ProveOptions;

/* High IR to high IR, in place. Narrows the ranges of variables, and removes the checks, parts of
 * masks and branches that the facts around them decide, and then what is unused. A launch that has
 * guards becomes ifs on the host, with a launch of one variant in each arm. */
void prove_program(IrProgram *program, ProveOptions options);

/* Its first step, which is the language's rule and no proof: removes the checks on values that are
 * used only modulo 2 ** n, and wraps those values. What is left is what the source means. */
void prove_void_modular_checks(IrProgram *program);

#endif
