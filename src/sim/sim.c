/* A simulated call: its arguments, the lock step, and effects, which the runtime carries out. */
#include "sim/sim.h"

#include "runtime/allocation.h"
#include "runtime/report.h"
#include "runtime/result.h"
#include "sim/hopper.h"
#include "sim/traffic.h"
#include <stdlib.h>
#include <string.h>

enum { WIDE_SLOTS = 2 }; /* of a pointer, or a 128-bit integer */

typedef struct Simulator {
    Interpreter base;
    const IrProgram *programs[PROGRAM_COUNT];
    Formulas formulas;
    uint32_t warp_size;
    bool is_gpu;
    size_t granule; /* the size of the smallest element that is touched */
} Simulator;

static void require_success(const Simulation *simulation, muntin_status status) {
    if (status != MUNTIN_OK) context_throw(simulation->context);
}

static uint32_t add_slots(Simulation *simulation, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        APPEND(simulation->context, simulation->slots, (KernelSlot){0});
    simulation->call.slots = simulation->slots.items;
    size_t first = simulation->slots.count - count;
    if (bytes) memcpy(simulation->slots.items + first, bytes, count * sizeof(KernelSlot));
    return (uint32_t)first;
}

/* ---- Arguments ---- */

static Region *argument_region(Context *context, const PlanArgument *tensor,
                               const KernelSlot *slots) {
    const KernelSlot *extents = slots + TENSOR_EXTENTS, *strides = extents + tensor->rank;
    Region *region = NEW(context, Region);
    *region =
        (Region){{slots[TENSOR_ADDRESS], slots[TENSOR_ORIGIN]},
                 .name = string_format(context, "'%s'", tensor->path),
                 .storage = tensor->written || tensor->in_place ? STORAGE_FILLED : STORAGE_CONSTANT,
                 .is_writable = tensor->written};
    for (int32_t mode = 0; mode < tensor->rank; mode++)
        if (!extents[mode].integer) return region;
    region->high = tensor->element_bytes;
    for (int32_t mode = 0; mode < tensor->rank; mode++) {
        Wide reach =
            (Wide)(extents[mode].integer - 1) * strides[mode].integer * tensor->element_bytes;
        *(reach < 0 ? &region->low : &region->high) += reach;
    }
    return region;
}

typedef LIST(Integer) Integers;

static void gather_arguments(Simulation *simulation, const PlanArgument *argument,
                             Integers *lanes) {
    Context *context = simulation->context;
    const KernelSlot *slots = simulation->outer->slots + argument->slot;
    if (argument->kind == MUNTIN_TENSOR) {
        APPEND(context, *lanes, region_lane(argument_region(context, argument, slots)));
        for (int32_t i = 0; i < 2 * argument->rank; i++)
            APPEND(context, *lanes, integer_of(slots[TENSOR_EXTENTS + i].integer));
    } else if (kind_is_number(argument->kind)) {
        APPEND(context, *lanes,
               integer_wrap(integer_of(slots->integer), 64, argument->kind == MUNTIN_INTEGER));
    }
    for (size_t i = 0; i < argument->count; i++)
        gather_arguments(simulation, &argument->items[i], lanes);
}

/* ---- Effects ---- */

/* Adds the thread's coordinates to the message that is being delivered. */
static void blame_thread(Simulation *simulation, uint32_t number) {
    const int32_t *size = simulation->place.launch->block;
    number %= simulation->place.threads;
    const int64_t thread[] = {number % size[0], number / size[0] % size[1],
                              number / size[0] / size[1]};
    PlanMessage *message = &simulation->message;
    MessagePiece *pieces = NEW_ARRAY(simulation->context, MessagePiece, message->piece_count + 1);
    memcpy(pieces, message->pieces, message->piece_count * sizeof *pieces);
    pieces[message->piece_count++] =
        (MessagePiece){MESSAGE_THREAD, PIECE_TEXT,
                       string_format(simulation->context, ", thread %s",
                                     tuple_string(simulation->context, thread, 3))};
    message->pieces = pieces;
}

void deliver_message(Simulation *simulation, const Thread *thread) {
    const IrInstruction *instruction = thread->instruction;
    const Message *message = instruction->message;
    size_t count = thread->words.count;
    IrValue *const *operands = instruction->operands.items + instruction->operands.count - count;
    simulation->values.count = 0;
    for (size_t i = 0; i < count; i++) {
        MessageValue value = {.integer = (Wide)thread->words.items[i].low};
        if (ir_is_float(operands[i]->type.scalar))
            value.real = lane_real(operands[i]->type.scalar, thread->words.items[i]);
        APPEND(simulation->context, simulation->values, value);
    }
    if (message->status == STATUS_MISMATCH) {
        simulation->context->error->status = STATUS_MISMATCH;
        context_throw(simulation->context);
    }
    simulation->message = (PlanMessage){message->status, .pieces = message->pieces.items,
                                        .piece_count = message->pieces.count};
    if (message->status != MUNTIN_OK) {
        shadow_report_unwritten(simulation->shadow);
        if (thread->host && simulation->place.threads > 1) blame_thread(simulation, thread->number);
        simulation->message.location = span_locate(simulation->context, message->span);
    }
    int64_t block[3];
    if (thread->host)
        place_coordinates(&simulation->place, simulation->place.serial, thread_block(thread),
                          block);
    require_success(simulation, report_message(&simulation->call, 0, simulation->values.items,
                                               thread->host ? block : NULL));
}

/* Each is held until the call ends. */
static void allocate(Simulation *simulation, const Thread *thread) {
    const IrInstruction *instruction = thread->instruction;
    int64_t extents[MUNTIN_MAX_RANK];
    Wide bytes = dtype_bytes(instruction->dtype);
    for (size_t i = 0; i < thread->words.count; i++) {
        extents[i] = (int64_t)thread_require(thread, thread->words.items[i], (Range){0, INT64_MAX},
                                             "an extent");
        bytes = thread_require(thread, integer_of(bytes * extents[i]), (Range){0, INT64_MAX},
                               "a size in bytes");
    }
    add_slots(simulation, NULL, ALLOCATION_SLOTS);
    simulation->message =
        (PlanMessage){.location = span_locate(simulation->context, instruction->span)};
    Step step = {STEP_ALLOCATE, instruction->zeroed, instruction->dtype,
                 .b = (uint32_t)thread->words.count};
    require_success(simulation, allocation_make(&simulation->call, &step, extents));
    Region *region = NEW(simulation->context, Region);
    *region = (Region){{simulation->slots.items[0], simulation->slots.items[1]},
                       .high = bytes,
                       .name = string_format(simulation->context, "the tensor allocated on line %u",
                                             simulation->message.location.line),
                       .storage = instruction->zeroed ? STORAGE_FILLED : STORAGE_EMPTY,
                       .is_writable = true};
    Integer lane = region_lane(region);
    for (Thread *each = simulation->host.in; each < simulation->host.in + PROGRAM_COUNT; each++)
        thread_set(each, each->instruction->results.items[0], (Lanes){&lane, 1});
}

static void give_result(Simulation *simulation, const Thread *thread) {
    if (simulation->plan.result.kind == MUNTIN_NONE || !simulation->call.result) return;
    uint32_t *leaves = NEW_ARRAY(simulation->context, uint32_t, thread->words.count);
    for (size_t i = 0; i < thread->words.count; i++) {
        const Integer *word = &thread->words.items[i];
        bool is_pointer = thread->instruction->operands.items[i]->type.scalar == IR_POINTER;
        leaves[i] = LISTED_WIDE |
                    add_slots(simulation,
                              is_pointer ? (const void *)lane_region(*word)->pointer : &word->low,
                              WIDE_SLOTS);
    }
    require_success(simulation, result_make(&simulation->call, leaves));
}

/* ---- The lock step ---- */

bool pair_agrees(const Pair *pair) {
    const Thread *a = &pair->in[STAGED], *b = &pair->in[PROVED];
    if (a->has_ended || b->has_ended) return a->has_ended == b->has_ended;
    const IrInstruction *first = a->instruction, *second = b->instruction;
    size_t count = a->words.count;
    return first->operation == second->operation && first->span.start == second->span.start &&
           first->span.end == second->span.end && count == b->words.count &&
           (!count || !memcmp(a->words.items, b->words.items, count * sizeof(Integer)));
}

static const char *describe_effect(const Thread *thread) {
    if (thread->has_ended) return "end";
    IrOperation operation = thread->instruction->operation;
    return string_format(thread->machine->context, "%s on line %u",
                         operation == IR_CHECK ? "fault" : IR_OPERATIONS[operation].text,
                         span_line(thread->instruction->span));
}

void fail_disagreement(const Pair *pair) {
    thread_fail(&pair->in[STAGED], "its %s is not the proved program's %s",
                describe_effect(&pair->in[STAGED]), describe_effect(&pair->in[PROVED]));
}

/* 0 if there is none. */
static uint64_t read_seed(void) {
    const char *seed = getenv("MUNTIN_SIM_SEED");
    uint64_t hash = 0;
    for (; seed && *seed; seed++) hash = (hash * 131 + (uint8_t)*seed) % INT32_MAX + 1;
    return hash;
}

static void start_host(Simulation *simulation) {
    Context *context = simulation->context;
    const Simulator *simulator = simulation->simulator;
    Integers arguments = {0};
    gather_arguments(simulation, &simulation->plan.arguments, &arguments);
    simulation->place.warp_size = simulator->warp_size;
    simulation->order = (Order){context, &simulation->place};
    simulation->shadow = shadow_new(&simulation->order, simulator->granule);
    simulation->hopper = NEW(context, Hopper);
    simulation->chance = read_seed();
    for (int i = 0; i < PROGRAM_COUNT; i++) {
        simulation->machines[i] =
            (Machine){context,
                      simulator->programs[i],
                      i == STAGED ? "staged" : "proved",
                      &simulator->formulas,
                      &simulation->place,
                      .cache = formulas_new_cache(context, &simulator->formulas)};
        simulation->host.in[i].machine = &simulation->machines[i];
        thread_start(&simulation->host.in[i], &simulator->programs[i]->body, arguments.items);
    }
    simulation->machines[STAGED].shadow = simulation->shadow;
    if (simulator->is_gpu && simulation->call.context->warn)
        simulation->machines[STAGED].traffic = traffic_new(context, &simulation->place);
}

/* Up to the next effect that both hosts have. */
static void advance_host(Simulation *simulation) {
    Pair *host = &simulation->host;
    thread_run(&host->in[PROVED]);
    for (thread_run(&host->in[STAGED]); !pair_agrees(host); thread_run(&host->in[STAGED])) {
        if (host->in[STAGED].instruction->operation != IR_LAUNCH) fail_disagreement(host);
        simulate_launch(simulation, false);
    }
}

static void simulate(Context *context, void *data) {
    (void)context;
    Simulation *simulation = data;
    const Thread *staged = &simulation->host.in[STAGED];
    add_slots(simulation, NULL, WIDE_SLOTS);
    start_host(simulation);
    do {
        advance_host(simulation);
        switch (staged->instruction->operation) {
        case IR_LAUNCH: simulate_launch(simulation, true); break;
        case IR_ALLOCATE: allocate(simulation, staged); break;
        case IR_RETURN: break;
        default: deliver_message(simulation, staged);
        }
    } while (staged->instruction->operation != IR_RETURN);
    if (staged->machine->traffic)
        traffic_advise(staged->machine->traffic, simulation->call.context);
    give_result(simulation, staged);
}

static void simulate_decisions(Context *context, void *data) {
    (void)context;
    Simulation *simulation = data;
    Thread *staged = &simulation->host.in[STAGED];
    start_host(simulation);
    thread_run(staged);
    const IrInstruction *first = staged->instruction;
    if (first->operation == IR_CHECK && first->message->status == STATUS_MISMATCH)
        deliver_message(simulation, staged);
}

static muntin_status perform(void (*task)(Context *, void *), const Interpreter *self,
                             const Call *call) {
    Context context = {.error = call->error};
    Simulation simulation = {&context, (const Simulator *)self, call, .plan = *call->plan};
    simulation.call = (Call){.plan = &simulation.plan,
                             .context = call->context,
                             .result = call->result,
                             .error = call->error};
    simulation.plan.messages = &simulation.message;
    simulation.plan.first_allocation = WIDE_SLOTS;
    muntin_status status = context_protect(&context, task, &simulation);
    allocations_collect(&simulation.call, NULL, 0);
    context_release(&context);
    return status;
}

static muntin_status run(const Interpreter *self, const Call *call) {
    return perform(simulate, self, call);
}

static muntin_status decide(const Interpreter *self, const Call *call) {
    return perform(simulate_decisions, self, call);
}

static size_t smallest_element(const IrBlock *block, size_t smallest) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const IrInstruction *each = block->instructions.items[i];
        bool touches = each->operation == IR_LOAD || each->operation == IR_STORE ||
                       each->operation == IR_ATOMIC ||
                       (hopper_at(each) && !hopper_at(each)->operands);
        if (touches && (size_t)dtype_bytes(each->dtype) < smallest)
            smallest = dtype_bytes(each->dtype);
        smallest = smallest_element(each->blocks[1], smallest_element(each->blocks[0], smallest));
    }
    return smallest;
}

const Interpreter *sim_prepare(const IrProgram *staged, const IrProgram *proved,
                               const Target *target) {
    Simulator *simulator = NEW(staged->context, Simulator);
    *simulator =
        (Simulator){{run, decide},         {staged, proved},
                    {staged->context},     (uint32_t)target->warp_size,
                    target_is_gpu(target), smallest_element(&staged->body, sizeof(int64_t))};
    formulas_add(&simulator->formulas, &staged->body);
    formulas_add(&simulator->formulas, &proved->body);
    return &simulator->base;
}
