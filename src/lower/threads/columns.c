/* Threads that read shared memory down its columns would gather, at several cycles an element. If
 * a loop reads most of some rectangle that way and writes none of it, the rectangle is transposed
 * through registers before the loop, which then reads rows of the copy. */
#include "lower/threads/widening.h"
#include "sym/interval.h"

enum { LEAST_SIDE = 4, MOST_SIDE = 16 };

/* A load whose offset is row * stride + column. */
typedef struct Read {
    IrInstruction *load;
    Sym row, column;
} Read;

/* What the reads of one scratch, with one dtype and stride, span. */
typedef struct Rectangle {
    IrValue *scratch;
    Dtype dtype;
    int64_t stride;
    Range rows, columns;
    Wide elements_read;
    LIST(Read) reads;
} Rectangle;

typedef struct Survey {
    Context *context;
    LIST(Rectangle) rectangles;
    Map written;
    bool writes_anywhere;
} Survey;

static int64_t length_of(Range range) {
    return (int64_t)(range.high - range.low + 1);
}

/* ---- Finding the reads ---- */

static Sym row_of(Context *context, Sym scalar, int64_t *constants, uint32_t lanes,
                  int64_t stride) {
    for (uint32_t i = 0; i < lanes; i++) constants[i] /= stride;
    Sym row = sym_table(context, constants, lanes);
    SymSum sum = sym_sum(scalar);
    for (const SymTerm *term = sum.terms; term < sum.terms + sum.term_count; term++) {
        if (term->coefficient % stride) continue;
        SymTerm rows = {term->coefficient / stride, term->factor_count, term->factors};
        row = sym_add(context, row, sym_of_term(context, &rows));
    }
    return row;
}

static Rectangle *rectangle_for(Survey *survey, Rectangle wanted) {
    for (size_t i = 0; i < survey->rectangles.count; i++) {
        Rectangle *known = &survey->rectangles.items[i];
        if (known->scratch == wanted.scratch && known->dtype == wanted.dtype &&
            known->stride == wanted.stride)
            return known;
    }
    APPEND(survey->context, survey->rectangles, wanted);
    return &survey->rectangles.items[survey->rectangles.count - 1];
}

static void note_read(Survey *survey, IrInstruction *load, Wide turns) {
    Context *context = survey->context;
    IrValue *pointer = load->operands.items[0];
    Sym offset = load->operands.items[1]->sym, scalar;
    uint32_t lanes = sym_lanes(offset);
    if (!is_made_by(pointer, IR_SCRATCH) || lanes < LEAST_SIDE || !is_modest(context, offset, 32))
        return;
    int64_t *constants = lane_constants(context, offset, lanes, &scalar);
    int64_t stride = constants ? constants[1] - constants[0] : 0;
    if (stride < LEAST_SIDE) return;
    Sym row = row_of(context, scalar, constants, lanes, stride);
    Sym column = sym_subtract(context, offset, sym_multiply(context, row, sym_small(stride)));
    Range rows = sym_range(context, row), columns = sym_range(context, column);
    Rectangle *rectangle =
        rectangle_for(survey, (Rectangle){pointer, load->dtype, stride, rows, columns});
    rectangle->rows = range_union(rectangle->rows, rows);
    rectangle->columns = range_union(rectangle->columns, columns);
    rectangle->elements_read += turns * lanes;
    APPEND(context, rectangle->reads, (Read){load, row, column});
}

static void note_write(Survey *survey, IrValue *pointer) {
    map_set(survey->context, &survey->written, (uintptr_t)pointer, pointer);
    survey->writes_anywhere |= pointer->instruction && !is_made_by(pointer, IR_SCRATCH) &&
                               !is_made_by(pointer, IR_ALLOCATE);
}

/* `turns` is how often the instruction is sure to run, if its branches are taken. */
static void survey_instruction(Survey *survey, IrInstruction *instruction, Wide turns) {
    IrOperation operation = instruction->operation;
    if (operation == IR_LOAD) note_read(survey, instruction, turns);
    if (operation == IR_STORE || operation == IR_ATOMIC)
        note_write(survey, instruction->operands.items[0]);
    const IrValue *count = operation == IR_LOOP ? instruction->operands.items[0] : NULL;
    if (count && sym_is_constant(count->sym))
        turns = wide_minimum(turns * sym_value(count->sym), INT32_MAX);
    for (size_t arm = 0; arm < COUNT_OF(instruction->blocks) && instruction->blocks[arm]; arm++)
        for (size_t i = 0; i < instruction->blocks[arm]->instructions.count; i++)
            survey_instruction(survey, instruction->blocks[arm]->instructions.items[i], turns);
}

/* ---- Transposing ---- */

/* Of the pieces that it is moved in, which are squares as far as a register allows. */
static int64_t side_for(Range range, const Target *target, Dtype dtype) {
    int64_t side = target->vector_bits / DTYPES[dtype].bits, length = length_of(range);
    while (side > MOST_SIDE || length % side) side /= 2;
    return side;
}

static bool is_worth_transposing(const Survey *survey, const Rectangle *rectangle,
                                 const Target *target) {
    Range rows = rectangle->rows, columns = rectangle->columns;
    Wide size = rectangle->scratch->instruction->bytes / (uint64_t)dtype_bytes(rectangle->dtype);
    return !survey->writes_anywhere && !map_get(&survey->written, (uintptr_t)rectangle->scratch) &&
           rows.low * rectangle->stride + columns.low >= 0 &&
           rows.high * rectangle->stride + columns.high < size &&
           length_of(columns) <= rectangle->stride &&
           side_for(rows, target, rectangle->dtype) >= LEAST_SIDE &&
           side_for(columns, target, rectangle->dtype) >= LEAST_SIDE &&
           2 * rectangle->elements_read >= (Wide)length_of(rows) * length_of(columns);
}

static Sym place_in_copy(Context *context, const Rectangle *rectangle, Sym row, Sym column) {
    row = sym_subtract(context, row, sym_constant(context, rectangle->rows.low));
    column = sym_subtract(context, column, sym_constant(context, rectangle->columns.low));
    return sym_add(context, row,
                   sym_multiply(context, column, sym_small(length_of(rectangle->rows))));
}

/* The coordinates along one axis of the piece that is `number`th along it. */
static Sym in_piece(Context *context, Range range, int64_t side, Sym number, Sym within) {
    Sym first = sym_multiply(context, number, sym_small(side));
    return sym_add(context, sym_add(context, first, sym_constant(context, range.low)), within);
}

static void move_piece(Writer *writer, const Rectangle *rectangle, IrValue *copy, Sym row,
                       Sym column) {
    Context *context = writer->context;
    Dtype dtype = rectangle->dtype;
    Form form = {{ir_scalar_of(dtype), sym_lanes(row)}};
    if (form.type.scalar == IR_EXACT) form.range = dtype_range(dtype);
    Sym source = sym_add(context, sym_multiply(context, row, sym_small(rectangle->stride)), column);
    IrInstruction *load =
        write_access(writer, IR_LOAD, rectangle->scratch, dtype, source, placeholder(writer, form));
    write_access(writer, IR_STORE, copy, dtype, place_in_copy(context, rectangle, row, column),
                 write_result(writer, load, form));
}

static void write_transposition(Writer *writer, const Rectangle *rectangle, const Target *target,
                                IrValue *copy) {
    Context *context = writer->context;
    int64_t height = side_for(rectangle->rows, target, rectangle->dtype);
    int64_t width = side_for(rectangle->columns, target, rectangle->dtype);
    Sym across = sym_small(length_of(rectangle->columns) / width);
    int64_t count = length_of(rectangle->rows) / height * sym_small_value(across);
    Loop loop = loop_open(writer, sym_small(count));
    Sym piece = loop.index, lane = counting_table(context, (uint32_t)(height * width));
    move_piece(writer, rectangle, copy,
               in_piece(context, rectangle->rows, height, sym_floor_divide(context, piece, across),
                        sym_floor_divide(context, lane, sym_small(width))),
               in_piece(context, rectangle->columns, width, sym_modulo(context, piece, across),
                        sym_modulo(context, lane, sym_small(width))));
    loop_close(writer, loop);
}

static void read_from_copy(Writer *writer, const Rectangle *rectangle, const Target *target) {
    int64_t elements = length_of(rectangle->rows) * length_of(rectangle->columns);
    IrValue *copy = write_scratch(writer, (uint64_t)(elements * dtype_bytes(rectangle->dtype)));
    write_transposition(writer, rectangle, target, copy);
    for (size_t i = 0; i < rectangle->reads.count; i++) {
        const Read *read = &rectangle->reads.items[i];
        IrValue **operands = read->load->operands.items;
        Sym offset = place_in_copy(writer->context, rectangle, read->row, read->column);
        operands[0] = copy;
        operands[1] = ir_expression(writer->program, offset, operands[1]->type.lanes);
    }
}

void transpose_columns(Writer *writer, IrBlock *block, const Target *target) {
    IrBlock rewritten = {0};
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        IrInstruction *instruction = block->instructions.items[i];
        Survey survey = {writer->context};
        if (instruction->operation == IR_LOOP) survey_instruction(&survey, instruction, 1);
        writer->block = &rewritten;
        writer->span = instruction->span;
        for (size_t j = 0; j < survey.rectangles.count; j++)
            if (is_worth_transposing(&survey, &survey.rectangles.items[j], target))
                read_from_copy(writer, &survey.rectangles.items[j], target);
        write_append(writer, instruction);
        transpose_columns(writer, instruction->blocks[0], target);
        transpose_columns(writer, instruction->blocks[1], target);
    }
    if (block) block->instructions = rewritten.instructions;
}
