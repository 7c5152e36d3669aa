/* Line tables. Helpers are inlined with no record of their callers, so an instruction has only its
 * own line, within its kernel. */
#include "codegen/emitter.h"

#include "base/debugging.h"
#include "codegen/debug_files.h"
#include <llvm-c/DebugInfo.h>
#include <string.h>

enum {
    DWARF_VERSION = 4,
    /* LLVM's DebugDirectivesOnly, which its C API lacks a name for. Any other kind marks PTX as
     * ".target debug", which is not for optimised code. */
    EMISSION_OF_DIRECTIVES = 3,
};

struct Lines {
    const char *folder;
    LLVMDIBuilderRef builder;
    bool has_unit;
    Map files; /* from a Source */
    LLVMMetadataRef function, scope;
    Span last; /* which `scope` is for */
};

static LLVMMetadataRef file_of(const Emitter *emitter, const Source *source) {
    Lines *lines = emitter->lines;
    LLVMMetadataRef file = map_get(&lines->files, (uintptr_t)source);
    if (file) return file;
    char *path = (char *)debug_source_path(emitter->context, lines->folder, source);
    /* A string in PTX has no way to hold a quote. */
    for (char *c = path; target_is_gpu(emitter->target) && (c = strchr(c, '"'));) *c = '?';
    file = LLVMDIBuilderCreateFile(lines->builder, path, strlen(path), "", 0);
    map_set(emitter->context, &lines->files, (uintptr_t)source, file);
    return file;
}

static void add_flag(const Emitter *emitter, const char *name, unsigned value) {
    LLVMValueRef number = LLVMConstInt(LLVMInt32TypeInContext(emitter->llvm), value, false);
    LLVMAddModuleFlag(emitter->module, LLVMModuleFlagBehaviorWarning, name, strlen(name),
                      LLVMValueAsMetadata(number));
}

static void add_unit(const Emitter *emitter, LLVMMetadataRef file) {
    static const char PRODUCER[] = "muntin " MUNTIN_VERSION;
    /* With line tables alone, a function has no entry, and gdb then shows no line for it. */
    LLVMDWARFEmissionKind kind = target_is_gpu(emitter->target)
                                     ? (LLVMDWARFEmissionKind)EMISSION_OF_DIRECTIVES
                                     : LLVMDWARFEmissionFull;
    LLVMDIBuilderCreateCompileUnit(emitter->lines->builder, LLVMDWARFSourceLanguageC, file,
                                   PRODUCER, sizeof PRODUCER - 1, true, "", 0, 0, "", 0, kind, 0,
                                   false, false, "", 0, "", 0);
    add_flag(emitter, "Debug Info Version", LLVMDebugMetadataVersion());
    add_flag(emitter, "Dwarf Version", DWARF_VERSION);
    emitter->lines->has_unit = true;
}

/* An AMD code object has no place for them. */
void lines_open(Emitter *emitter) {
    const char *folder = debugging_folder();
    if (!folder || emitter->target->architecture == ARCHITECTURE_AMD) return;
    folder = string_format(emitter->context, "%s", folder);
    emitter->lines = NEW(emitter->context, Lines);
    *emitter->lines = (Lines){folder, LLVMCreateDIBuilder(emitter->module)};
}

static Span first_span(const IrBlock *block) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const IrInstruction *instruction = block->instructions.items[i];
        Span span =
            instruction->span.source ? instruction->span : first_span(instruction->blocks[0]);
        if (span.source) return span;
    }
    return (Span){0};
}

void lines_resume(const Emitter *emitter) {
    if (!emitter->lines) return;
    emitter->lines->function = LLVMGetSubprogram(emitter->function);
    emitter->lines->last = (Span){0};
}

void lines_begin_function(Emitter *emitter, const IrBlock *body) {
    const LowKernel *kernel = emitter->kernel;
    Lines *lines = emitter->lines;
    if (!lines) return;
    LLVMSetCurrentDebugLocation2(emitter->builder, NULL);
    lines_resume(emitter);
    Span span = first_span(body);
    if (!span.source) return;
    LLVMMetadataRef file = file_of(emitter, span.source);
    if (!lines->has_unit) add_unit(emitter, file);
    LLVMMetadataRef type =
        LLVMDIBuilderCreateSubroutineType(lines->builder, file, NULL, 0, LLVMDIFlagZero);
    uint32_t line = span_line(span);
    lines->function =
        LLVMDIBuilderCreateFunction(lines->builder, file, kernel->name, strlen(kernel->name), "", 0,
                                    file, line, type, false, true, line, LLVMDIFlagZero, true);
    LLVMSetSubprogram(emitter->function, lines->function);
    lines_mark(emitter, span);
}

void lines_mark(const Emitter *emitter, Span span) {
    Lines *lines = emitter->lines;
    if (!lines || !lines->function || !span.source) return;
    if (span.source != lines->last.source)
        lines->scope = LLVMDIBuilderCreateLexicalBlockFile(lines->builder, lines->function,
                                                           file_of(emitter, span.source), 0);
    else if (span.start == lines->last.start && LLVMGetCurrentDebugLocation2(emitter->builder))
        return;
    lines->last = span;
    LLVMSetCurrentDebugLocation2(
        emitter->builder,
        LLVMDIBuilderCreateDebugLocation(emitter->llvm, span_line(span), 0, lines->scope, NULL));
}

void lines_close(Emitter *emitter) {
    if (!emitter->lines) return;
    LLVMDIBuilderFinalize(emitter->lines->builder);
    LLVMDisposeDIBuilder(emitter->lines->builder);
    emitter->lines = NULL;
}
