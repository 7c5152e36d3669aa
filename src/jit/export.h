/* A function as a C header and an object file. These unwind. */
#ifndef MUNTIN_JIT_EXPORT_H
#define MUNTIN_JIT_EXPORT_H

#include "jit/pipeline.h"

typedef LIST(const Target *) Targets;

/* At least one, each once, and the best of each kind first. */
Targets export_targets(Context *context, const muntin_export_options *options);

/* The compilation's arguments have been admitted. The result is from malloc. */
muntin_export_files *export_make(Context *context, const Compilation *compilation, Targets targets,
                                 const muntin_export_options *options);

/* ---- header.c ---- */

/* Fails unless C and C++ both take it as the name of a function. */
void require_c_name(Context *context, const char *name);

typedef struct ExportHeader {
    const char *text;
    /* What it calls the object's table. The name holds a hash of the function's interface, so a
     * header links only with an object that it describes. */
    const char *symbol;
} ExportHeader;

/* `targets` is their names, for a comment. */
ExportHeader header_write(Context *context, const char *name, const Plan *plan,
                          const char *targets);

#endif
