/* Layout expressions, memref types and tensor types. What is read must print, and read back. */
#include "fuzz.h"

#include <muntin/layout.h>
#include <stdlib.h>
#include <string.h>

static char *evaluated(const char *expression, muntin_term **term) {
    muntin_error error;
    char *text = NULL;
    if (succeeded(muntin_layout_evaluate(expression, NULL, 0, term, &error), &error))
        succeeded(muntin_layout_print(*term, &text, &error), &error);
    return text;
}

/* An answer, as a sentence or a truth is, prints but is no notation. */
static bool has_answer(const muntin_term *term) {
    for (int32_t i = 0; term->kind == MUNTIN_TERM_TUPLE && i < term->count; i++)
        if (has_answer(&term->items[i])) return true;
    return term->kind == MUNTIN_TERM_TEXT || term->kind == MUNTIN_TERM_BOOLEAN;
}

static void draw(const muntin_term *term, size_t choice) {
    muntin_picture picture = {choice % 3, .element_bytes = choice % 2 ? 4 : 0};
    muntin_error error;
    char *text;
    succeeded(muntin_layout_draw(term, &picture, &text, &error), &error);
    free(text);
}

static void read_layout(const char *expression) {
    muntin_error error;
    char *simplified;
    succeeded(muntin_layout_simplify(expression, &simplified, &error), &error);
    free(simplified);
    muntin_term *term, *reread = NULL;
    char *text = evaluated(expression, &term);
    if (text && !has_answer(term)) {
        char *again = evaluated(text, &reread);
        insist(again && !strcmp(text, again), "%s does not read back", text);
        free(again);
        draw(term, strlen(expression));
    }
    free(reread);
    free(term);
    free(text);
}

static char *normalised_memref(const char *text) {
    muntin_error error;
    muntin_memref type;
    char *printed = NULL;
    if (succeeded(muntin_memref_parse(text, &type, &error), &error))
        insist(succeeded(muntin_memref_print(&type, &printed, &error), &error), "%s", error.text);
    return printed;
}

static void read_type(const char *text) {
    muntin_error error;
    muntin_spec spec;
    succeeded(muntin_spec_parse(text, &spec, &error), &error);
    char *printed = normalised_memref(text);
    if (!printed) return;
    char *again = normalised_memref(printed);
    insist(again && !strcmp(printed, again), "%s does not read back", printed);
    free(again);
    free(printed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    char *text = strndup((const char *)bytes, count);
    read_layout(text);
    read_type(text);
    free(text);
    return 0;
}
