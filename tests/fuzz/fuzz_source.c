/* Source, from its bytes to assembly and an explanation. The first line names a target and gives
 * the arguments of the function `f`, as in # sm_90a f32[?,4096] 3 0.5 */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 12 };

typedef struct StandIn {
    muntin_spec spec;
    DLTensor view;
} StandIn;

static muntin_value argument_of(const char *word, StandIn *tensor) {
    muntin_spec *spec = &tensor->spec;
    if (muntin_spec_parse(word, spec, NULL) == MUNTIN_OK) {
        tensor->view = (DLTensor){.device = {kDLCPU, 0},
                                  .ndim = spec->rank,
                                  .dtype = muntin_dtype_to_dlpack(spec->dtype),
                                  .shape = spec->shape,
                                  .strides = spec->strides};
        return (muntin_value){MUNTIN_TENSOR, .tensor.view = &tensor->view};
    }
    if (strchr(word, '.')) return (muntin_value){MUNTIN_FLOAT, .real = strtod(word, NULL)};
    return (muntin_value){MUNTIN_INTEGER, .integer = strtoll(word, NULL, 10)};
}

static void compile(muntin_function *function, char *line) {
    static const char *const STAGES[] = {"plan", "asm"};
    muntin_options options = {.target = strtok(line, "# ")};
    StandIn tensors[MOST_ARGUMENTS];
    muntin_value arguments[MOST_ARGUMENTS];
    size_t count = 0;
    for (const char *word; count < MOST_ARGUMENTS && (word = strtok(NULL, " ")); count++)
        arguments[count] = argument_of(word, &tensors[count]);
    muntin_error error;
    for (size_t i = 0; i < sizeof STAGES / sizeof *STAGES; i++) {
        char *text;
        if (!succeeded(
                muntin_emit(function, arguments, count, &options, STAGES[i], &text, NULL, &error),
                &error))
            return;
        free(text);
    }
    char *explanation = NULL;
    succeeded(muntin_explain(function, arguments, count, &options, &explanation, &error), &error);
    free(explanation);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    const char *text = (const char *)bytes, *end = memchr(text, '\n', count);
    muntin_function *function;
    muntin_error error;
    /* Nothing can lie beside this file for the source to import. */
    if (!succeeded(muntin_function_parse("/dev/null/f.py", text, count, "f", &function, &error),
                   &error))
        return 0;
    char *line = strndup(text, end ? (size_t)(end - text) : 0);
    compile(function, line);
    free(line);
    muntin_function_release(function);
    return 0;
}
