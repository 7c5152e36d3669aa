/* Joins objects and plain bytes into one relocatable object, which defines one table. */
#ifndef MUNTIN_CODEGEN_BUNDLE_H
#define MUNTIN_CODEGEN_BUNDLE_H

#include "codegen/codegen.h"

typedef struct BundlePart {
    Code code;
    bool is_object;   /* codegen_emit's for one kernel of a CPU; else it is data, with its NUL */
    const char *name; /* what profilers and debuggers call it */
} BundlePart;

enum { BUNDLE_SYMBOLS = 2 };

/* Each of the symbols names the table, which can be written: a word of zero, then the address of
 * each part's function or data. Parts with the same bytes share one copy. */
Code bundle_parts(Context *context, Architecture architecture,
                  const char *const symbols[BUNDLE_SYMBOLS], const BundlePart *parts, size_t count);

/* For a symbol that an object uses, and that is not among its code and constants. */
noreturn void fail_on_stranger(Context *context, const char *symbol);

#endif
