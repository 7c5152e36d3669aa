/* The methods of strings. Strings are UTF-8, and positions count characters, as Python's do.
 * Methods that would need Unicode's tables refuse other characters than ASCII's. */
#include "base/utf8.h"
#include "stage/python/internal.h"

#include <string.h>

typedef enum Side { LEFT = 1, RIGHT = 2, BOTH = LEFT | RIGHT } Side;

static const Value *substring(Stage *stage, const Value *string, size_t start, size_t end) {
    spend_cheaply(stage, end - start);
    return value_string(stage, string->string.bytes + start, end - start);
}

static const Value *string_argument(Stage *stage, const Value *value) {
    expect_string(stage, value, "the argument");
    return value;
}

static const Value *separator_argument(Stage *stage, const Value *value) {
    if (!string_argument(stage, value)->string.length)
        stage_fail(stage, "list(string) gives a string's characters",
                   "the separator cannot be empty");
    return value;
}

/* The offset of the character after the one at `offset`. At the end, it is past the end. */
static size_t after(const Value *string, size_t offset) {
    const char *next = string->string.bytes + offset;
    string_next_character(&next);
    return (size_t)(next - string->string.bytes);
}

static size_t before(const Value *string, size_t offset) {
    do offset--;
    while (continues_character(string->string.bytes[offset]));
    return offset;
}

size_t string_length(Stage *stage, const Value *string) {
    Items *characters = (Items *)&string->string.characters;
    if (!characters->count) {
        spend_cheaply(stage, string->string.length);
        characters->count = string_characters(string->string.bytes, string->string.length);
    }
    return characters->count;
}

Items string_items(Stage *stage, const Value *string) {
    expect_string(stage, string, "what is taken apart");
    if (string->string.characters.at) return string->string.characters;
    Values items = {0};
    for (size_t offset = 0; offset < string->string.length; offset = after(string, offset))
        APPEND(stage->context, items, substring(stage, string, offset, after(string, offset)));
    return ((Value *)string)->string.characters = (Items){items.items, items.count};
}

/* ---- Searching ---- */

ptrdiff_t string_search(Stage *stage, const Value *string, const Value *part, size_t from) {
    const char *bytes = string->string.bytes;
    size_t length = string->string.length;
    if (from > length) return -1;
    const char *found =
        memmem(bytes + from, length - from, part->string.bytes, part->string.length);
    spend_cheaply(stage, (found ? (size_t)(found - bytes) : length) - from);
    return found ? found - bytes : -1;
}

static bool occurs_at(Stage *stage, const Value *string, const Value *part, size_t offset) {
    spend_cheaply(stage, part->string.length);
    return memcmp(string->string.bytes + offset, part->string.bytes, part->string.length) == 0;
}

/* The offset of the last occurrence that ends by `end`, or -1. */
static ptrdiff_t search_back(Stage *stage, const Value *string, const Value *part, size_t end) {
    ptrdiff_t offset = (ptrdiff_t)end - (ptrdiff_t)part->string.length;
    while (offset >= 0 && !occurs_at(stage, string, part, (size_t)offset)) offset--;
    return offset < 0 ? -1 : offset;
}

static ptrdiff_t search_from(Stage *stage, const Value *string, const Value *part, Side side) {
    return side == LEFT ? string_search(stage, string, part, 0)
                        : search_back(stage, string, part, string->string.length);
}

static const Value *run_find(Stage *stage, Arguments arguments) {
    const Value *string = arguments.at[0];
    ptrdiff_t offset =
        search_from(stage, string, string_argument(stage, arguments.at[1]), arguments.variant);
    return value_integer(
        stage, offset < 0 ? -1 : (Wide)string_characters(string->string.bytes, (size_t)offset));
}

static const Value *run_index(Stage *stage, Arguments arguments) {
    const Value *position = run_find(stage, arguments);
    if (sym_is(position->number.sym, -1))
        stage_fail(stage, "test for it first, with 'in'", "%s is not in %s",
                   quote_value(stage, arguments.at[1]), quote_value(stage, arguments.at[0]));
    return position;
}

static bool has_affix(Stage *stage, const Value *string, const Value *affix, Side side) {
    size_t length = string_argument(stage, affix)->string.length;
    return length <= string->string.length &&
           occurs_at(stage, string, affix, side == LEFT ? 0 : string->string.length - length);
}

static const Value *run_has_affix(Stage *stage, Arguments arguments) {
    Items affixes = arguments.at[1]->kind == VALUE_TUPLE ? arguments.at[1]->items
                                                         : (Items){arguments.at + 1, 1};
    for (size_t i = 0; i < affixes.count; i++)
        if (has_affix(stage, arguments.at[0], affixes.at[i], arguments.variant))
            return value_bool(stage, true);
    return value_bool(stage, false);
}

static const Value *run_remove_affix(Stage *stage, Arguments arguments) {
    const Value *string = arguments.at[0];
    if (!has_affix(stage, string, arguments.at[1], arguments.variant)) return string;
    size_t length = arguments.at[1]->string.length, start = arguments.variant == LEFT ? length : 0;
    return substring(stage, string, start, start + string->string.length - length);
}

/* ---- Stripping ---- */

/* Whether the character at `offset` is among `characters`, or with none, is a space. */
static bool is_among(Stage *stage, const Value *string, size_t offset, const Value *characters) {
    const char *start = string->string.bytes + offset, *end = start;
    uint32_t code = string_next_character(&end);
    if (!value_is_absent(characters)) {
        spend_cheaply(stage, string_argument(stage, characters)->string.length);
        return memmem(characters->string.bytes, characters->string.length, start,
                      (size_t)(end - start));
    }
    return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ') || code == 0x85 ||
           code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 ||
           code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

static const Value *strip(Stage *stage, const Value *string, const Value *characters, Side side) {
    size_t start = 0, end = string->string.length;
    spend_cheaply(stage, end);
    while (side & LEFT && start < end && is_among(stage, string, start, characters))
        start = after(string, start);
    while (side & RIGHT && start < end && is_among(stage, string, before(string, end), characters))
        end = before(string, end);
    return substring(stage, string, start, end);
}

const Value *string_stripped(Stage *stage, const Value *string) {
    return strip(stage, string, NULL, BOTH);
}

static const Value *run_strip(Stage *stage, Arguments arguments) {
    return strip(stage, arguments.at[0], arguments.at[1], arguments.variant);
}

/* ---- Splitting and joining ---- */

static Wide limit_argument(Stage *stage, const Value *limit) {
    return limit ? expect_constant_integer(stage, limit, "the greatest count") : -1;
}

/* The pieces around up to `limit` occurrences; all of them if it is negative. An empty separator
 * occurs before each character, and at the end. */
static Values split_at(Stage *stage, const Value *string, const Value *separator, Wide limit) {
    Values pieces = {0};
    size_t start = 0, from = 0, length = separator->string.length;
    for (ptrdiff_t found; limit != (Wide)pieces.count &&
                          (found = string_search(stage, string, separator, from)) >= 0;) {
        APPEND(stage->context, pieces, substring(stage, string, start, (size_t)found));
        start = (size_t)found + length;
        from = length ? start : after(string, start);
    }
    APPEND(stage->context, pieces, substring(stage, string, start, string->string.length));
    return pieces;
}

static Values split_at_spaces(Stage *stage, const Value *string, Wide limit) {
    Values pieces = {0};
    size_t length = string->string.length;
    spend_cheaply(stage, length);
    for (size_t start = 0, end = 0;; start = end) {
        while (start < length && is_among(stage, string, start, NULL)) start = after(string, start);
        if (start == length) return pieces;
        end = limit == (Wide)pieces.count ? length : start;
        while (end < length && !is_among(stage, string, end, NULL)) end = after(string, end);
        APPEND(stage->context, pieces, substring(stage, string, start, end));
    }
}

static const Value *backwards(Stage *stage, const Value *string) {
    Items characters = reversed_items(stage, string_items(stage, string))->items;
    return python_concatenate(stage, characters.at, characters.count);
}

/* Splitting from the right is splitting the mirror image. */
static const Value *run_split(Stage *stage, Arguments arguments) {
    bool is_mirrored = arguments.variant == RIGHT;
    const Value *string = is_mirrored ? backwards(stage, arguments.at[0]) : arguments.at[0];
    const Value *separator =
        value_is_absent(arguments.at[1]) ? NULL : separator_argument(stage, arguments.at[1]);
    if (separator && is_mirrored) separator = backwards(stage, separator);
    Wide limit = limit_argument(stage, arguments.at[2]);
    Values pieces = separator ? split_at(stage, string, separator, limit)
                              : split_at_spaces(stage, string, limit);
    if (!is_mirrored) return value_list(stage, pieces.items, pieces.count);
    for (size_t i = 0; i < pieces.count; i++) pieces.items[i] = backwards(stage, pieces.items[i]);
    return value_container(stage, VALUE_LIST,
                           reversed_items(stage, (Items){pieces.items, pieces.count}));
}

static const Value *run_partition(Stage *stage, Arguments arguments) {
    const Value *string = arguments.at[0], *separator = separator_argument(stage, arguments.at[1]);
    ptrdiff_t found = search_from(stage, string, separator, arguments.variant);
    size_t start = arguments.variant == LEFT ? string->string.length : 0;
    if (found >= 0) start = (size_t)found;
    size_t rest = start + (found >= 0 ? separator->string.length : 0);
    const Value *parts[] = {substring(stage, string, 0, start),
                            substring(stage, string, start, rest),
                            substring(stage, string, rest, string->string.length)};
    return value_tuple(stage, parts, COUNT_OF(parts));
}

static const Value *join(Stage *stage, const Value *separator, Items items) {
    Output output = output_start(stage);
    for (size_t i = 0; i < items.count; i++) {
        if (!is_text(items.at[i]))
            fail_expected(stage, items.at[i], "each item that is joined", "a string");
        if (i) output_value(&output, separator);
        output_value(&output, items.at[i]);
    }
    return output_finish(&output);
}

static const Value *run_join(Stage *stage, Arguments arguments) {
    return join(stage, arguments.at[0], stage_iterate(stage, arguments.at[1]));
}

static const Value *run_replace(Stage *stage, Arguments arguments) {
    const Value *old = string_argument(stage, arguments.at[1]);
    Values pieces = split_at(stage, arguments.at[0], old, limit_argument(stage, arguments.at[3]));
    return join(stage, string_argument(stage, arguments.at[2]),
                (Items){pieces.items, pieces.count});
}

static const Value *run_count(Stage *stage, Arguments arguments) {
    Values pieces = split_at(stage, arguments.at[0], string_argument(stage, arguments.at[1]), -1);
    return value_integer(stage, (Wide)pieces.count - 1);
}

/* ---- Padding ---- */

static size_t room_in(Stage *stage, const Value *string, const Value *width) {
    Wide wanted = expect_constant_integer(stage, width, "the width");
    Wide length = (Wide)string_length(stage, string);
    return wanted > length ? repeated_size(stage, 1, wanted - length) : 0;
}

static const Value *copies(Stage *stage, const Value *string, size_t count) {
    return python_binary(stage, OPERATOR_MULTIPLY, string, value_integer(stage, (Wide)count));
}

/* The variant is the side that gets the padding. */
static const Value *run_pad(Stage *stage, Arguments arguments) {
    const Value *string = arguments.at[0],
                *fill = arguments.at[2] ? arguments.at[2] : value_text(stage, " ");
    if (string_items(stage, fill).count != 1)
        fail_expected(stage, fill, "the fill", "one character");
    size_t room = room_in(stage, string, arguments.at[1]),
           left = arguments.variant == LEFT ? room : 0;
    if (arguments.variant == BOTH)
        left = room / 2 + (room & (size_t)sym_value(arguments.at[1]->number.sym) & 1);
    const Value *parts[] = {copies(stage, fill, left), string, copies(stage, fill, room - left)};
    return python_concatenate(stage, parts, COUNT_OF(parts));
}

static const Value *run_zero_fill(Stage *stage, Arguments arguments) {
    const Value *string = arguments.at[0];
    size_t sign = *string->string.bytes == '-' || *string->string.bytes == '+';
    const Value *parts[] = {
        substring(stage, string, 0, sign),
        copies(stage, value_text(stage, "0"), room_in(stage, string, arguments.at[1])),
        substring(stage, string, sign, string->string.length)};
    return python_concatenate(stage, parts, COUNT_OF(parts));
}

/* ---- Letters ---- */

enum { DIGIT = 1, UPPER = 2, LOWER = 4, OTHER = 8 };

static int class_of(Stage *stage, const Value *string, size_t offset) {
    char byte = string->string.bytes[offset];
    if (byte & 0x80)
        stage_fail(stage, "do this in Python, outside the function, and use the result",
                   "this method takes only ASCII at compile time, but is given %s",
                   quote_value(stage, string));
    if (byte >= '0' && byte <= '9') return DIGIT;
    if (byte >= 'A' && byte <= 'Z') return UPPER;
    return byte >= 'a' && byte <= 'z' ? LOWER : OTHER;
}

/* The variant is the case that is changed. */
static const Value *run_change_case(Stage *stage, Arguments arguments) {
    const Value *string = arguments.at[0];
    Output output = output_start(stage);
    output_value(&output, string);
    for (size_t i = 0; i < string->string.length; i++)
        if (class_of(stage, string, i) == arguments.variant) output.text.bytes[i] ^= 'a' ^ 'A';
    return output_finish(&output);
}

/* The variant has the classes that are allowed. */
static const Value *run_is_made_of(Stage *stage, Arguments arguments) {
    const Value *string = arguments.at[0];
    int classes = 0;
    spend_cheaply(stage, string->string.length);
    for (size_t i = 0; i < string->string.length; i++) classes |= class_of(stage, string, i);
    return value_bool(stage, classes && !(classes & ~arguments.variant));
}

const Builtin STRING_METHODS[] = {
    {"format", "self, *values, **named", run_string_format},
    {"join", "self, iterable", run_join},
    {"startswith", "self, prefix", run_has_affix, LEFT},
    {"endswith", "self, suffix", run_has_affix, RIGHT},
    {"removeprefix", "self, prefix", run_remove_affix, LEFT},
    {"removesuffix", "self, suffix", run_remove_affix, RIGHT},
    {"find", "self, part", run_find, LEFT},
    {"rfind", "self, part", run_find, RIGHT},
    {"index", "self, part", run_index, LEFT},
    {"rindex", "self, part", run_index, RIGHT},
    {"count", "self, part", run_count},
    {"replace", "self, old, new, count?", run_replace},
    {"split", "self, sep?, maxsplit?", run_split, LEFT},
    {"rsplit", "self, sep?, maxsplit?", run_split, RIGHT},
    {"partition", "self, sep", run_partition, LEFT},
    {"rpartition", "self, sep", run_partition, RIGHT},
    {"strip", "self, characters?", run_strip, BOTH},
    {"lstrip", "self, characters?", run_strip, LEFT},
    {"rstrip", "self, characters?", run_strip, RIGHT},
    {"ljust", "self, width, fill?", run_pad, RIGHT},
    {"rjust", "self, width, fill?", run_pad, LEFT},
    {"center", "self, width, fill?", run_pad, BOTH},
    {"zfill", "self, width", run_zero_fill},
    {"upper", "self", run_change_case, LOWER},
    {"lower", "self", run_change_case, UPPER},
    {"isdigit", "self", run_is_made_of, DIGIT},
    {"isalpha", "self", run_is_made_of, UPPER | LOWER},
    {"isalnum", "self", run_is_made_of, DIGIT | UPPER | LOWER},
    {0},
};
