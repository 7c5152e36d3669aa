#include "layout/memref.h"

#include "base/dtype.h"
#include "layout/modes.h"
#include <string.h>

/* ---- Reading ---- */

/* number = integer | "?" */
static int64_t read_number(Scanner *scanner) {
    if (scanner_accept(scanner, "?")) return MUNTIN_UNKNOWN;
    uint32_t start = scanner->position;
    int64_t number = scanner_integer(scanner);
    if (number != MUNTIN_UNKNOWN) return number;
    scanner_blame(scanner, start);
    LAYOUT_FAIL(scanner->algebra, "write ? for a run-time value",
                "MLIR keeps -2^63 to mean a run-time value");
}

/* shape = { number "x" } */
static void read_shape(Scanner *scanner, muntin_memref *type) {
    while (scanner_at_integer(scanner) || scanner_peek(scanner) == '?') {
        uint32_t start = scanner->position;
        int64_t extent = read_number(scanner);
        scanner_blame(scanner, start);
        if (extent != MUNTIN_UNKNOWN)
            tree_require_shape(scanner->algebra, tree_leaf(integer(scanner->algebra, extent)));
        if (type->rank == MUNTIN_MAX_RANK)
            LAYOUT_FAIL(scanner->algebra, "merge some dimensions",
                        "a memref has at most %d dimensions here", MUNTIN_MAX_RANK);
        type->shape[type->rank++] = extent;
        scanner_expect(scanner, "x");
    }
    scanner_blame(scanner, scanner->position);
    if (scanner_peek(scanner) == '*')
        LAYOUT_FAIL(scanner->algebra, "write one ?x for each dimension",
                    "an unranked memref has no strides");
}

/* Copies the text up to the comma or bracket that ends it, over any that it nests or quotes. */
static void read_verbatim(Scanner *scanner, char *field, size_t size, const char *wanted) {
    scanner_peek(scanner);
    const char *text = scanner->source->text;
    uint32_t start = scanner->position, nesting = 0;
    bool quoted = false;
    for (;; scanner->position++) {
        char next = text[scanner->position];
        if (next < ' ' || next > '~' || (!quoted && !nesting && (next == ',' || next == '>')))
            break;
        quoted ^= next == '"';
        if (!quoted && next == '<') nesting++;
        if (!quoted && next == '>') nesting--;
    }
    if (quoted || nesting)
        scanner_fail_expected(scanner, quoted ? "a closing quote on the same line"
                                              : "a closing '>' on the same line");
    if (start == scanner->position) scanner_fail_expected(scanner, wanted);
    scanner_blame(scanner, start);
    size_t length = scanner->algebra->span.end - start;
    if (length >= size)
        LAYOUT_FAIL(scanner->algebra, "give it a shorter name", "%s is limited to %zu bytes",
                    wanted, size - 1);
    memcpy(field, text + start, length);
}

static bool is_numbered(const char *name, const char *prefix) {
    size_t length = strlen(prefix);
    return !strncmp(name, prefix, length) && name[length] &&
           !name[length + strspn(name + length, "0123456789")];
}

static bool is_element_type(const char *name) {
    static const char *const whole[] = {"f16", "bf16", "tf32", "f32",
                                        "f64", "f80",  "f128", "index"};
    static const char *const families[] = {"f8E",      "f6E",     "f4E", "vector<",
                                           "complex<", "memref<", "!"};
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        if (string_equal(name, whole[i])) return true;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (!strncmp(name, families[i], strlen(families[i]))) return true;
    return is_numbered(name, "i") || is_numbered(name, "si") || is_numbered(name, "ui");
}

/* MLIR's signless integers are taken as signed, and its index as 64 bits. */
static Dtype dtype_of_element(const char *element) {
    if (string_equal(element, "i1")) return MUNTIN_BOOL;
    if (string_equal(element, "index")) return MUNTIN_I64;
    if (string_equal(element, "f8E4M3FN")) return MUNTIN_F8E4M3;
    if (string_equal(element, "f8E5M2")) return MUNTIN_F8E5M2;
    bool is_unsigned = is_numbered(element, "ui");
    if (is_unsigned || is_numbered(element, "si")) element++;
    Dtype dtype = 0;
    for (; dtype < MUNTIN_DTYPE_COUNT; dtype++) {
        const char *name = DTYPES[dtype].name;
        if (!dtype_is_nibble(dtype) && name[0] == (is_unsigned ? 'u' : element[0]) &&
            string_equal(name + 1, element + 1))
            break;
    }
    return dtype;
}

static void read_element(Scanner *scanner, muntin_memref *type) {
    read_verbatim(scanner, type->element, sizeof type->element, "an element type");
    if (!is_element_type(type->element))
        LAYOUT_FAIL(scanner->algebra, "use one of MLIR's, such as f32, bf16, i8 or ui8",
                    "'%s' is not an element type", type->element);
    type->dtype = dtype_of_element(type->element);
}

/* strided = "<[" [ number { "," number } ] "]" [ ", offset:" number ] ">" */
static void read_strided(Scanner *scanner, muntin_memref *type) {
    uint32_t start = scanner->position;
    scanner_expect(scanner, "<");
    scanner_expect(scanner, "[");
    int32_t count = 0;
    for (; !scanner_accept(scanner, "]"); count++) {
        if (count) scanner_expect(scanner, ",");
        int64_t stride = read_number(scanner);
        if (count < type->rank) type->strides[count] = stride;
    }
    scanner_blame(scanner, start);
    if (count != type->rank)
        LAYOUT_FAIL(scanner->algebra, "give one stride for each dimension",
                    "the memref has rank %d, but its strides number %d", type->rank, count);
    if (scanner_accept(scanner, ",")) {
        scanner_expect(scanner, "offset");
        scanner_expect(scanner, ":");
        type->offset = read_number(scanner);
    }
    scanner_expect(scanner, ">");
}

static void read_space(Scanner *scanner, muntin_memref *type) {
    read_verbatim(scanner, type->space, sizeof type->space, "a memory space");
    if (!strchr("0123456789\"#{", type->space[0]))
        LAYOUT_FAIL(scanner->algebra,
                    "write strided<...>, affine_map<...>, or a number or attribute for a space",
                    "'%s' is neither a layout nor a memory space", type->space);
    if (!strncmp(type->space, "#map", 4))
        LAYOUT_FAIL(scanner->algebra, "write out the affine_map<...> that it stands for",
                    "the alias '%s' is not defined here", type->space);
    if (string_equal(type->space, "0")) type->space[0] = '\0';
}

/* As in MLIR, a stride is unknown above an extent that is unknown or 0. */
void memref_make_row_major(Algebra *algebra, muntin_memref *type) {
    type->is_row_major = true;
    Sym size = ONE;
    bool is_known = true;
    for (int32_t i = type->rank; i--;) {
        type->strides[i] = is_known ? (int64_t)sym_value(size) : MUNTIN_UNKNOWN;
        is_known &= type->shape[i] > 0;
        if (!is_known || !i) continue;
        Sym extent = integer(algebra, type->shape[i]), stride = times(algebra, size, extent);
        LAYOUT_REQUIRE_FIT(algebra, stride,
                           "the stride of dimension {} would be {} * {} = {}, which does not fit a "
                           "signed 64-bit integer",
                           sym_small(i - 1), extent, size, stride);
        size = stride;
    }
}

/* memref = "memref<" shape element [ "," ("strided" | "affine_map") ... ] [ "," space ] ">" */
const muntin_memref *memref_read(Scanner *scanner) {
    muntin_memref *type = NEW(scanner->algebra->context, muntin_memref);
    uint32_t start = scanner->position;
    scanner_expect(scanner, "memref");
    scanner_expect(scanner, "<");
    read_shape(scanner, type);
    read_element(scanner, type);
    bool goes_on = scanner_accept(scanner, ","), has_layout = goes_on;
    if (goes_on && scanner_accept_word(scanner, "strided"))
        read_strided(scanner, type);
    else if (goes_on && scanner_accept_word(scanner, "affine_map"))
        memref_read_affine_map(scanner, type);
    else
        has_layout = false;
    if (has_layout ? scanner_accept(scanner, ",") : goes_on) read_space(scanner, type);
    scanner_expect(scanner, ">");
    scanner_blame(scanner, start);
    if (!has_layout) memref_make_row_major(scanner->algebra, type);
    return type;
}

const muntin_memref *memref_parse(Algebra *algebra, const char *text) {
    Span outer = algebra->span;
    Scanner scanner = scanner_open(algebra, text);
    const muntin_memref *type = memref_read(&scanner);
    scanner_expect_end(&scanner);
    algebra->span = outer;
    return type;
}

/* ---- Printing ---- */

static void print_number(Text *text, int64_t number) {
    text_append(text, number == MUNTIN_UNKNOWN ? "?" : wide_text(number).text);
}

static void print_stride_list(Text *text, const muntin_memref *type) {
    text_append(text, "[");
    for (int32_t i = 0; i < type->rank; i++) {
        if (i) text_append(text, ", ");
        print_number(text, type->strides[i]);
    }
    text_append(text, "]");
}

void memref_print(Text *text, const muntin_memref *type) {
    text_append(text, "memref<");
    for (int32_t i = 0; i < type->rank; i++) {
        print_number(text, type->shape[i]);
        text_append(text, "x");
    }
    text_format(text, "%.*s", (int)sizeof type->element, type->element);
    if (!type->is_row_major) {
        text_append(text, ", strided<");
        print_stride_list(text, type);
        if (type->offset) {
            text_append(text, ", offset: ");
            print_number(text, type->offset);
        }
        text_append(text, ">");
    }
    if (type->space[0]) text_format(text, ", %.*s", (int)sizeof type->space, type->space);
    text_append(text, ">");
}

void memref_print_strides(Text *text, const muntin_memref *type) {
    text_append(text, "strides ");
    print_stride_list(text, type);
    text_append(text, " offset ");
    print_number(text, type->offset);
}

/* ---- As a layout ---- */

Layout memref_layout(Algebra *algebra, const muntin_memref *type) {
    Builder modes = builder_reserve(algebra->context, type->rank);
    for (int32_t i = 0; i < type->rank; i++) {
        if (type->shape[i] == MUNTIN_UNKNOWN || type->strides[i] == MUNTIN_UNKNOWN)
            LAYOUT_FAIL(algebra, "give an integer for each ?",
                        "the type has no one layout: dimension %d is known only at run time", i);
        builder_append(&modes, layout_leaf(integer(algebra, type->shape[i]),
                                           integer(algebra, type->strides[i])));
    }
    return layout_fitted(algebra, builder_layout(modes));
}
