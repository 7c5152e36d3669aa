#include "base/diagnostic.h"

#include "base/utf8.h"
#include <stdio.h>
#include <string.h>

enum { EXCERPT_MARGIN = 120, QUOTE_LENGTH = 60 }; /* bytes */

uint32_t span_line(Span span) {
    if (!span.source) return 0;
    const uint32_t *newlines = span.source->newlines;
    size_t stride = newlines ? span.start / SOURCE_STRIDE : 0;
    const char *text = span.source->text + stride * SOURCE_STRIDE;
    const char *end = span.source->text + span.start;
    uint32_t line = newlines ? 1 + newlines[stride] : 1;
    for (; (text = memchr(text, '\n', (size_t)(end - text))); text++) line++;
    return line;
}

const char *span_quote(Context *context, Span span) {
    if (!span.source) return "";
    const char *text = span.source->text + span.start;
    size_t whole = span.end - span.start, length = 0;
    while (length < whole && text[length] != '\n' &&
           (length < QUOTE_LENGTH || continues_character(text[length])))
        length++;
    return string_format(context, "%.*s%s", (int)length, text, length < whole ? "..." : "");
}

/* Tabs are repeated, so that the carets line up however wide a terminal draws them. */
static void underline(Text *excerpt, const char *text, size_t first, size_t last, Span span) {
    for (size_t i = first; i < span.start; i++)
        if (!continues_character(text[i])) text_append(excerpt, text[i] == '\t' ? "\t" : " ");
    text_append(excerpt, "^");
    for (size_t i = span.start + 1; i < span.end && i < last; i++)
        if (!continues_character(text[i])) text_append(excerpt, "^");
}

Location span_locate(Context *context, Span span) {
    if (!span.source) return (Location){0};
    const char *text = span.source->text;
    Location location = {.line = span_line(span), .column = 1};
    location.file = string_format(context, "%s", span.source->file);
    size_t first = span.start, last = span.start;
    for (; first > 0 && text[first - 1] != '\n'; first--)
        location.column += !continues_character(text[first - 1]);
    if (span.start - first > EXCERPT_MARGIN) first = span.start - EXCERPT_MARGIN;
    while (first < span.start && continues_character(text[first])) first++;
    while (last < span.source->length && text[last] != '\n' &&
           (last - span.start < EXCERPT_MARGIN || continues_character(text[last])))
        last++;

    int gutter = snprintf(NULL, 0, "%u", location.line);
    Text excerpt = {.context = context};
    text_format(&excerpt, "%*s--> %s:%u:%u\n%*s |\n%u | %.*s\n%*s | ", gutter, "", location.file,
                location.line, location.column, gutter, "", location.line, (int)(last - first),
                text + first, gutter, "");
    underline(&excerpt, text, first, last, span);
    location.excerpt = text_string(&excerpt);
    return location;
}

/* Appends as much as fits, in whole characters. A message may quote bytes that are not UTF-8, and
 * each of those becomes a question mark. */
static void append(char *field, size_t size, const char *string) {
    size_t used = strlen(field);
    for (size_t length; *string; string += length, used += length) {
        size_t valid = utf8_length(string);
        length = valid ? valid : 1;
        if (length >= size - used) break;
        memcpy(field + used, valid ? string : "?", length);
    }
    field[used] = '\0';
}

static void set_field(char *field, size_t size, const char *string) {
    field[0] = '\0';
    if (string) append(field, size, string);
}

static void add_line(muntin_error *error, const char *label, const char *string) {
    if (!string || !*string) return;
    append(error->text, sizeof error->text, label);
    append(error->text, sizeof error->text, string);
}

static muntin_status error_set(muntin_error *error, const Diagnostic *diagnostic) {
    error->status = diagnostic->status;
    error->line = diagnostic->location.line;
    error->column = diagnostic->location.column;
    const char *file = diagnostic->location.file;
    snprintf(error->file, sizeof error->file, "%s", file ? file : ""); /* a path is any bytes */
    set_field(error->cause, sizeof error->cause, diagnostic->cause);
    set_field(error->note, sizeof error->note, diagnostic->note);
    set_field(error->help, sizeof error->help, diagnostic->help);
    error->text[0] = '\0';
    add_line(error, "error: ", error->cause);
    add_line(error, "\n", diagnostic->location.excerpt);
    add_line(error, "\n  = note: ", error->note);
    for (size_t i = 0; i < COUNT_OF(diagnostic->note_excerpts); i++)
        add_line(error, "\n", diagnostic->note_excerpts[i]);
    add_line(error, "\n  = help: ", error->help);
    return error->status;
}

muntin_status error_format(muntin_error *error, muntin_status status, const char *help,
                           const char *format, ...) {
    char cause[sizeof error->cause + 3]; /* so that error_set sees the last character whole */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return error_set(error, &(Diagnostic){.status = status, .cause = cause, .help = help});
}

muntin_status error_out_of_memory(muntin_error *error) {
    return error_format(error, MUNTIN_OUT_OF_MEMORY, "free some memory and try again",
                        "out of memory");
}

void fail_with(Context *context, const Diagnostic *diagnostic) {
    error_set(context->error, diagnostic);
    context_throw(context);
}

void fail_at(Context *context, muntin_status status, Span span, const char *help,
             const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *cause = string_format_list(context, format, arguments);
    va_end(arguments);
    fail_with(context, &(Diagnostic){.status = status,
                                     .cause = cause,
                                     .location = span_locate(context, span),
                                     .help = help});
}

void fail_internal(Context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *cause = string_format_list(context, format, arguments);
    va_end(arguments);
    error_format(context->error, MUNTIN_INTERNAL_ERROR,
                 "this is a bug in Muntin; please report it, with the source that caused it",
                 "internal error: %s", cause);
    context_throw(context);
}
