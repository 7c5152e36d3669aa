/* Which of Hopper's instructions does what, and the groups that their tasks are waited for in. */
#include "sim/hopper.h"

int64_t thread_integer(Thread *thread, size_t position) {
    return (int64_t)thread_operand(thread, position).at[0].low;
}

const Region *thread_region(Thread *thread, size_t position) {
    return lane_region(thread_operand(thread, position).at[0]);
}

char *task_touch(const Thread *thread, const Region *region, Touch touch, int64_t byte,
                 size_t size) {
    char *address = memory_reach(thread, region, byte, size);
    if (thread->machine->shadow)
        shadow_touch_by_task(thread->machine->shadow, thread, region, touch, byte, size);
    return address;
}

void fail_thread(const Thread *thread, const char *help, const char *format, ...) {
    Context *context = thread->machine->context;
    const Place *place = thread->machine->place;
    va_list arguments;
    va_start(arguments, format);
    const char *deed = string_format_list(context, format, arguments);
    va_end(arguments);
    fail_at(context, MUNTIN_KERNEL_FAULT, thread->instruction->span, help, "%s %s",
            place_describe(context, place, place->serial, thread->number), deed);
}

bool has_hopper_atoms(const IrBlock *block) {
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const IrInstruction *each = block->instructions.items[i];
        if (hopper_at(each) || has_hopper_atoms(each->blocks[0]) ||
            has_hopper_atoms(each->blocks[1]))
            return true;
    }
    return false;
}

void hopper_begin(Simulation *simulation) {
    Hopper *hopper = simulation->hopper;
    hopper->mbarriers = (Map){0};
    hopper->deliveries.count = hopper->threads.count = 0;
    hopper->first_registers = registers_at_launch(&simulation->place);
    while (hopper->threads.count < place_threads(&simulation->place))
        APPEND(simulation->context, hopper->threads,
               (HopperThread){.registers = hopper->first_registers});
}

/* ---- Groups ---- */

Task task_in_group(Order *order, Groups *groups, const TaskKind *kind, const Thread *thread) {
    if (!groups->column) groups->column = order_new_column(order);
    return (Task){kind,           thread->instruction, thread->number,
                  groups->column, groups->open,        thread_block(thread)};
}

static void wait_for_groups(Order *order, const Groups *groups, Thread *thread) {
    int64_t over = groups->open - thread_integer(thread, 0);
    if (groups->column && over > 0)
        clock_raise(order->context, order_clock(order, thread->number), groups->column,
                    (uint32_t)over);
}

/* ---- One thread ---- */

bool hopper_run_alone(Simulation *simulation, Pair *pair) {
    Thread *thread = &pair->in[STAGED];
    Order *order = &simulation->order;
    HopperThread *own = &simulation->hopper->threads.items[thread->number];
    HopperKind kind = hopper_at(thread->instruction)->kind;
    switch (kind) {
    case HOPPER_MBARRIER_INIT: mbarrier_make(simulation, thread); break;
    case HOPPER_MBARRIER_ARRIVE:
    case HOPPER_MBARRIER_EXPECT:
    case HOPPER_MBARRIER_ARRIVE_REMOTE: mbarrier_arrive(simulation, thread); break;
    case HOPPER_MBARRIER_WAIT: return mbarrier_try_wait(simulation, thread);
    case HOPPER_TMA_LOAD: tma_load(simulation, pair); break;
    case HOPPER_TMA_STORE: tma_store(simulation, pair); break;
    case HOPPER_TMA_COMMIT: own->store_writes.open = ++own->store_reads.open; break;
    case HOPPER_TMA_WAIT:
    case HOPPER_TMA_WAIT_READ:
        wait_for_groups(order, &own->store_reads, thread);
        if (kind == HOPPER_TMA_WAIT) wait_for_groups(order, &own->store_writes, thread);
        break;
    case HOPPER_PROXY_FENCE: order_fence_proxy(order, thread->number); break;
    default: return false;
    }
    return true;
}

/* ---- A warpgroup ---- */

bool hopper_run_warpgroup(Simulation *simulation, Team team) {
    Thread *first = &team.pairs[0].in[STAGED];
    Groups *products = &simulation->hopper->threads.items[first->number].products;
    HopperKind kind = hopper_at(first->instruction)->kind;
    if (kind == HOPPER_REGISTERS_TAKE || kind == HOPPER_REGISTERS_GIVE)
        return registers_move(simulation, team);
    if (kind == HOPPER_WGMMA) wgmma_multiply(simulation, team);
    products->open += kind == HOPPER_WGMMA_COMMIT;
    for (uint32_t i = 0; i < team.count; i++) {
        Thread *thread = &team.pairs[i].in[STAGED];
        if (kind == HOPPER_WGMMA_FENCE)
            order_fence_registers(&simulation->order, thread->number, products->column);
        if (kind == HOPPER_WGMMA_WAIT) wait_for_groups(&simulation->order, products, thread);
    }
    return true;
}
