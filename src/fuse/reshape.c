/* Where an element of a reshaped array is in its source. */
#include "fuse/array.h"
#include "stage/contract.h"

/* An element's number, as digits that each count up to an extent. */
typedef struct Digits {
    int32_t count;
    Sym at[MUNTIN_MAX_RANK];
    const Sym *extents;
} Digits;

/* Leaves one digit, whose extent is then of no use. */
static void merge_digits(Context *context, Digits *digits) {
    for (int32_t i = 1; i < digits->count; i++)
        digits->at[0] = sym_add(context, sym_multiply(context, digits->at[0], digits->extents[i]),
                                digits->at[i]);
    digits->count = 1;
}

/* Takes away the coordinate along an axis of this extent. The last digits need no division if they
 * fit it a whole number of times, and it is those that lanes lie along. */
static Sym take_coordinate(Stage *stage, Digits *digits, Sym extent) {
    Context *context = stage->context;
    Sym coordinate = sym_small(0), step = sym_small(1);
    while (digits->count > 1) {
        Sym last = sym_maximum(context, digits->extents[digits->count - 1], sym_small(1));
        Sym fits = sym_not(context, sym_modulo(context, extent, last));
        if (!sym_is(arguments_decide(stage, fits), 1)) break;
        coordinate =
            sym_add(context, coordinate, sym_multiply(context, digits->at[--digits->count], step));
        step = sym_multiply(context, step, digits->extents[digits->count]);
        extent = sym_floor_divide(context, extent, last);
    }
    if (sym_is(extent, 1)) return coordinate;
    merge_digits(context, digits);
    Sym rest = sym_wrap(context, digits->at[0], 64, true);
    digits->at[0] = sym_floor_divide(context, rest, extent);
    return sym_add(context, coordinate,
                   sym_multiply(context, sym_modulo(context, rest, extent), step));
}

void reshape_point(Stage *stage, const Array *reshaped, const Sym *point, Sym *inner) {
    Extents own = extents_of(stage, reshaped), source = extents_of(stage, reshaped->source);
    Regrouping group = regrouping_of(&source, &own);
    for (int32_t i = 0; i < group.first; i++) inner[i] = point[i];
    for (int32_t i = group.end; i < own.rank; i++)
        inner[i - group.end + group.source_end] = point[i];
    Digits digits = {group.end - group.first, {sym_small(0)}, own.at + group.first};
    for (int32_t i = 0; i < digits.count; i++) digits.at[i] = point[group.first + i];
    int32_t outermost = group.first;
    while (outermost < group.source_end - 1 && sym_is(source.at[outermost], 1))
        inner[outermost++] = sym_small(0);
    for (int32_t i = group.source_end - 1; i > outermost; i--)
        inner[i] =
            sym_is(source.at[i], 1) ? sym_small(0) : take_coordinate(stage, &digits, source.at[i]);
    merge_digits(stage->context, &digits);
    if (outermost < group.source_end) inner[outermost] = digits.at[0];
}
