#include "sim/shadow.h"

enum { PAGE_CELLS = 64 };

typedef struct Toucher {
    const IrInstruction *instruction; /* NULL for nobody */
    uint64_t serial;
    /* Its agent's. While in flight, the number of its thread's group of copies; of a task, that
     * task's. */
    uint32_t clock;
    uint16_t thread;
    uint8_t touch;
    bool is_in_flight : 1, is_task : 1;
} Toucher;

/* Reads and atomics may be many at once. Two are kept, as far apart as can be: a later write that
 * is ordered after both is then ordered after all, unless partial barriers come between. */
typedef struct Cell {
    Toucher writer, others[2];
} Cell;

typedef struct Flight {
    Cell *cell;
    uint32_t group;
} Flight;

/* One thread's asynchronous copies, oldest first. */
typedef struct Copies {
    LIST(Flight) flights;
    uint32_t open_group;
} Copies;

struct Shadow {
    Context *context;
    const Place *place;
    const Order *order;
    size_t granule;
    Map pages;            /* by address, so that two views of one memory meet */
    LIST(Copies) copies;  /* by thread */
    Diagnostic unwritten; /* the first such read; its cause is NULL until then */
};

Shadow *shadow_new(const Order *order, size_t granule) {
    Shadow shadow = {order->context, order->place, order, granule};
    return context_copy(order->context, &shadow, 1, sizeof shadow);
}

/* ---- Order ---- */

void shadow_begin_cluster(Shadow *shadow) {
    while (shadow->copies.count < place_threads(shadow->place))
        APPEND(shadow->context, shadow->copies, (Copies){0});
    for (size_t i = 0; i < place_threads(shadow->place); i++)
        shadow->copies.items[i].flights.count = shadow->copies.items[i].open_group = 0;
}

void shadow_commit(Shadow *shadow, uint32_t thread) {
    shadow->copies.items[thread].open_group++;
}

static void land(const Shadow *shadow, Toucher *toucher, uint32_t thread, uint32_t group) {
    if (!toucher->is_in_flight || toucher->thread != thread || toucher->clock != group) return;
    toucher->is_in_flight = false;
    toucher->clock = order_now(shadow->order, thread);
}

void shadow_wait(Shadow *shadow, uint32_t thread, uint32_t groups_left) {
    Copies *copies = &shadow->copies.items[thread];
    size_t kept = 0;
    for (size_t i = 0; i < copies->flights.count; i++) {
        Flight flight = copies->flights.items[i];
        if (copies->open_group - flight.group <= groups_left) {
            copies->flights.items[kept++] = flight;
            continue;
        }
        land(shadow, &flight.cell->writer, thread, flight.group);
        land(shadow, &flight.cell->others[0], thread, flight.group);
        land(shadow, &flight.cell->others[1], thread, flight.group);
    }
    copies->flights.count = kept;
}

typedef struct Access {
    Toucher toucher;
    const Region *region;
    int64_t byte;
} Access;

/* NULL unless it is a task of the cluster that is running. */
static const Task *task_of(const Shadow *shadow, const Toucher *toucher) {
    bool is_known = toucher->is_task && toucher->serial == shadow->place->serial;
    return is_known ? &shadow->order->tasks.items[toucher->clock] : NULL;
}

/* A task sees what a thread did to its registers, or wrote to shared memory, only through a fence.
 */
static bool is_fenced(const Order *order, const Toucher *earlier, const Access *access) {
    if (access->region->storage == STORAGE_PRIVATE)
        return earlier->clock < clock_read(&order->register_fences, earlier->thread);
    if (earlier->touch == TOUCH_READ)
        return earlier->clock < clock_read(&order->before_task, earlier->thread);
    return access->region->storage == STORAGE_SHARED &&
           earlier->clock < clock_read(&order->before_task, order->agents + earlier->thread);
}

/* Whether they are two products of one warpgroup. */
static bool are_chained(const Task *earlier, const Task *later) {
    return earlier && later && later->column == earlier->column && later->kind->follows;
}

static bool is_over(const Shadow *shadow, const Task *earlier, const Toucher *later) {
    const Order *order = shadow->order;
    const Task *own = task_of(shadow, later);
    if (are_chained(earlier, own))
        return own->kind->follows(own, earlier) ||
               earlier->time < clock_read(&order->register_fences, earlier->column);
    const Clock *known = own ? &order->before_task : order_clock(order, later->thread);
    return earlier->time < clock_read(known, earlier->column);
}

/* An mbarrier's scope is its block, so between blocks only the cluster's barrier orders global
 * memory. A TMA load is the exception: its news has the cluster's scope. */
static bool lacks_cluster_barrier(const Shadow *shadow, const Toucher *earlier,
                                  const Access *access) {
    const Order *order = shadow->order;
    uint32_t threads = shadow->place->threads;
    if (earlier->thread / threads == access->toucher.thread / threads ||
        region_is_scratch(access->region))
        return false;
    const Task *task = task_of(shadow, earlier);
    const Clock *known = &order->before_cluster_barrier;
    if (!task) return earlier->clock >= clock_read(known, earlier->thread / order->grain);
    return earlier->touch != TOUCH_READ && task->time >= clock_read(known, task->column);
}

/* 0 if the earlier is ordered before the access; else 1 within a warp, 2 within a cluster, or 3. */
static int distance(const Shadow *shadow, const Toucher *earlier, const Access *access) {
    const Order *order = shadow->order;
    const Toucher *later = &access->toucher;
    if (!earlier->instruction || earlier->serial < shadow->place->first_serial) return 0;
    if (earlier->serial != later->serial || earlier->is_in_flight) return 3;
    if (lacks_cluster_barrier(shadow, earlier, access)) return 2;
    if (earlier->is_task) return is_over(shadow, task_of(shadow, earlier), later) ? 0 : 2;
    if (later->is_task) return is_fenced(order, earlier, access) ? 0 : 2;
    if (earlier->thread == later->thread ||
        earlier->clock <
            clock_read(order_clock(order, later->thread), earlier->thread / order->grain))
        return 0;
    return earlier->thread / shadow->place->warp_size == later->thread / shadow->place->warp_size
               ? 1
               : 2;
}

/* ---- Races ---- */

static const char *describe_touch(const Shadow *shadow, const Toucher *toucher) {
    static const char *const VERBS[] = {"reads", "atomically changes", "writes", "writes"};
    return string_format(
        shadow->context, "%s %s",
        place_describe(shadow->context, shadow->place, toucher->serial, toucher->thread),
        VERBS[toucher->touch]);
}

static const char *describe_access(const Shadow *shadow, const Access *access) {
    return string_format(shadow->context, "%s byte %s of %s",
                         describe_touch(shadow, &access->toucher), wide_text(access->byte).text,
                         access->region->name);
}

static const char *race_remedy(const Place *place, const Toucher *earlier, const Toucher *later) {
    if (earlier->serial != later->serial)
        return "give each block elements of its own, or use atomics, or two launches";
    if (earlier->is_in_flight && atom_is_direct_load(earlier->instruction->atom))
        return "call mt.amd.wait_for_lds_loads() first; other threads need a barrier after that";
    if (earlier->is_in_flight)
        return "commit the copy and wait for its group first; other threads need a barrier after "
               "that";
    if (earlier->thread / place->threads != later->thread / place->threads)
        return "put mt.nvidia.cluster_sync() between them, or give each block elements of its own";
    return "put mt.barrier() between them, or give each thread elements of its own";
}

static const char *explanation(Context *context, const Task *task, const Toucher *other) {
    return task->kind->explain ? task->kind->explain(context, task, other->thread) : "";
}

/* Says what lies between an earlier touch and a task that is not ordered after it. */
static const char *explain_task(const Shadow *shadow, const Access *access, const Toucher *other,
                                const char **remedy) {
    const Task *task = task_of(shadow, &access->toucher);
    Storage storage = access->region->storage;
    if (storage == STORAGE_PRIVATE) {
        *remedy = "call mt.nvidia.warpgroup_fence() between them";
    } else if (other->clock >= clock_read(&shadow->order->before_task, other->thread)) {
        if (task->kind->explain) *remedy = task->kind->remedy;
        return string_format(shadow->context, "and nothing orders the two%s",
                             explanation(shadow->context, task, other));
    } else if (storage == STORAGE_SHARED) {
        *remedy = "call mt.nvidia.fence_proxy_async() after the write, before the barrier";
    } else {
        *remedy = "write it in an earlier launch";
    }
    return "and no fence lies between the two";
}

static noreturn void fail_race(const Shadow *shadow, const Access *access, const Toucher *other) {
    Context *context = shadow->context;
    const Task *earlier = task_of(shadow, other), *later = task_of(shadow, &access->toucher);
    const char *remedy = race_remedy(shadow->place, other, &access->toucher);
    const char *why = "and nothing orders the two";
    if (other->is_in_flight) {
        why = "in a copy that it has not waited for";
    } else if (are_chained(earlier, later)) {
        why = "in a wgmma of another shape";
        remedy = "commit and wait for the first, and then call mt.nvidia.warpgroup_fence()";
    } else if (earlier) {
        why = string_format(context, "in %s that is not known to be over%s", earlier->kind->name,
                            later && later->kind == earlier->kind
                                ? ""
                                : explanation(context, earlier, &access->toucher));
        remedy = earlier->kind->remedy;
    } else if (later && other->serial == access->toucher.serial) {
        why = explain_task(shadow, access, other, &remedy);
    }
    fail_with(
        context,
        &(Diagnostic){
            .status = MUNTIN_KERNEL_FAULT,
            .cause = string_format(context, "data race: %s%s%s", describe_access(shadow, access),
                                   later ? ", in " : "", later ? later->kind->name : ""),
            .location = span_locate(context, access->toucher.instruction->span),
            .note = string_format(context, "%s it here, %s", describe_touch(shadow, other), why),
            .note_excerpts = {span_locate(context, other->instruction->span).excerpt},
            .help = remedy});
}

/* ---- Touches ---- */

static bool conflict(Touch earlier, Touch later) {
    if (later == TOUCH_REWRITE) return earlier < TOUCH_WRITE;
    return earlier != later || later == TOUCH_WRITE;
}

static void require_ordered(const Shadow *shadow, const Access *access, const Toucher *other) {
    if (conflict(other->touch, access->toucher.touch) && distance(shadow, other, access))
        fail_race(shadow, access, other);
}

static void note_if_unwritten(Shadow *shadow, const Access *access, const Cell *cell) {
    bool is_written = cell->writer.instruction && (!region_is_scratch(access->region) ||
                                                   cell->writer.serial == access->toucher.serial);
    if (is_written || access->region->storage < STORAGE_EMPTY || shadow->unwritten.cause) return;
    shadow->unwritten =
        (Diagnostic){.status = MUNTIN_KERNEL_FAULT,
                     .cause = string_format(shadow->context, "%s, which nothing has written",
                                            describe_access(shadow, access)),
                     .location = span_locate(shadow->context, access->toucher.instruction->span),
                     .help = access->region->storage == STORAGE_EMPTY
                                 ? "write it first, or allocate it with mt.zeros"
                                 : "write it first; for a ragged tile, give mt.copy a fill="};
}

static void touch_cell(Shadow *shadow, const Access *access, Cell *cell) {
    const Toucher *toucher = &access->toucher;
    if (region_is_scratch(access->region) && cell->writer.serial != toucher->serial)
        *cell = (Cell){.writer.serial = toucher->serial};
    require_ordered(shadow, access, &cell->writer);
    require_ordered(shadow, access, &cell->others[0]);
    require_ordered(shadow, access, &cell->others[1]);
    if (toucher->touch >= TOUCH_WRITE) {
        *cell = (Cell){*toucher};
        return;
    }
    note_if_unwritten(shadow, access, cell);
    if (distance(shadow, &cell->others[0], access) >= distance(shadow, &cell->others[1], access))
        cell->others[1] = cell->others[0];
    cell->others[0] = *toucher;
}

static Cell *cell_at(Shadow *shadow, uintptr_t address) {
    uintptr_t index = address / shadow->granule, key = index / PAGE_CELLS + 1;
    Cell *page = map_get(&shadow->pages, key);
    if (!page)
        map_set(shadow->context, &shadow->pages, key,
                page = NEW_ARRAY(shadow->context, Cell, PAGE_CELLS));
    return page + index % PAGE_CELLS;
}

void shadow_touch(Shadow *shadow, const Thread *thread, const Region *region, Touch touch,
                  int64_t byte, size_t size) {
    if (region->storage == STORAGE_CONSTANT) return;
    const Atom *atom = thread->instruction->atom;
    bool is_in_flight = atom && atom->kind == ATOM_ASYNC_COPY;
    Copies *copies = &shadow->copies.items[thread->number];
    uint32_t clock = is_in_flight ? copies->open_group : order_now(shadow->order, thread->number);
    Access access = {{thread->instruction, shadow->place->serial, clock, (uint16_t)thread->number,
                      touch, is_in_flight},
                     region,
                     byte};
    for (size_t i = 0; i < size; i += shadow->granule) {
        Cell *cell = cell_at(shadow, (uintptr_t)(region->pointer[0].integer + byte) + i);
        touch_cell(shadow, &access, cell);
        if (is_in_flight) APPEND(shadow->context, copies->flights, (Flight){cell, clock});
    }
}

void shadow_touch_by_task(Shadow *shadow, const Thread *thread, const Region *region, Touch touch,
                          int64_t byte, size_t size) {
    if (region->storage == STORAGE_CONSTANT) return;
    Access access = {{thread->instruction, shadow->place->serial,
                      (uint32_t)shadow->order->tasks.count - 1, (uint16_t)thread->number, touch,
                      .is_task = true},
                     region,
                     byte};
    for (size_t i = 0; i < size; i += shadow->granule)
        touch_cell(shadow, &access,
                   cell_at(shadow, (uintptr_t)(region->pointer[0].integer + byte) + i));
}

void shadow_report_unwritten(const Shadow *shadow) {
    if (shadow->unwritten.cause) fail_with(shadow->context, &shadow->unwritten);
}
