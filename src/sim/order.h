/* What is known to come before what, among the threads of the cluster that is running.
 *
 * Each agent, which is a warp or a single thread, has a vector clock. A column of a clock is the
 * first time of that column's owner that may be unordered with what the agent does now. The columns
 * are the agents; then the agents again, for what a proxy fence has shown to TMA and wgmma; and
 * then whatever counts the tasks that those carry out. */
#ifndef MUNTIN_SIM_ORDER_H
#define MUNTIN_SIM_ORDER_H

#include "sim/thread.h"

/* All zeros is the beginning. Columns past its count are 0. */
typedef LIST(uint32_t) Clock;

static inline uint32_t clock_read(const Clock *clock, uint32_t column) {
    return column < clock->count ? clock->items[column] : 0;
}

void clock_raise(Context *context, Clock *clock, uint32_t column, uint32_t time);
void clock_merge(Context *context, Clock *into, const Clock *from);

typedef struct Task Task;

typedef struct TaskKind {
    const char *name;   /* "a TMA load" */
    const char *remedy; /* for what comes too soon after it */
    /* For a wgmma: whether it follows an earlier one of its column with no wait and no fence. */
    bool (*follows)(const Task *task, const Task *earlier);
    /* More on how it stands to one thread, or "". May be NULL. */
    const char *(*explain)(Context *context, const Task *task, uint32_t thread);
} TaskKind;

/* Work that goes on beside the thread that began it. It is over for those whose clock has passed
 * its time in its column. */
struct Task {
    const TaskKind *kind;
    const IrInstruction *instruction;
    uint32_t thread, column, time;
    uint32_t block; /* of the cluster, that must outlast it; or NO_BLOCK */
    const void *data;
};

enum { NO_BLOCK = UINT32_MAX };

typedef struct Order {
    Context *context;
    const Place *place;
    uint32_t grain; /* the threads of an agent */
    uint32_t agents, columns;
    LIST(Clock) clocks;
    LIST(Task) tasks;
    Clock before_task;            /* what comes before the newest task */
    Clock before_cluster_barrier; /* and before the newest barrier of the whole cluster */
    /* By thread, its time after its last wgmma.fence; and by warpgroup's column of products, those
     * that were over by then. */
    Clock register_fences;
} Order;

/* Warps are agents enough where every barrier takes whole warps. */
void order_begin(Order *order, bool by_thread);

static inline Clock *order_clock(const Order *order, uint32_t thread) {
    return &order->clocks.items[thread / order->grain];
}

static inline uint32_t order_now(const Order *order, uint32_t thread) {
    return clock_read(order_clock(order, thread), thread / order->grain);
}

/* Each takes `count` threads from `first`. What they did before a release, others see once they
 * acquire the same clock. */
void order_release(Order *order, uint32_t first, uint32_t count, Clock *clock);
void order_acquire(Order *order, uint32_t first, uint32_t count, const Clock *clock);

void order_fence_proxy(Order *order, uint32_t thread);
/* `products` is the column of its warpgroup's, or 0. */
void order_fence_registers(Order *order, uint32_t thread, uint32_t products);

/* Never 0. */
uint32_t order_new_column(Order *order);
/* It follows what its own thread has done; or, of several warps from that thread on, what they all
 * know of. */
void order_begin_task(Order *order, Task task, uint32_t warps);
/* At the cluster's end. Fails if a block may have ended before a task that needs its memory. */
void order_require_tasks_over(Order *order);

#endif
