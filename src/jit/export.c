/* Nothing compiles where an export runs, so for each target it holds a ladder of specialisations:
 * first the code that a call would have got, for small and large sizes, then ever broader code
 * (stage/stage.h's Breadth), down to some that takes anything of those types. */
#include "jit/export.h"

#include "codegen/bundle.h"
#include "jit/job.h"
#include "runtime/image.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Each pair of these is tried for the unknown extents, to meet the schedules that a function has
 * for few rows and many, short and long. Most pairs stage to a program that another has given. */
static const int64_t OUTER_EXTENTS[] = {4, 64, 1024, 1 << 20};
static const int64_t LAST_EXTENTS[] = {4, 12, 32, 64, 128, 1024, 4096, 1 << 15, 1 << 22};

enum { KNOWN_EXTENTS_TRIED = 16 };

/* ---- Targets ---- */

static void choose_target(Context *context, const char *name, bool *chosen) {
    const Target *target = target_find(context, name);
    if (target->is_simulated)
        fail_at(context, MUNTIN_COMPILE_ERROR, (Span){0}, "leave out 'sim:'",
                "the target '%s' is simulated, so it has no code to export", name);
    chosen[target->feature_set] = true;
    for (FeatureSet set = 0; set < FEATURE_SET_COUNT && string_equal(target->name, "cpu"); set++)
        chosen[set] |= target_of(set)->architecture == target->architecture;
}

/* The table has a CPU's best first, and a GPU's last. */
Targets export_targets(Context *context, const muntin_export_options *options) {
    bool chosen[FEATURE_SET_COUNT] = {0};
    if (!options->targets || !options->target_count) choose_target(context, NULL, chosen);
    for (size_t i = 0; options->targets && i < options->target_count; i++)
        choose_target(context, options->targets[i], chosen);
    Targets targets = {0};
    for (FeatureSet set = 0; set < FEATURE_SET_COUNT; set++) {
        if (!chosen[set] || target_is_gpu(target_of(set))) continue;
        APPEND(context, targets, target_of(set));
        if (target_of(set)->architecture != targets.items[0]->architecture)
            fail_at(context, MUNTIN_COMPILE_ERROR, (Span){0}, "export once for each architecture",
                    "one object file cannot hold code for both %s and %s", targets.items[0]->name,
                    target_of(set)->name);
    }
    for (FeatureSet set = FEATURE_SET_COUNT; set-- > 0;)
        if (chosen[set] && target_is_gpu(target_of(set))) APPEND(context, targets, target_of(set));
    return targets;
}

/* ---- One specialisation ---- */

typedef LIST(BundlePart) Parts;

typedef struct Exporter {
    Context *home;
    Compilation compilation;
    Entry entry;
    const char *name;
    Map made;                /* from a hash of a kernel and a processor to its MadeCode */
    LIST(CacheKey) programs; /* all so far */
    bool has_decisions;      /* the newest program has */
    /* Of the current target. */
    ImageTarget *target;
    Parts *parts; /* each kernel's code */
} Exporter;

typedef struct MadeCode {
    KernelBytes kernel;
    Code code;
} MadeCode;

/* Lets the arguments be all that the code can take. An object of another language's was only needed
 * to compile, so the header passes None for it. */
static void widen(PlanArgument *argument, Breadth breadth) {
    if (argument->kind == MUNTIN_FOREIGN) argument->kind = MUNTIN_NONE;
    argument->is_open = argument->kind == MUNTIN_TENSOR
                            ? argument->unit_mode == NO_UNIT_MODE
                            : argument->kind == MUNTIN_UNSIGNED && breadth != BREADTH_ALIKE;
    for (size_t i = 0; i < argument->count; i++)
        widen((PlanArgument *)&argument->items[i], breadth);
}

/* With `eps=0` for a float, an int64_t in the header would silently cut a caller's 1e-5 to 0. Gives
 * whether there was any such integer, which is a float in the new `items`. */
static bool retype_floats(Context *home, const Pattern *group, const muntin_value **items) {
    muntin_value *values = context_copy(home, *items, group->count, sizeof *values);
    bool is_changed = false;
    for (size_t i = 0; i < group->count; i++) {
        const Pattern *each = &group->items[i];
        if (each->count) is_changed |= retype_floats(home, each, &values[i].group.items);
        if (!each->becomes_float) continue;
        values[i] = (muntin_value){MUNTIN_FLOAT, values[i].name, .real = (double)values[i].integer};
        is_changed = true;
    }
    *items = values;
    return is_changed;
}

static bool has_program(const Exporter *exporter, CacheKey key) {
    for (size_t i = 0; i < exporter->programs.count; i++)
        if (string_equal(exporter->programs.items[i].digits, key.digits)) return true;
    return false;
}

/* Sets of features that extend one processor's come from the least up, and most kernels use none of
 * the extensions. Those have the same low IR for each set, and the first one's code serves all. */
static Code code_for(Context *context, Exporter *exporter, KernelBytes kernel) {
    const Target *target = exporter->compilation.target;
    uint64_t seed = XXH3_64bits(target->processor, strlen(target->processor));
    uintptr_t key = XXH3_64bits_withSeed(kernel.bytes, kernel.length, seed) | 1;
    const MadeCode *same = map_get(&exporter->made, key);
    if (same && same->kernel.length == kernel.length &&
        !memcmp(same->kernel.bytes, kernel.bytes, kernel.length))
        return same->code;
    MadeCode made = {kernel, blueprint_code(context, &kernel, 1, target)};
    made.code.bytes = string_copy(exporter->home, made.code.bytes, made.code.length);
    map_set(exporter->home, &exporter->made, key,
            context_copy(exporter->home, &made, 1, sizeof made));
    return made.code;
}

/* Adds nothing unless all of it compiles. */
static void specialise(Context *context, void *data) {
    Exporter *exporter = data;
    Compilation *compilation = &exporter->compilation;
    Context *home = exporter->home;
    home->catcher = context->catcher;
    IrProgram *high = pipeline_stage(context, compilation);
    if (!exporter->programs.count &&
        retype_floats(home, &high->signature.arguments, &compilation->arguments))
        high = pipeline_stage(context, compilation);
    exporter->has_decisions = high->signature.has_decisions;
    CacheKey key = blueprint_key(high, compilation->target);
    if (!exporter->entry.breadth && has_program(exporter, key)) return;
    Blueprint blueprint = pipeline_blueprint(home, high, compilation->target);
    Plan plan = blueprint.plan;
    Breadth breadth = exporter->entry.breadth;
    plan.least_bits = 0;
    widen(&plan.arguments, breadth);
    Parts parts = *exporter->parts;
    for (uint32_t i = 0; i < plan.kernel_count; i++)
        APPEND(home, parts,
               (BundlePart){code_for(context, exporter, blueprint.kernels[i]),
                            !target_is_gpu(compilation->target),
                            string_format(home, "%s.%s", exporter->name, plan.kernels[i].symbol)});
    *exporter->parts = parts;
    APPEND(home, exporter->programs, key);
    APPEND(home, exporter->target->specialisations,
           (Specialisation){plan, .is_fallback = breadth != BREADTH_ALIKE});
}

/* Each has its own context, so the limit on memory is that of a call, for each. */
static muntin_status attempt(Exporter *exporter, Breadth breadth, UsualExtents usual) {
    jmp_buf *catcher = exporter->home->catcher;
    exporter->entry.breadth = breadth;
    exporter->entry.usual = usual;
    muntin_status status = job_run(exporter->home->error, specialise, exporter);
    exporter->home->catcher = catcher;
    return status;
}

static void add_broader(Exporter *exporter, Breadth breadth, UsualExtents usual) {
    if (!attempt(exporter, breadth, usual)) return;
    char *text = exporter->home->error->text;
    snprintf(text + strlen(text), sizeof exporter->home->error->text - strlen(text), "%s",
             "\n  = note: this is in the code for every size, which a minimal export does without");
    context_throw(exporter->home);
}

/* False if the source has no meaning for such arguments. */
static bool add_optional(Exporter *exporter, Breadth breadth, UsualExtents usual) {
    muntin_status status = attempt(exporter, breadth, usual);
    if (status > MUNTIN_LAUNCH_ERROR) context_throw(exporter->home);
    return status == MUNTIN_OK;
}

typedef LIST(int64_t) Extents;

static void list_known_extents(Context *context, const muntin_value *values, size_t count,
                               Extents *known) {
    for (const muntin_value *value = values; value < values + count; value++) {
        if (kind_is_group(value->kind))
            list_known_extents(context, value->group.items, value->group.count, known);
        for (int32_t i = 0; value->kind == MUNTIN_TENSOR && i < value->tensor.view->ndim; i++)
            if (value->tensor.view->shape[i] > 0 && known->count < KNOWN_EXTENTS_TRIED)
                APPEND(context, *known, value->tensor.view->shape[i]);
    }
}

/* Gives the extents that it is tuned for. Where the source ties an unknown extent to a known one,
 * as it may with x=f32[?,4096] and weight=f32[?], the usual size will not do, but that one will. */
static UsualExtents add_first(Exporter *exporter) {
    Context *home = exporter->home;
    muntin_status status = attempt(exporter, BREADTH_ALIKE, (UsualExtents){0});
    if (status == MUNTIN_OK) return (UsualExtents){0};
    if (status != MUNTIN_LAUNCH_ERROR) context_throw(home);
    const muntin_error *first = context_copy(home, home->error, 1, sizeof *home->error);
    Extents known = {0};
    list_known_extents(home, exporter->compilation.arguments, exporter->compilation.count, &known);
    for (size_t i = 0; i < known.count; i++) {
        UsualExtents usual = {known.items[i], known.items[i], known.items[i]};
        if (add_optional(exporter, BREADTH_ALIKE, usual)) return usual;
    }
    *home->error = *first;
    context_throw(home);
}

/* A vector may go along the rows, as a weight does, or across them, as labels do. */
static void add_for_size(Exporter *exporter, int64_t outer, int64_t last) {
    if (!add_optional(exporter, BREADTH_ALIKE, (UsualExtents){outer, last, last}))
        add_optional(exporter, BREADTH_ALIKE, (UsualExtents){outer, last, outer});
}

static void add_other_sizes(Exporter *exporter, UsualExtents first) {
    for (size_t i = 0; i < COUNT_OF(OUTER_EXTENTS); i++) {
        if (first.last) add_for_size(exporter, OUTER_EXTENTS[i], first.last);
        for (size_t j = 0; j < COUNT_OF(LAST_EXTENTS); j++)
            add_for_size(exporter, OUTER_EXTENTS[i], LAST_EXTENTS[j]);
    }
}

/* ---- The whole ---- */

/* Source may need a stride that is 1 at compile time, as vendors' atoms do. A call would then fail
 * to compile, where this one is refused. */
static void add_target(Exporter *exporter, const Target *target, bool is_minimal) {
    exporter->compilation.target = target;
    exporter->target->name = target->name;
    UsualExtents usual = add_first(exporter);
    if (is_minimal) return;
    if (exporter->has_decisions) add_other_sizes(exporter, usual);
    add_broader(exporter, BREADTH_ANY_SIZE, usual);
    bool leaves_shapes_out = exporter->has_decisions;
    if (!add_optional(exporter, BREADTH_ANY_STRIDES, usual) && leaves_shapes_out)
        add_broader(exporter, BREADTH_ANY_SHAPE, usual);
}

static Code write_object(Context *context, Image *image, const Parts *parts, const Target *first,
                         const char *checked_symbol) {
    Text plans = image_write(context, image);
    Parts all = {0};
    APPEND(context, all,
           (BundlePart){{plans.bytes, plans.length},
                        .name = string_format(context, "%s.plans", image->name)});
    for (size_t i = 0; i < image->targets.count; i++)
        for (size_t j = 0; j < parts[i].count; j++) APPEND(context, all, parts[i].items[j]);
    const Target *host = target_is_gpu(first) ? target_find(context, NULL) : first;
    const char *symbols[] = {string_format(context, "%s_exported", image->name), checked_symbol};
    return bundle_parts(context, host->architecture, symbols, all.items, all.count);
}

static muntin_export_files *pack(Context *context, const char *name, const char *header,
                                 Code object) {
    size_t name_size = strlen(name) + 1, header_size = strlen(header) + 1;
    muntin_export_files *files = context_require_memory(
        context, malloc(sizeof *files + object.length + name_size + header_size));
    char *room = (char *)(files + 1);
    *files = (muntin_export_files){
        .object = memcpy(room, object.bytes, object.length),
        .object_length = object.length,
        .name = memcpy(room + object.length, name, name_size),
        .header = memcpy(room + object.length + name_size, header, header_size)};
    return files;
}

muntin_export_files *export_make(Context *context, const Compilation *compilation, Targets targets,
                                 const muntin_export_options *options) {
    const char *name = options->name;
    if (!name) name = stage_entry_name(context, compilation->entry, compilation->target);
    require_c_name(context, name);
    Exporter exporter = {context, *compilation, *compilation->entry, name};
    exporter.compilation.entry = &exporter.entry;
    Image image = {name, {NEW_ARRAY(context, ImageTarget, targets.count), targets.count}};
    Parts *parts = NEW_ARRAY(context, Parts, targets.count);
    for (size_t i = targets.count; i-- > 0;) {
        exporter.target = &image.targets.items[i];
        exporter.parts = &parts[i];
        add_target(&exporter, targets.items[i], options->minimal);
    }
    const Plan *first = &image.targets.items[0].specialisations.items[0].plan;
    ExportHeader header = header_write(context, name, first, image_target_names(context, &image));
    return pack(context, name, header.text,
                write_object(context, &image, parts, targets.items[0], header.symbol));
}
