/* An mbarrier's phase ends once it has all of its arrivals, and the bytes that they expect. */
#include "sim/hopper.h"

enum { POINTER, BYTE, NUMBER }; /* the operands */

/* Notes the touch too. */
static uintptr_t address_of(Thread *thread, size_t position, uint32_t block, Touch touch) {
    const Region *region = memory_in_block(thread, thread_region(thread, position), block);
    int64_t byte = thread_integer(thread, position + 1);
    uintptr_t address = (uintptr_t)memory_reach(thread, region, byte, sizeof(uint64_t));
    shadow_touch(thread->machine->shadow, thread, region, touch, byte, sizeof(uint64_t));
    return address;
}

void mbarrier_make(Simulation *simulation, Thread *thread) {
    Context *context = simulation->context;
    uint32_t block = thread_block(thread), arrivals = (uint32_t)thread_integer(thread, NUMBER);
    uintptr_t address = address_of(thread, POINTER, block, TOUCH_WRITE);
    if (map_get(&simulation->hopper->mbarriers, address))
        fail_thread(thread, "make it once, before the loop, and wait for each phase in turn",
                    "makes an mbarrier a second time, which the hardware leaves undefined");
    Mbarrier barrier = {.place = &simulation->place,
                        .maker = thread->instruction,
                        .block = block,
                        .column = order_new_column(&simulation->order),
                        .arrivals = arrivals,
                        .missing = arrivals,
                        .waits = NEW_ARRAY(context, MbarrierWait, simulation->place.threads)};
    map_set(context, &simulation->hopper->mbarriers, address,
            context_copy(context, &barrier, 1, sizeof barrier));
}

Mbarrier *mbarrier_find(Simulation *simulation, Thread *thread, size_t position, uint32_t block) {
    Mbarrier *barrier =
        map_get(&simulation->hopper->mbarriers, address_of(thread, position, block, TOUCH_ATOMIC));
    if (barrier) return barrier;
    fail_thread(thread,
                "after making mbarriers, call mt.barrier(); or, in a cluster, "
                "mt.nvidia.cluster_sync()",
                "uses an mbarrier that is not yet made");
}

/* ---- Phases ---- */

static const char *name_phase(Context *context, const Mbarrier *barrier, uint32_t phase) {
    return string_format(context, "phase %u (parity %u) of an mbarrier of line %u", phase,
                         phase % 2, span_line(barrier->maker->span));
}

const char *mbarrier_describe(Context *context, const Mbarrier *barrier) {
    const char *name = name_phase(context, barrier, barrier->phase);
    if (barrier->missing)
        return string_format(context, "%s, which has had %u of its %u arrivals", name,
                             barrier->arrivals - barrier->missing, barrier->arrivals);
    return string_format(context, "%s, which expects %s bytes, but is sent %s", name,
                         wide_text(barrier->expected).text, wide_text(barrier->sent).text);
}

static void settle(Context *context, Mbarrier *barrier) {
    if (barrier->missing || barrier->landed < barrier->expected) return;
    clock_merge(context, &barrier->ended, &barrier->arrived);
    clock_raise(context, &barrier->ended, barrier->column, ++barrier->phase);
    barrier->missing = barrier->arrivals;
    barrier->expected = barrier->sent = barrier->landed = 0;
    barrier->expecter = NULL;
    barrier->is_unseen = true;
}

/* With all of its arrivals in, a phase knows what it expects, and would end before the rest came.
 */
static void require_room(const Thread *thread, const Mbarrier *barrier) {
    if (barrier->missing || barrier->sent <= barrier->expected) return;
    fail_thread(thread, "expect the bytes of every tile that is loaded on it, padding included",
                "has a wrong byte count for %s",
                mbarrier_describe(thread->machine->context, barrier));
}

static const TaskKind REMOTE_ARRIVAL = {
    "an arrival",
    "let each block wait for the arrivals that it is sent, as a pipeline's drain does; "
    "or end with mt.nvidia.cluster_sync()"};

void mbarrier_arrive(Simulation *simulation, Thread *thread) {
    Order *order = &simulation->order;
    HopperKind kind = hopper_at(thread->instruction)->kind;
    uint32_t block = thread_block(thread);
    if (kind == HOPPER_MBARRIER_ARRIVE_REMOTE) block = (uint32_t)thread_integer(thread, NUMBER);
    Mbarrier *barrier = mbarrier_find(simulation, thread, POINTER, block);
    if (barrier->is_unseen) {
        fail_thread(thread,
                    "make the mbarrier with as many arrivals as a phase gets, and hold each "
                    "arrival back until the last phase has been waited for",
                    "arrives in %s, though nobody has waited for the phase before",
                    name_phase(simulation->context, barrier, barrier->phase));
    }
    if (!barrier->missing) {
        fail_thread(thread, "make the mbarrier with as many arrivals as a phase gets",
                    "arrives in %s, which has had all %u of its arrivals",
                    name_phase(simulation->context, barrier, barrier->phase), barrier->arrivals);
    }
    if (block != thread_block(thread))
        order_begin_task(order,
                         (Task){&REMOTE_ARRIVAL, thread->instruction, thread->number,
                                thread->number, order_now(order, thread->number), block},
                         1);
    if (kind == HOPPER_MBARRIER_EXPECT) {
        barrier->expected += thread_integer(thread, NUMBER);
        barrier->expecter = thread->instruction;
    }
    order_release(order, thread->number, 1, &barrier->arrived);
    barrier->missing--;
    require_room(thread, barrier);
    settle(simulation->context, barrier);
}

bool mbarrier_try_wait(Simulation *simulation, Thread *thread) {
    Pair *pair = &simulation->threads.items[thread->number];
    if (!pair->is_waiting) {
        pair->mbarrier = mbarrier_find(simulation, thread, POINTER, thread_block(thread));
        pair->parity = (uint32_t)thread_integer(thread, NUMBER);
    }
    Mbarrier *barrier = pair->mbarrier;
    if (barrier->phase % 2 == pair->parity) return false;
    order_acquire(&simulation->order, thread->number, 1, &barrier->ended);
    barrier->waits[thread->number % simulation->place.threads] =
        (MbarrierWait){thread->instruction, barrier->phase};
    barrier->is_unseen = false;
    return true;
}

/* ---- Loads ---- */

static const char *explain_load(Context *context, const Task *task, uint32_t thread) {
    const Mbarrier *barrier = task->data;
    uint32_t threads = barrier->place->threads;
    const MbarrierWait *wait = &barrier->waits[thread % threads];
    const char *phase = name_phase(context, barrier, task->time);
    if (thread / threads != barrier->block || !wait->instruction)
        return string_format(context, "; the load belongs to %s", phase);
    return string_format(
        context,
        "; the load belongs to %s, but the last wait of thread %u on that, on line "
        "%u, was for parity %u, and passed when %u phases had ended",
        phase, thread % threads, span_line(wait->instruction->span), (wait->phases + 1) % 2,
        wait->phases);
}

static const TaskKind LOAD = {
    "a TMA load",
    "use the tile only after waiting on the load's mbarrier, for the parity of the load's phase; "
    "and "
    "load into it again only after waiting until its readers have released it",
    .explain = explain_load};

void mbarrier_begin_load(Simulation *simulation, const Thread *thread, Mbarrier *barrier,
                         int64_t bytes) {
    barrier->sent += bytes;
    require_room(thread, barrier);
    APPEND(simulation->context, simulation->hopper->deliveries, (Delivery){barrier, bytes});
    order_begin_task(&simulation->order,
                     (Task){&LOAD, thread->instruction, thread->number, barrier->column,
                            barrier->phase, barrier->block, barrier},
                     1);
}

bool mbarriers_deliver(Simulation *simulation, bool only_some) {
    enum { ODDS = 4 };
    Hopper *hopper = simulation->hopper;
    size_t count = hopper->deliveries.count;
    hopper->deliveries.count = 0;
    for (size_t i = 0; i < count; i++) {
        Delivery delivery = hopper->deliveries.items[i];
        if (only_some && simulation_chance(simulation) % ODDS) {
            hopper->deliveries.items[hopper->deliveries.count++] = delivery;
            continue;
        }
        delivery.barrier->landed += delivery.bytes;
        settle(simulation->context, delivery.barrier);
    }
    return hopper->deliveries.count < count;
}
