/* Files as people save them, made into the one form that the tokenizer reads. */
#include "syntax/syntax.h"

#include "base/utf8.h"
#include <string.h>

static bool starts_with(const char *text, size_t length, const char *prefix) {
    return length >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether each of eight bytes is from 1 to 127. */
static bool is_plain_word(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return !((word | (word - UINT64_C(0x0101010101010101))) & UINT64_C(0x8080808080808080));
}

/* The source is cut at the bad byte first, so that the excerpt in the error is valid text. */
static noreturn void fail_at_byte(Context *context, Source *source, size_t offset) {
    unsigned char byte = (unsigned char)source->text[offset];
    Span span = {source, (uint32_t)offset, (uint32_t)offset};
    source->length = offset;
    if (!byte)
        fail_at(context, MUNTIN_COMPILE_ERROR, span,
                "check that this is a Python source file, saved as UTF-8 and not UTF-16",
                "the source holds a NUL byte");
    fail_at(context, MUNTIN_COMPILE_ERROR, span, "save the file as UTF-8",
            "the source is not UTF-8: byte 0x%02X does not start a character", byte);
}

static void check_encoding(Context *context, Source *source) {
    for (size_t offset = 0; offset < source->length;) {
        const char *next = source->text + offset;
        size_t step = source->length - offset >= 8 && is_plain_word(next) ? 8 : utf8_length(next);
        if (!step || !*next) fail_at_byte(context, source, offset);
        offset += step;
    }
}

/* In place. Gives the new length. */
static size_t unify_line_endings(char *text, size_t length) {
    char *to = memchr(text, '\r', length);
    if (!to) return length;
    for (const char *from = to; from < text + length; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
    return (size_t)(to - text);
}

/* So that a long source's many checks do not each count its lines from the top. */
static void count_newlines(Context *context, Source *source) {
    uint32_t *newlines = NEW_ARRAY(context, uint32_t, source->length / SOURCE_STRIDE + 1);
    source->newlines = newlines;
    for (uint32_t i = 1; i <= source->length / SOURCE_STRIDE; i++) {
        uint32_t last = i * SOURCE_STRIDE - 1;
        newlines[i] = span_line((Span){source, last}) - (source->text[last] != '\n');
    }
}

Source *source_from_text(Context *context, const char *file, const char *text, size_t length) {
    if (length > SOURCE_LENGTH_LIMIT)
        fail_at(context, MUNTIN_COMPILE_ERROR, (Span){0},
                "move the kernels to a file of their own, and pass data as tensors",
                "'%s' is longer than the limit of %d MB for a source file", file,
                SOURCE_LENGTH_LIMIT >> 20);
    if (starts_with(text, length, "\xFF\xFE") || starts_with(text, length, "\xFE\xFF"))
        fail_at(context, MUNTIN_COMPILE_ERROR, (Span){0}, "save the file as UTF-8",
                "'%s' is UTF-16, but source must be UTF-8", file);
    if (starts_with(text, length, "\xEF\xBB\xBF")) {
        text += 3;
        length -= 3;
    }
    char *copy = NEW_ARRAY(context, char, length + 1);
    if (length) memcpy(copy, text, length);
    Source *source = NEW(context, Source);
    source->file = string_copy(context, file, strlen(file));
    source->text = copy;
    source->length = unify_line_endings(copy, length);
    check_encoding(context, source);
    count_newlines(context, source);
    return source;
}
