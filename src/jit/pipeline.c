#include "jit/pipeline.h"

#include "ir/convergence.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "jit/kernels.h"
#include "lower/products.h"
#include "lower/threads/threads.h"
#include "plan/plan.h"
#include "prove/prove.h"
#include "runtime/gpu/device.h"
#include "runtime/workers.h"
#include "sim/sim.h"
#include <stdlib.h>

Goal goal_find(Context *context, const char *name) {
    static const char *const NAMES[] = {"ir", "lowered", "plan", "llvm", "asm", "binary"};
    Text remedy = {.context = context};
    for (Goal goal = 0; goal < COUNT_OF(NAMES); goal++) {
        if (string_equal(name, NAMES[goal])) return goal;
        text_format(&remedy, "%s%s", goal ? ", " : "use one of ", NAMES[goal]);
    }
    fail_at(context, MUNTIN_COMPILE_ERROR, (Span){0}, text_string(&remedy),
            "there is no stage called '%s'", name);
}

void compiled_release(Compiled *compiled) {
    if (!compiled || kernels_are_on_device(compiled)) return;
    kernels_release(compiled);
    context_release(&compiled->home);
    free(compiled);
}

static void verify(const IrProgram *program, unsigned level, const char *pass) {
    if (MUNTIN_VERIFY_IR) ir_verify(program->context, &program->body, level, pass);
}

static Code show_ir(Context *context, const IrProgram *program) {
    Text text = {.context = context};
    ir_print(&text, program->name, &program->body);
    return (Code){text_string(&text), text.length};
}

static Code show_plan(Context *context, const IrProgram *program, const Plan *plan) {
    Text text = {.context = context};
    plan_print(&text, program->name, plan);
    return (Code){text_string(&text), text.length};
}

static Compiled *begin_compiled(Context *context, Compilation *compilation) {
    Compiled *compiled = context_require_memory(context, calloc(1, sizeof *compiled));
    compilation->compiled = compiled;
    /* While the plan is built, running out of room in its home unwinds the compilation. */
    compiled->home = (Context){.catcher = context->catcher, .error = context->error};
    return compiled;
}

IrProgram *pipeline_stage(Context *context, const Compilation *compilation) {
    const Target *target = compilation->target;
    IrProgram *program = stage_program(context, compilation->entry, target, compilation->arguments,
                                       compilation->count);
    require_convergence(program, (uint32_t)target->warp_size);
    verify(program, IR_HIGH, "stage");
    return program;
}

/* The IR is made where it can stay, and twice: the simulator holds the one that is proved to the
 * one that is not. */
static Code simulate(Context *context, Compilation *compilation) {
    Context *home = &begin_compiled(context, compilation)->home;
    IrProgram *programs[2];
    for (size_t i = 0; i < COUNT_OF(programs); i++) programs[i] = pipeline_stage(home, compilation);
    prove_void_modular_checks(programs[0]);
    prove_program(programs[1], (ProveOptions){0});
    verify(programs[1], IR_HIGH, "prove");
    compilation->compiled->specialisation.plan = plan_build_interpreted(
        home, programs[1], sim_prepare(programs[0], programs[1], compilation->target));
    return (Code){0};
}

static void prove(IrProgram *high, const Target *target, ProveOptions options) {
    options.repacks = !target_is_gpu(target);
    prove_program(high, options);
    verify(high, IR_HIGH, "prove");
}

static Code explain(IrProgram *high, const Compilation *compilation) {
    Text text = {.context = high->context};
    muntin_error ignored;
    int workers = target_is_gpu(compilation->target) ? 0 : workers_thread_count(&ignored);
    prove(high, compilation->target, (ProveOptions){&text, {compilation->arguments, workers}});
    return (Code){text_string(&text), text.length};
}

static LowProgram *lower(IrProgram *high, const Target *target) {
    if (target_is_gpu(target))
        close_up_products(&high->body);
    else
        threads_to_lanes(high, target);
    verify(high, IR_HIGH, "threads");
    LowProgram *low = lower_program(high, target);
    verify(low->ir, IR_LOW, "lower");
    return low;
}

static Code show(Context *context, IrProgram *high, const Target *target, Goal goal) {
    prove(high, target, (ProveOptions){0});
    if (goal == GOAL_IR) return show_ir(context, high);
    LowProgram *low = lower(high, target);
    if (goal == GOAL_LOWERED) return show_ir(context, low->ir);
    if (goal == GOAL_LLVM) return codegen_emit(context, low, target, CODE_LLVM);
    if (goal == GOAL_ASSEMBLY) return codegen_emit(context, low, target, CODE_ASSEMBLY);
    if (goal == GOAL_BINARY) return codegen_emit(context, low, target, CODE_OBJECT);
    Plan plan = plan_build(context, low);
    return show_plan(context, low->ir, &plan);
}

Blueprint pipeline_blueprint(Context *home, IrProgram *high, const Target *target) {
    Blueprint blueprint = {0};
    bool is_cached = cache_is_on(high->context);
    CacheKey key = is_cached ? blueprint_key(high, target) : (CacheKey){0};
    if (is_cached && blueprint_recall(home, high, key, &blueprint)) return blueprint;
    prove(high, target, (ProveOptions){0});
    blueprint = blueprint_make(home, lower(high, target));
    if (is_cached) blueprint_keep(high->context, key, &blueprint);
    return blueprint;
}

Code pipeline_run(Context *context, Compilation *compilation) {
    const Target *target = compilation->target;
    Goal goal = compilation->goal;
    if (goal == GOAL_RUN && target->is_simulated) return simulate(context, compilation);

    IrProgram *high = pipeline_stage(context, compilation);
    if (goal == GOAL_EXPLAIN) return explain(high, compilation);
    if (goal != GOAL_RUN) return show(context, high, target, goal);

    if (compilation->device) high->signature.place = compilation->device->place;
    Compiled *compiled = begin_compiled(context, compilation);
    Blueprint blueprint = pipeline_blueprint(&compiled->home, high, target);
    compiled->specialisation.plan = blueprint.plan;
    compiled->specialisation.plan.device = compilation->device;
    kernels_provide(context, compilation, blueprint.kernels);
    return (Code){0};
}
