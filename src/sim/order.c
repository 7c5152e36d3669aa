#include "sim/order.h"

static void widen(Context *context, Clock *clock, size_t columns) {
    while (clock->count < columns) APPEND(context, *clock, 0);
}

void clock_raise(Context *context, Clock *clock, uint32_t column, uint32_t time) {
    widen(context, clock, (size_t)column + 1);
    if (time > clock->items[column]) clock->items[column] = time;
}

void clock_merge(Context *context, Clock *into, const Clock *from) {
    widen(context, into, from->count);
    uint32_t *own = into->items;
    const uint32_t *other = from->items;
    for (size_t i = 0, count = from->count; i < count; i++)
        own[i] = own[i] > other[i] ? own[i] : other[i];
}

static void clock_meet(Clock *into, const Clock *from) {
    if (into->count > from->count) into->count = from->count;
    for (size_t i = 0; i < into->count; i++)
        if (from->items[i] < into->items[i]) into->items[i] = from->items[i];
}

void order_begin(Order *order, bool by_thread) {
    order->grain = by_thread ? 1 : order->place->warp_size;
    order->agents = (place_threads(order->place) + order->grain - 1) / order->grain;
    order->columns = 2 * order->agents;
    order->tasks.count = order->register_fences.count = order->before_cluster_barrier.count = 0;
    while (order->clocks.count < order->agents) APPEND(order->context, order->clocks, (Clock){0});
    for (uint32_t i = 0; i < order->agents; i++) order->clocks.items[i].count = 0;
}

static Clock *tick(Order *order, uint32_t thread) {
    Clock *clock = order_clock(order, thread);
    clock_raise(order->context, clock, thread / order->grain, order_now(order, thread) + 1);
    return clock;
}

void order_release(Order *order, uint32_t first, uint32_t count, Clock *clock) {
    for (uint32_t thread = first; thread < first + count; thread += order->grain)
        clock_merge(order->context, clock, tick(order, thread));
}

void order_acquire(Order *order, uint32_t first, uint32_t count, const Clock *clock) {
    for (uint32_t thread = first; thread < first + count; thread += order->grain)
        clock_merge(order->context, order_clock(order, thread), clock);
}

void order_fence_proxy(Order *order, uint32_t thread) {
    Clock *clock = tick(order, thread);
    widen(order->context, clock, 2 * (size_t)order->agents);
    for (uint32_t i = 0; i < order->agents; i++) clock->items[order->agents + i] = clock->items[i];
}

void order_fence_registers(Order *order, uint32_t thread, uint32_t products) {
    const Clock *clock = tick(order, thread);
    if (products)
        clock_raise(order->context, &order->register_fences, products, clock_read(clock, products));
    clock_raise(order->context, &order->register_fences, thread, order_now(order, thread));
}

/* ---- Tasks ---- */

uint32_t order_new_column(Order *order) {
    return order->columns++;
}

void order_begin_task(Order *order, Task task, uint32_t warps) {
    order->before_task.count = 0;
    order_release(order, task.thread, 1, &order->before_task);
    for (uint32_t warp = 1; warp < warps; warp++)
        clock_meet(&order->before_task,
                   order_clock(order, task.thread + warp * order->place->warp_size));
    APPEND(order->context, order->tasks, task);
}

static noreturn void fail_outlasting(const Order *order, const Task *task) {
    Context *context = order->context;
    const Place *place = order->place;
    const char *cause =
        string_format(context, "%s may end while its shared memory is still in use by %s of %s",
                      block_describe(context, place, place->serial, task->block), task->kind->name,
                      place_describe(context, place, place->serial, task->thread));
    fail_with(context, &(Diagnostic){.status = MUNTIN_KERNEL_FAULT,
                                     .cause = cause,
                                     .location = span_locate(context, task->instruction->span),
                                     .help = task->kind->remedy});
}

void order_require_tasks_over(Order *order) {
    const Place *place = order->place;
    Clock *known = &order->before_task;
    for (uint32_t block = 0; order->tasks.count && block < place->blocks; block++) {
        known->count = 0;
        order_release(order, block * place->threads, place->threads, known);
        for (size_t i = 0; i < order->tasks.count; i++) {
            const Task *task = &order->tasks.items[i];
            if (task->block == block && clock_read(known, task->column) <= task->time)
                fail_outlasting(order, task);
        }
    }
}
