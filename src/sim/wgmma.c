/* A wgmma. Each sum is rounded once, at its end; hardware rounds more often, in ways of its own. */
#include "sim/hopper.h"
#include <string.h>

enum { WARP_THREADS = 32, WARP_ROWS = 16 };

typedef struct Product {
    Team team;
    int program;
    Dtype dtype; /* of the operand at hand */
    int size, depth;
} Product;

static Thread *member(const Product *product, int index) {
    return &product->team.pairs[index].in[product->program];
}

static double element_at(const Product *product, const char *address) {
    uint64_t bits = 0;
    memcpy(&bits, address, (size_t)product->size);
    return dtype_decode(product->dtype, bits);
}

/* ---- Shared memory ---- */

typedef struct Descriptor {
    int64_t start, leading, stride; /* in bytes */
    int64_t width;                  /* of the swizzle; 16 for none */
} Descriptor;

/* Bits 0 to 13 hold the start, 16 to 29 the leading offset, and 32 to 45 the stride, each in units
 * of 16 bytes. Bits 62 and 63 are the swizzle. The rest are a base offset, or reserved. */
static Descriptor decode(const Thread *thread, uint64_t bits) {
    static const int64_t WIDTHS[] = {16, 128, 64, 32};
    const uint64_t field = 0x3FFF;
    if (bits & ~(field | field << 16 | field << 32 | UINT64_C(3) << 62))
        thread_fail(thread, "a matrix descriptor has stray bits");
    return (Descriptor){(int64_t)(bits & field) << 4, (int64_t)(bits >> 16 & field) << 4,
                        (int64_t)(bits >> 32 & field) << 4, WIDTHS[bits >> 62]};
}

/* The manual's canonical layouts, at a byte along the major mode and an index along the other. */
static int64_t address_in(const Descriptor *descriptor, bool is_transposed, int64_t byte,
                          int64_t index) {
    int64_t width = descriptor->width, along = descriptor->leading, across = descriptor->stride;
    if (is_transposed && width == CHUNK_BYTES) {
        along = descriptor->stride;
        across = descriptor->leading;
    }
    return swizzled_address(descriptor->start + byte % width + byte / width * along +
                                index % 8 * width + index / 8 * across,
                            width);
}

static uint64_t descriptor_bits(Thread *thread, size_t first) {
    return (uint64_t)thread_integer(thread, first + MATRIX_LOW_WORD) |
           (uint64_t)thread_integer(thread, first + MATRIX_HIGH_WORD) << 32;
}

static void require_one_descriptor(const Product *product, size_t first) {
    uint64_t bits = descriptor_bits(member(product, 0), first);
    for (int i = 1; i < WARPGROUP_THREADS; i++)
        if (descriptor_bits(member(product, i), first) != bits)
            fail_thread(member(product, i), "give all the threads of a warpgroup the same tiles",
                        "gives wgmma another tile than the first thread of its warpgroup does");
}

/* The matrix is row-major, of (rows, depth). */
static void read_shared(const Product *product, size_t first, int rows, double *matrix) {
    Thread *thread = member(product, 0);
    require_one_descriptor(product, first);
    const Region *region = thread_region(thread, first + MATRIX_POINTER);
    Descriptor descriptor = decode(thread, descriptor_bits(thread, first));
    bool is_transposed = thread_integer(thread, first + MATRIX_TRANSPOSED);
    int majors = is_transposed ? rows : product->depth,
        others = is_transposed ? product->depth : rows;
    const char *chunk = NULL;
    for (int other = 0; other < others; other++) {
        for (int major = 0, byte = 0; major < majors; major++, byte += product->size) {
            if (byte % CHUNK_BYTES == 0)
                chunk =
                    task_touch(thread, region, TOUCH_READ,
                               address_in(&descriptor, is_transposed, byte, other), CHUNK_BYTES);
            matrix[is_transposed ? major * product->depth + other
                                 : other * product->depth + major] =
                element_at(product, chunk + byte % CHUNK_BYTES);
        }
    }
}

/* ---- Registers ----
 * A warp has 16 rows. Four lanes share a row, each with a run of neighbours; a thread's next run is
 * 8 rows down, and the one after that is in the next columns. */

static int row_of(int thread, int value, int run) {
    return thread / WARP_THREADS * WARP_ROWS + thread % WARP_THREADS / 4 + value / run % 2 * 8;
}

static int column_of(int thread, int value, int run) {
    return value / (2 * run) * 4 * run + thread % 4 * run + value % run;
}

static void read_registers(const Product *product, size_t first, double *matrix) {
    int run = 4 / product->size;
    for (int i = 0; i < WARPGROUP_THREADS; i++) {
        Thread *thread = member(product, i);
        const char *values =
            task_touch(thread, thread_region(thread, first + MATRIX_POINTER), TOUCH_READ,
                       thread_integer(thread, first + MATRIX_LOW_WORD), CHUNK_BYTES);
        for (int value = 0; value < 4 * run; value++, values += product->size)
            matrix[row_of(i, value, run) * product->depth + column_of(i, value, run)] =
                element_at(product, values);
    }
}

static void add_to_sums(const Product *product, int index, const double *a, const double *b) {
    Thread *thread = member(product, index);
    const Region *region = thread_region(thread, WGMMA_SUMS);
    int64_t byte = thread_integer(thread, WGMMA_SUMS_BYTE);
    int count = (int)thread->instruction->index * WGMMA_ROWS / WARPGROUP_THREADS,
        depth = product->depth;
    size_t bytes = (size_t)count * sizeof(float);
    float sums[WGMMA_COLUMN_LIMIT * WGMMA_ROWS / WARPGROUP_THREADS] = {0};
    if (thread_integer(thread, WGMMA_ACCUMULATES))
        memcpy(sums, task_touch(thread, region, TOUCH_READ, byte, bytes), bytes);
    for (int value = 0; value < count; value++) {
        const double *left = a + (ptrdiff_t)row_of(index, value, 2) * depth;
        const double *right = b + (ptrdiff_t)column_of(index, value, 2) * depth;
        double sum = sums[value];
        for (int k = 0; k < depth; k++) sum += left[k] * right[k];
        sums[value] = (float)sum;
    }
    memcpy(task_touch(thread, region, TOUCH_WRITE, byte, bytes), sums, bytes);
}

static void multiply(Team team, int program) {
    const IrInstruction *instruction = team.pairs[0].in[program].instruction;
    const Dtype *inputs = hopper_at(instruction)->inputs;
    int size = dtype_bytes(inputs[ATOM_A]), columns = (int)instruction->index;
    Product product = {team, program, inputs[ATOM_A], size, WGMMA_DEPTH_BYTES / size};
    double *a =
        machine_tiles(member(&product, 0)->machine, (size_t)(WGMMA_ROWS + columns) * product.depth);
    double *b = a + (ptrdiff_t)WGMMA_ROWS * product.depth;
    if (instruction->is_private)
        read_registers(&product, WGMMA_MATRICES, a);
    else
        read_shared(&product, WGMMA_MATRICES, WGMMA_ROWS, a);
    product.dtype = inputs[ATOM_B];
    read_shared(&product, WGMMA_MATRICES + MATRIX_OPERANDS, columns, b);
    for (int i = 0; i < WARPGROUP_THREADS; i++) add_to_sums(&product, i, a, b);
}

static bool has_same_shape(const Task *task, const Task *earlier) {
    const IrInstruction *own = task->instruction, *other = earlier->instruction;
    return own->index == other->index && dtype_bytes(own->dtype) == dtype_bytes(other->dtype);
}

static const TaskKind WGMMA = {
    "a wgmma",
    "commit it, and wait for its group, before its sums are used or its operands are released",
    .follows = has_same_shape};

void wgmma_multiply(Simulation *simulation, Team team) {
    Order *order = &simulation->order;
    const Thread *first = &team.pairs[0].in[STAGED];
    if (!clock_read(&order->register_fences, first->number))
        fail_thread(first, "call mt.nvidia.warpgroup_fence() before it",
                    "begins its first wgmma with no fence");
    Groups *groups = &simulation->hopper->threads.items[first->number].products;
    order_begin_task(order, task_in_group(order, groups, &WGMMA, first),
                     WARPGROUP_THREADS / WARP_THREADS);
    for (int program = 0; program < PROGRAM_COUNT; program++) multiply(team, program);
}
