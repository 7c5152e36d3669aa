/* Random high IR, compiled and run on each target that this machine has, against plain C. Code for
 * the other targets is compiled. No object may have an undefined symbol. */
#include "ir/verify.h"
#include "jit/loader.h"
#include "sym_reference.h"

#include <elf.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* After the headers that it needs. */
#include <cmocka.h>

enum { MOST_LANES = 160, BUFFERS = 8, MOST_SLOTS = 32, VARIABLES = 4, SAMPLES = 8 };

/* A program that launches one block of one kernel, whose arguments are buffers. */
typedef struct Trial {
    Context *context;
    const Target *target;
    uint64_t number, seed;
    IrProgram *program;
    IrBlock *body;
    void *buffers[BUFFERS];
    LowProgram *low;
    LoadedCode *code;
    KernelFunction *function;
    KernelState state;
    bool faulted;
    Wide fault_value;
} Trial;

static uint32_t below(Trial *trial, uint64_t count) {
    return (uint32_t)reference_below(&trial->seed, count);
}

#define PICK(trial, array) (array)[below(trial, COUNT_OF(array))]

/* ---- Building ---- */

static IrValue *exact(Trial *trial, Sym sym, uint32_t lanes) {
    return ir_expression(trial->program, sym, lanes);
}

static IrInstruction *add(Trial *trial, IrBlock *block, IrOperation operation, IrValue **operands,
                          size_t count) {
    IrInstruction *instruction =
        ir_instruction(trial->program, operation, (Span){0}, operands, count);
    ir_append(trial->program, block, instruction);
    return instruction;
}

static void begin(Trial *trial) {
    IrProgram *program = trial->program = NEW(trial->context, IrProgram);
    *program = (IrProgram){trial->context, "trial"};
    for (int i = 0; i < BUFFERS; i++)
        ir_add_parameter(program, NULL, &program->body, (IrType){IR_POINTER, 1}, (SymVariable){0});
    IrValue *one = exact(trial, sym_small(1), 1);
    IrInstruction *launch = add(trial, &program->body, IR_LAUNCH, (IrValue *[]){one, one, one}, 3);
    launch->name = "trial";
    trial->body = launch->blocks[0] = NEW(trial->context, IrBlock);
    for (int axis = 0; axis < 3; axis++)
        ir_add_parameter(program, launch, trial->body, (IrType){IR_EXACT, 1}, (SymVariable){0});
    add(trial, &program->body, IR_RETURN, NULL, 0);
}

static IrInstruction *add_access(Trial *trial, IrOperation operation, int buffer, Dtype dtype,
                                 uint32_t lanes, Sym offset, Sym mask, Sym data) {
    IrValue *operands[] = {trial->program->body.parameters.items[buffer],
                           exact(trial, offset, lanes), exact(trial, mask, lanes),
                           exact(trial, data, lanes)};
    IrInstruction *access = add(trial, trial->body, operation, operands, COUNT_OF(operands));
    access->dtype = dtype;
    return access;
}

static Sym exact_result(Trial *trial, IrInstruction *instruction, uint32_t lanes, Range range) {
    return ir_add_result(trial->program, instruction, (IrType){IR_EXACT, lanes},
                         (SymVariable){.range = range})
        ->sym;
}

static Sym counting(Trial *trial, int64_t first, uint32_t lanes) {
    int64_t values[MOST_LANES];
    for (uint32_t i = 0; i < lanes; i++) values[i] = first + i;
    return sym_table(trial->context, values, lanes);
}

static Sym load(Trial *trial, int buffer, Dtype dtype, int64_t first, uint32_t lanes, Range range) {
    IrInstruction *instruction =
        add_access(trial, IR_LOAD, buffer, dtype, lanes, counting(trial, first, lanes),
                   sym_small(1), sym_small(0));
    return exact_result(trial, instruction, lanes, range);
}

static void store(Trial *trial, int buffer, Dtype dtype, uint32_t lanes, Sym value) {
    value = sym_wrap(trial->context, value, DTYPES[dtype].bits, DTYPES[dtype].is_signed);
    add_access(trial, IR_STORE, buffer, dtype, lanes, counting(trial, 0, lanes), sym_small(1),
               value);
}

/* ---- Compiling and running ---- */

static void assert_self_contained(Code object) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object.bytes;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(object.bytes + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB) continue;
        const Elf64_Sym *symbols = (const Elf64_Sym *)(object.bytes + table->sh_offset);
        for (size_t i = 1; i < table->sh_size / sizeof *symbols; i++)
            if (symbols[i].st_shndx == SHN_UNDEF)
                fail_msg("%s is undefined",
                         object.bytes + sections[table->sh_link].sh_offset + symbols[i].st_name);
    }
}

/* False where the code cannot run here. */
static bool compile(Trial *trial) {
    ir_verify(trial->context, &trial->program->body, IR_HIGH, "the test");
    trial->low = lower_program(trial->program, trial->target);
    ir_verify(trial->context, &trial->low->ir->body, IR_LOW, "lower");
    KernelBytes bytes = lower_write_kernel(trial->low, 0);
    const LowProgram *alone = lower_read_kernels(trial->context, &bytes, 1);
    Code object = codegen_emit(trial->context, alone, trial->target, CODE_OBJECT);
    assert_self_contained(object);
    if (!target_runs_here(trial->target)) return false;
    trial->code =
        loader_load(trial->context, object, &alone->kernels.items[0].symbol, 1, &trial->function);
    return true;
}

static void record_fault(KernelState *state, uint32_t message, const MessageValue *values,
                         int64_t block) {
    Trial *trial = (Trial *)((char *)state - offsetof(Trial, state));
    assert_in_range(message, 0, trial->low->messages.count - 1);
    assert_int_equal(block, 0);
    trial->fault_value = values[0].integer;
}

static void run(Trial *trial) {
    const IrInstruction *launch = trial->low->ir->body.instructions.items[0];
    KernelSlot slots[MOST_SLOTS];
    for (size_t i = 1; i < launch->operands.count; i++) {
        const IrValue *value = launch->operands.items[i];
        if (value->kind == IR_CONSTANT)
            slots[i - 1].integer = (int64_t)value->integer;
        else
            slots[i - 1].pointer = trial->buffers[value->id - 1];
    }
    trial->state.fault = record_fault;
    trial->state.scratch =
        NEW_ARRAY(trial->context, char, trial->low->kernels.items[0].scratch_bytes);
    trial->faulted = trial->function(slots, 0, 1, &trial->state);
}

static void put(void *buffer, Dtype dtype, int64_t index, Wide value) {
    memcpy((char *)buffer + index * dtype_bytes(dtype), &value, (size_t)dtype_bytes(dtype));
}

static void expect(const Trial *trial, const void *buffer, Dtype dtype, int64_t index, Wide value,
                   Sym sym) {
    Wide found = value;
    memcpy(&found, (const char *)buffer + index * dtype_bytes(dtype), (size_t)dtype_bytes(dtype));
    if (found != value)
        fail_msg("trial %lu on %s: %s element %ld is %s, not %s, for %s", trial->number,
                 trial->target->name, DTYPES[dtype].name, index, wide_text(found).text,
                 wide_text(value).text, sym_string(trial->context, sym));
}

static void run_some_trials(void (*body)(Context *, void *), uint64_t first, uint64_t end) {
    static const char *const TARGETS[] = {"cpu:avx512", "cpu:avx2", "cpu", "cpu:avx2", "cpu:neon"};
    _Alignas(64) char memory[BUFFERS][MOST_LANES * sizeof(int64_t)];
    for (uint64_t number = first; number < end; number++) {
        muntin_error error;
        Context context = {.error = &error};
        Trial trial = {&context, target_find(&context, TARGETS[number % COUNT_OF(TARGETS)]), number,
                       number};
        for (int i = 0; i < BUFFERS; i++) trial.buffers[i] = memory[i];
        if (context_protect(&context, body, &trial) != MUNTIN_OK)
            fail_msg("trial %lu: %s", number, error.text);
        loader_release(trial.code);
        context_release(&context);
    }
}

/* MUNTIN_TRIALS sets how many, for a longer hunt. */
static void run_trials(void (*body)(Context *, void *), uint64_t count) {
    const char *wanted = getenv("MUNTIN_TRIALS");
    run_some_trials(body, 0, wanted ? strtoull(wanted, NULL, 10) : count);
}

/* ---- Integers ---- */

typedef struct Input {
    Range range;
    Wide values[MOST_LANES];
    Sym sym;
    Dtype dtype;
} Input;

static Wide input_value(void *inputs, Sym variable, uint32_t lane) {
    const Input *input = inputs;
    while (!sym_same(input->sym, variable)) input++;
    return input->values[sym_lanes(variable) > 1 ? lane : 0];
}

static void add_input(Trial *trial, int buffer, uint32_t lanes, Input *input) {
    static const Input KINDS[] = {
        {{0, 1}, .dtype = MUNTIN_BOOL},         {{-128, 127}, .dtype = MUNTIN_I8},
        {{0, 255}, .dtype = MUNTIN_U8},         {{-4, 70}, .dtype = MUNTIN_I16},
        {{1, UINT16_MAX}, .dtype = MUNTIN_U16}, {{INT32_MIN, INT32_MAX}, .dtype = MUNTIN_I32},
        {{0, INT32_MAX}, .dtype = MUNTIN_I32},  {{0, UINT32_MAX}, .dtype = MUNTIN_U32},
        {{-9, 9}, .dtype = MUNTIN_I64},         {{INT64_MIN, INT64_MAX}, .dtype = MUNTIN_I64},
        {{0, UINT64_MAX}, .dtype = MUNTIN_U64},
    };
    /* A kernel has longer pieces only when all of its vectors are narrow. */
    do *input = PICK(trial, KINDS);
    while (lanes > 32 && dtype_bytes(input->dtype) > 2);
    input->sym = load(trial, buffer, input->dtype, 0, below(trial, 3) ? lanes : 1, input->range);
}

static Sym random_constant(Trial *trial, uint32_t lanes) {
    if (!below(trial, 4)) return counting(trial, (int64_t)below(trial, 9) - 4, lanes);
    if (below(trial, 3)) return sym_small((int64_t)below(trial, 13) - 3);
    static const int EXPONENTS[] = {3, 7, 8, 16, 31, 32, 33, 63, 64};
    Wide power = ((Wide)1 << PICK(trial, EXPONENTS)) - below(trial, 2);
    return sym_constant(trial->context, below(trial, 4) ? power : -power);
}

static Sym random_operation(Trial *trial, Sym a, Sym b, Sym c) {
    static Sym (*const BINARY[])(Context *, Sym, Sym) = {
        sym_add,         sym_subtract, sym_multiply,   sym_floor_divide, sym_modulo,
        sym_minimum,     sym_maximum,  sym_and,        sym_or,           sym_xor,
        sym_shift_right, sym_less,     sym_less_equal, sym_equal};
    static const int WIDTHS[] = {1, 5, 8, 16, 32, 40, 64, 65};
    Context *context = trial->context;
    switch (below(trial, 18)) {
    case 0: return sym_wrap(context, a, PICK(trial, WIDTHS), below(trial, 2));
    case 1: return sym_multiply(context, a, sym_power_of_two(context, b));
    case 2: return sym_within(context, a, b, c);
    case 3: return sym_select(context, sym_less(context, a, c), b, c);
    default: return PICK(trial, BINARY)(context, a, b);
    }
}

/* Every part stays within the 127 bits that the stage promises. */
static Sym random_expression(Trial *trial, const Input *inputs, uint32_t lanes, int depth) {
    if (!depth)
        return below(trial, 3) ? inputs[below(trial, VARIABLES)].sym
                               : random_constant(trial, lanes);
    Sym parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] =
            random_expression(trial, inputs, lanes, i ? (int)below(trial, depth) : depth - 1);
    Sym made = random_operation(trial, parts[0], parts[1], parts[2]);
    return range_contains(range_of_bits(120, true), sym_range(trial->context, made)) ? made
                                                                                     : parts[0];
}

static void add_check(Trial *trial, Sym condition, Sym shown, uint32_t lanes) {
    Message *message = NEW(trial->context, Message);
    APPEND(trial->context, message->pieces, (MessagePiece){.kind = PIECE_INTEGER});
    IrValue *operands[] = {exact(trial, condition, lanes), exact(trial, shown, lanes)};
    add(trial, trial->body, IR_CHECK, operands, COUNT_OF(operands))->message = message;
}

static void fill_inputs(Trial *trial, Input *inputs, uint32_t lanes) {
    for (int i = 0; i < VARIABLES; i++)
        for (uint32_t lane = 0; lane < lanes; lane++) {
            inputs[i].values[lane] = reference_sample(&trial->seed, inputs[i].range);
            put(trial->buffers[i], inputs[i].dtype, lane, inputs[i].values[lane]);
        }
}

static void integer_trial(Context *context, void *data) {
    static const uint32_t LANES[] = {1, 1, 3, 4, 8, 19, 33};
    static const Dtype DTYPES_OUT[] = {MUNTIN_U8,  MUNTIN_I16, MUNTIN_I32,
                                       MUNTIN_U32, MUNTIN_I64, MUNTIN_U64};
    Trial *trial = data;
    uint32_t lanes = PICK(trial, LANES);
    Input inputs[VARIABLES];
    begin(trial);
    for (int i = 0; i < VARIABLES; i++) add_input(trial, i, lanes, &inputs[i]);
    Sym sym = random_expression(trial, inputs, lanes, 1 + (int)below(trial, 3));
    Sym holds = sym_less_equal(context, random_expression(trial, inputs, lanes, 0), sym);
    Dtype dtype = DTYPES_OUT[below(trial, lanes > 32 ? 2 : COUNT_OF(DTYPES_OUT))];
    store(trial, VARIABLES, dtype, lanes, sym);
    add_check(trial, holds, sym, lanes);
    if (!compile(trial)) return;
    for (int sample = 0; sample < SAMPLES; sample++) {
        fill_inputs(trial, inputs, lanes);
        run(trial);
        SymReference reference = {input_value, inputs};
        bool failed = false;
        for (uint32_t lane = 0; lane < lanes; lane++) {
            Wide value = reference_evaluate(&reference, sym, lane);
            expect(trial, trial->buffers[VARIABLES], dtype, lane, value, sym);
            if (failed || reference_evaluate(&reference, holds, lane)) continue;
            failed = true;
            if (!trial->faulted || trial->fault_value != value)
                fail_msg("trial %lu: lane %u of %s should fault", trial->number, lane,
                         sym_string(context, holds));
        }
        if (!failed && trial->faulted)
            fail_msg("trial %lu: %s holds", trial->number, sym_string(context, holds));
    }
}

static void integers_are_exact_and_checks_report_the_first_lane(void **state) {
    (void)state;
    run_trials(integer_trial, 300);
}

/* ---- Permutations ---- */

static void random_lanes(Trial *trial, uint32_t *picks, uint32_t count, uint32_t available) {
    uint32_t kind = below(trial, 4), columns = 1U << below(trial, 5),
             start = below(trial, available);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t transposed = (i % columns * (count / columns)) + (i / columns);
        uint32_t choices[] = {below(trial, available), transposed, start + (i / columns),
                              start + (i * columns)};
        picks[i] = choices[kind] % available;
    }
}

static void permutation_trial(Context *context, void *data) {
    static const uint32_t LANES[] = {1, 2, 3, 6, 16, 24, 32, 64, 70};
    static const Dtype KINDS[] = {MUNTIN_U8, MUNTIN_U16, MUNTIN_U32, MUNTIN_U32, MUNTIN_U64};
    Trial *trial = data;
    Dtype dtype = PICK(trial, KINDS);
    uint32_t first = PICK(trial, LANES), second = PICK(trial, LANES), count = PICK(trial, LANES);
    uint32_t *picks = NEW_ARRAY(context, uint32_t, count);
    random_lanes(trial, picks, count, first + second);
    begin(trial);
    IrValue *operands[] = {exact(trial, load(trial, 0, dtype, 0, first, dtype_range(dtype)), first),
                           NULL};
    operands[1] = exact(trial, load(trial, 0, dtype, first, second, dtype_range(dtype)), second);
    IrInstruction *permute = add(trial, trial->body, IR_PERMUTE, operands, COUNT_OF(operands));
    permute->lanes = picks;
    Sym result = exact_result(trial, permute, count, dtype_range(dtype));
    store(trial, 1, dtype, count, result);
    if (!compile(trial)) return;
    for (uint32_t i = 0; i < first + second; i++) put(trial->buffers[0], dtype, i, i + 100);
    run(trial);
    for (uint32_t i = 0; i < count; i++)
        expect(trial, trial->buffers[1], dtype, i, picks[i] + 100, result);
}

static void permutations_move_each_lane(void **state) {
    (void)state;
    run_trials(permutation_trial, 150);
}

/* ---- Accesses ---- */

enum { ROW_STRIDE, COLUMN_STRIDE, ROW_LIMIT, COLUMN_LIMIT };
enum { REGION_BYTES = 1 << 16, FILL = 77 };

/* A tile, whose strides and limits are each a constant or an input. */
typedef struct Tile {
    uint32_t lanes;
    Dtype dtype;
    Input inputs[VARIABLES];
    Sym offset, mask;
} Tile;

static Sym tile_parameter(Trial *trial, Tile *tile, int which, int64_t value) {
    Input *input = &tile->inputs[which];
    *input = (Input){{INT32_MIN, INT32_MAX}, {value}, .dtype = MUNTIN_I64};
    put(trial->buffers[which], MUNTIN_I64, 0, value);
    input->sym = load(trial, which, MUNTIN_I64, 0, 1, input->range);
    return below(trial, 2) ? input->sym : sym_small(value);
}

/* Lanes share an address only through a stride of 0. */
static void random_tile(Trial *trial, Tile *tile) {
    static const uint32_t ROWS[] = {1, 1, 2, 4, 6, 20}, COLUMNS[] = {1, 3, 8, 16, 24, 70};
    static const int64_t STEPS[] = {1, 1, 1, -1, 2, 3, 0};
    static const Dtype KINDS[] = {MUNTIN_U8, MUNTIN_I16, MUNTIN_I32, MUNTIN_U32, MUNTIN_I64};
    Context *context = trial->context;
    uint32_t rows = PICK(trial, ROWS), columns = PICK(trial, COLUMNS);
    if (rows * columns > MOST_LANES) rows = MOST_LANES / columns;
    *tile =
        (Tile){rows * columns, PICK(trial, KINDS), .offset = sym_small(0), .mask = sym_small(1)};
    uint32_t extents[] = {rows, columns}, inner = below(trial, 3) != 0;
    int64_t strides[2];
    strides[inner] = PICK(trial, STEPS);
    strides[!inner] =
        (llabs(strides[inner]) * extents[inner] + below(trial, 3)) * PICK(trial, STEPS);
    Sym all = counting(trial, 0, tile->lanes), width = sym_small(columns);
    Sym coordinates[] = {sym_floor_divide(context, all, width), sym_modulo(context, all, width)};
    for (int axis = 0; axis < 2; axis++) {
        Sym stride = tile_parameter(trial, tile, ROW_STRIDE + axis, strides[axis]);
        Sym last = tile_parameter(trial, tile, ROW_LIMIT + axis,
                                  (int64_t)below(trial, extents[axis] * 2UL) - 1);
        tile->offset =
            sym_add(context, tile->offset, sym_multiply(context, coordinates[axis], stride));
        if (below(trial, 2))
            tile->mask =
                sym_and(context, tile->mask,
                        sym_within(context, coordinates[axis], sym_small(!below(trial, 4)), last));
    }
}

/* Memory between two pages that cannot be touched. */
static char *guarded_region(void) {
    static char *region;
    if (region) return region;
    region = mmap(NULL, 3 * (size_t)REGION_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    region += REGION_BYTES;
    assert_int_equal(mprotect(region, REGION_BYTES, PROT_READ | PROT_WRITE), 0);
    return region;
}

/* Where element 0 lies when the first or last lane that is not masked off is next to a guard. */
static char *place_tile(Trial *trial, Tile *tile) {
    SymReference reference = {input_value, tile->inputs};
    Range used = {INT32_MAX, INT32_MIN};
    for (uint32_t lane = 0; lane < tile->lanes; lane++) {
        Wide offset = reference_evaluate(&reference, tile->offset, lane);
        if (reference_evaluate(&reference, tile->mask, lane))
            used = range_union(used, (Range){offset, offset});
    }
    if (used.low > used.high) return guarded_region() - (REGION_BYTES / 2);
    int64_t bytes = dtype_bytes(tile->dtype);
    return guarded_region() + (below(trial, 2) ? (int64_t)-used.low * bytes
                                               : REGION_BYTES - ((int64_t)used.high + 1) * bytes);
}

static void access_trial(Context *context, void *data) {
    enum { TILE = VARIABLES, PLAIN };
    Trial *trial = data;
    Tile tile;
    begin(trial);
    random_tile(trial, &tile);
    IrInstruction *read = add_access(trial, IR_LOAD, TILE, tile.dtype, tile.lanes, tile.offset,
                                     tile.mask, sym_small(FILL));
    store(trial, PLAIN, tile.dtype, tile.lanes,
          exact_result(trial, read, tile.lanes, dtype_range(tile.dtype)));
    add_access(trial, IR_STORE, TILE, tile.dtype, tile.lanes, tile.offset, tile.mask,
               counting(trial, 1, tile.lanes))
        ->streaming = !below(trial, 4);
    if (!compile(trial)) return;

    char *region = guarded_region(), *origin = trial->buffers[TILE] = place_tile(trial, &tile);
    for (size_t i = 0; i < REGION_BYTES; i++) region[i] = (char)(i * i >> 3);
    char *before = context_copy(context, region, REGION_BYTES, 1),
         *after = context_copy(context, region, REGION_BYTES, 1);
    run(trial);
    SymReference reference = {input_value, tile.inputs};
    for (uint32_t lane = 0; lane < tile.lanes; lane++) {
        Wide value = FILL;
        if (reference_evaluate(&reference, tile.mask, lane)) {
            int64_t byte = origin - region +
                           ((int64_t)reference_evaluate(&reference, tile.offset, lane) *
                            dtype_bytes(tile.dtype));
            memcpy(&value, before + byte, (size_t)dtype_bytes(tile.dtype));
            put(after + byte, tile.dtype, 0, lane + 1);
        }
        expect(trial, trial->buffers[PLAIN], tile.dtype, lane, value, tile.offset);
    }
    if (memcmp(region, after, REGION_BYTES) != 0)
        fail_msg("trial %lu: the store at %s is wrong", trial->number,
                 sym_string(context, tile.offset));
}

static void accesses_touch_just_their_lanes(void **state) {
    (void)state;
    run_trials(access_trial, 200);
}

/* ---- Threads and forks ---- */

enum { COMPILING_THREADS = 3, FORKS = 10 };

static void *compile_repeatedly(void *stop) {
    while (!atomic_load((atomic_bool *)stop)) run_some_trials(permutation_trial, 0, 5);
    return NULL;
}

static void a_child_compiles_though_other_threads_were_compiling(void **state) {
    (void)state;
    atomic_bool stop = false;
    pthread_t threads[COMPILING_THREADS];
    for (int i = 0; i < COMPILING_THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compile_repeatedly, &stop), 0);
    for (uint64_t i = 0; i < FORKS; i++) {
        pid_t child = fork();
        if (!child) {
            alarm(60);
            run_some_trials(permutation_trial, i, i + 1);
            _exit(0);
        }
        int status = -1;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    atomic_store(&stop, true);
    for (int i = 0; i < COMPILING_THREADS; i++) pthread_join(threads[i], NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_exact_and_checks_report_the_first_lane),
        cmocka_unit_test(permutations_move_each_lane),
        cmocka_unit_test(accesses_touch_just_their_lanes),
        cmocka_unit_test(a_child_compiles_though_other_threads_were_compiling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
