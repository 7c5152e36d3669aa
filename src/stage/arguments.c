/* The entry's arguments: each becomes a pattern, parameters of the program, and a value. */
#include "stage/contract.h"
#include "stage/obligation.h"
#include "stage/tensor.h"
#include <string.h>

/* A parameter whose value the program may yet be specialised on. */
typedef struct Pinnable {
    Pattern *pattern;
    int32_t dimension; /* of a tensor */
    muntin_value value;
} Pinnable;

static const char *copy_name(Stage *stage, const char *name) {
    return name ? string_copy(stage->context, name, strlen(name)) : NULL;
}

static IrValue *add_parameter(Stage *stage, IrScalar scalar, const char *name, Range range) {
    IrProgram *program = stage->program;
    return ir_add_parameter(program, NULL, &program->body, (IrType){scalar, 1},
                            (SymVariable){.name = name, .range = range});
}

static void make_pinnable(Stage *stage, const IrValue *parameter, Pinnable pinnable) {
    map_set(stage->context, &stage->pinnable, parameter->id,
            context_copy(stage->context, &pinnable, 1, sizeof pinnable));
}

static const Pinnable *find_pinnable(const Stage *stage, Number number) {
    bool is_float = number_is_float(number);
    if (!is_float && sym_kind(number.sym) != SYM_VARIABLE) return NULL;
    uint32_t id = is_float ? number.ir->id : sym_variable_of(number.sym)->id;
    return id ? map_get(&stage->pinnable, id) : NULL;
}

void argument_note_float(Stage *stage, Number number) {
    const Pinnable *pinnable = find_pinnable(stage, number);
    if (pinnable && pinnable->pattern->kind == MUNTIN_INTEGER)
        pinnable->pattern->becomes_float = true;
}

const Value *argument_pin(Stage *stage, Number number) {
    const Pinnable *pinnable = find_pinnable(stage, number);
    if (!pinnable) return NULL;
    Pattern *pattern = pinnable->pattern;
    if (pattern->kind == MUNTIN_TENSOR)
        pattern->extents[pinnable->dimension] = pinnable->value.integer;
    else
        pattern->pinned = true;
    return import_constant(stage, &pinnable->value);
}

static Range signed_range(const Stage *stage) {
    int bits = stage->program->signature.magnitude;
    return bits > 63 ? dtype_range(MUNTIN_I64)
                     : (Range){-range_of_bits(bits, false).high, range_of_bits(bits, false).high};
}

static bool pins_narrow_fields(Stage *stage, const Definition *entry) {
    Wide bits = stage->entry->index_bits;
    if (!bits && value_is_absent(entry->index_bits)) return false;
    if (!bits) bits = expect_constant_integer(stage, entry->index_bits, "index_bits");
    if (bits != 32 && bits != 64)
        stage_fail(stage, "use 32 to refuse larger extents and strides, or leave it out",
                   "index_bits is %s, which is neither 32 nor 64", wide_text(bits).text);
    return bits == 32;
}

static void require_narrow_fields(Stage *stage, const Pattern *pattern, const char *name,
                                  const Tree *fields) {
    static const char FORMAT[] =
        "argument '%s': %s[%d] = %v does not fit the signed 32-bit field (%s)"
        "\tremove index_bits=32, and Muntin picks 64-bit indexing for this call";
    for (int32_t i = 0; i < pattern->rank && stage->pins_narrow_fields; i++) {
        Sym field = fields[i].leaf;
        require(stage, sym_less_equal(stage->context, field, sym_small(INT32_MAX)), FORMAT,
                pattern->path, name, i, field, "max 2147483647");
        require(stage, sym_less_equal(stage->context, sym_small(INT32_MIN), field), FORMAT,
                pattern->path, name, i, field, "min -2147483648");
    }
}

static void note_given(Stage *stage, const IrValue *parameter, Wide value) {
    if (stage->entry->breadth >= BREADTH_ANY_SHAPE) return;
    Sym sym = sym_constant(stage->context, value);
    map_set(stage->context, &stage->given, parameter->id,
            context_copy(stage->context, &sym, 1, sizeof sym));
}

static int64_t usual_extent(const Stage *stage, int32_t mode, int32_t rank) {
    enum { DEFAULT_EXTENT = 1024 };
    UsualExtents usual = stage->entry->usual;
    int64_t extent = rank == 1 ? usual.only : mode == rank - 1 ? usual.last : usual.outer;
    return extent ? extent : DEFAULT_EXTENT;
}

/* What a stand-in leaves open is taken to be of a usual size, and row-major. */
static void note_tensor(Stage *stage, const DLTensor *view) {
    const IrValues *parameters = &stage->program->body.parameters;
    IrValue *const *extents = parameters->items + parameters->count - 2 * (size_t)view->ndim;
    Wide compact = 1;
    for (int32_t i = view->ndim; i-- > 0;) {
        Wide extent =
            view->shape[i] == MUNTIN_UNKNOWN ? usual_extent(stage, i, view->ndim) : view->shape[i];
        Wide stride =
            !view->strides || view->strides[i] == MUNTIN_UNKNOWN ? compact : view->strides[i];
        note_given(stage, extents[i], extent);
        if (view->shape[i] == MUNTIN_UNKNOWN)
            map_set(stage->context, &stage->invented, extents[i]->id, stage);
        note_given(stage, extents[view->ndim + i], stride);
        if (compact <= INT64_MAX) compact *= extent;
    }
}

static const Value *import_tensor(Stage *stage, const DLTensor *view, Pattern *pattern) {
    Context *context = stage->context;
    size_t rank = (size_t)view->ndim;
    muntin_dtype_from_dlpack(view->dtype, &pattern->dtype);
    pattern->rank = view->ndim;
    pattern->unit_mode =
        stage->entry->breadth == BREADTH_ANY_STRIDES ? NO_UNIT_MODE : tensor_unit_mode(view);
    pattern->extents = NEW_ARRAY(context, int64_t, rank);
    IrValue *pointer = add_parameter(stage, IR_POINTER, NULL, (Range){0});
    Tree *extents = NEW_ARRAY(context, Tree, rank), *strides = NEW_ARRAY(context, Tree, rank);
    for (int32_t i = 0; i < view->ndim; i++) {
        IrValue *extent =
            add_parameter(stage, IR_EXACT, string_format(context, "%s.shape[%d]", pattern->path, i),
                          (Range){0, signed_range(stage).high});
        extents[i] = tree_leaf(extent->sym);
        pattern->extents[i] = MUNTIN_UNKNOWN;
        if (view->shape[i] == MUNTIN_UNKNOWN) continue;
        make_pinnable(stage, extent,
                      (Pinnable){pattern, i, {.kind = MUNTIN_INTEGER, .integer = view->shape[i]}});
    }
    for (int32_t i = 0; i < view->ndim; i++) {
        IrValue *stride = add_parameter(stage, IR_EXACT,
                                        string_format(context, "%s.stride[%d]", pattern->path, i),
                                        signed_range(stage));
        strides[i] = tree_leaf(i == pattern->unit_mode ? sym_small(1) : stride->sym);
    }
    note_tensor(stage, view);
    require_narrow_fields(stage, pattern, "shape", extents);
    require_narrow_fields(stage, pattern, "stride", strides);
    Layout layout = {tree_tuple(extents, view->ndim), tree_tuple(strides, view->ndim)};
    Tensor tensor = tensor_new(stage, pointer, pattern->dtype, layout, pattern->path, pattern);
    return value_tensor(stage, &tensor);
}

static const Value *import_number(Stage *stage, Pattern *pattern, bool is_constant) {
    if (pattern->kind == MUNTIN_UNSIGNED && pattern->value.unsigned_integer <= INT64_MAX)
        pattern->kind = pattern->value.kind = MUNTIN_INTEGER;
    Wide least_unsigned = stage->entry->breadth ? 0 : (Wide)INT64_MAX + 1;
    Range range = pattern->kind == MUNTIN_BOOLEAN    ? dtype_range(MUNTIN_BOOL)
                  : pattern->kind == MUNTIN_UNSIGNED ? (Range){least_unsigned, UINT64_MAX}
                                                     : signed_range(stage);
    bool is_float = pattern->kind == MUNTIN_FLOAT;
    IrValue *parameter = add_parameter(stage, is_float ? IR_F64 : IR_EXACT, pattern->path, range);
    make_pinnable(stage, parameter, (Pinnable){pattern, 0, pattern->value});
    Number number = is_float ? number_of_real(stage, 0) : number_of_sym(parameter->sym);
    if (pattern->kind == MUNTIN_BOOLEAN) number = number_of_condition(parameter->sym, (Shape){0});
    number.ir = parameter;
    if (!is_float)
        note_given(stage, parameter,
                   sym_value(import_constant(stage, &pattern->value)->number.sym));
    return is_constant ? argument_pin(stage, number) : value_number(stage, number);
}

static const Value *import_argument(Stage *stage, const muntin_value *argument, Pattern *pattern,
                                    bool is_constant);

static const char *item_path(Stage *stage, const Pattern *group, const muntin_value *argument,
                             size_t i) {
    const muntin_value *items = argument->group.items;
    if (items[i].name) return string_format(stage->context, "%s.%s", group->path, items[i].name);
    if (argument->kind == MUNTIN_DICT && i % 2 && items[i - 1].kind == MUNTIN_STRING)
        return string_format(stage->context, "%s[\"%s\"]", group->path, items[i - 1].string);
    return string_format(stage->context, "%s[%zu]", group->path, i);
}

static const Value *import_items(Stage *stage, const muntin_value *argument, Pattern *pattern,
                                 bool is_constant) {
    pattern->count = argument->group.count;
    pattern->items = NEW_ARRAY(stage->context, Pattern, pattern->count);
    const Value **items = NEW_ARRAY(stage->context, const Value *, pattern->count);
    stage_spend(stage, pattern->count);
    for (size_t i = 0; i < pattern->count; i++) {
        bool is_key = argument->kind == MUNTIN_DICT && i % 2 == 0;
        pattern->items[i] =
            (Pattern){.path = item_path(stage, pattern, argument, i), .span = pattern->span};
        items[i] = import_argument(stage, &argument->group.items[i], &pattern->items[i],
                                   is_constant || is_key || argument->kind == MUNTIN_EXPRESSION);
    }
    return import_group(stage, argument, items);
}

static const Value *import_argument(Stage *stage, const muntin_value *argument, Pattern *pattern,
                                    bool is_constant) {
    pattern->kind = argument->kind;
    pattern->name = copy_name(stage, argument->name);
    pattern->value = *argument;
    switch (argument->kind) {
    case MUNTIN_TENSOR: return import_tensor(stage, argument->tensor.view, pattern);
    case MUNTIN_INTEGER:
    case MUNTIN_UNSIGNED:
    case MUNTIN_FLOAT:
    case MUNTIN_BOOLEAN: return import_number(stage, pattern, is_constant);
    case MUNTIN_TUPLE:
    case MUNTIN_LIST:
    case MUNTIN_DICT:
    case MUNTIN_RECORD:
    case MUNTIN_EXPRESSION: return import_items(stage, argument, pattern, is_constant);
    default: return import_constant(stage, argument);
    }
}

/* Where an argument will be bound; one that will be refused points at the function's name. */
static Pattern place_argument(Stage *stage, const Definition *entry, const char *name,
                              size_t position) {
    const Node *parameters = definition_parameters(entry);
    for (size_t i = 0; i < parameters->count; i++) {
        const Node *parameter = parameters->children[i];
        if (name ? string_equal(name, parameter->text)
                 : i == position && parameter->parameter <= PARAMETER_ORDINARY)
            return (Pattern){.path = parameter->text, .span = parameter->span};
        if (name && parameter->parameter == PARAMETER_DOUBLE_STARRED)
            return (Pattern){.path = copy_name(stage, name), .span = parameter->span};
        if (!name && parameter->parameter == PARAMETER_STARRED)
            return (Pattern){
                .path = string_format(stage->context, "%s[%zu]", parameter->text, position - i),
                .span = parameter->span};
    }
    return (Pattern){.path = name ? copy_name(stage, name) : "?", .span = stage->state.span};
}

Call arguments_import(Stage *stage, const Definition *entry, const muntin_value *arguments,
                      size_t count) {
    Signature *signature = &stage->program->signature;
    Pattern *patterns = NEW_ARRAY(stage->context, Pattern, count);
    signature->magnitude = stage->entry->breadth ? 64 : arguments_magnitude(arguments, count);
    stage->pins_narrow_fields = pins_narrow_fields(stage, entry);
    signature->arguments =
        (Pattern){.kind = MUNTIN_TUPLE, .path = "", .items = patterns, .count = count};
    Values positional = {0};
    LIST(Keyword) keywords = {0};
    Span span = stage->state.span;
    for (size_t i = 0; i < count; i++) {
        patterns[i] = place_argument(stage, entry, arguments[i].name, positional.count);
        stage->state.span = patterns[i].span;
        const Value *value = import_argument(stage, &arguments[i], &patterns[i], false);
        stage->state.span = span;
        if (arguments[i].name)
            APPEND(stage->context, keywords, (Keyword){patterns[i].name, value});
        else
            APPEND(stage->context, positional, value);
    }
    return (Call){positional.items, positional.count, keywords.items, keywords.count};
}

static Pattern *find_pattern(Pattern *pattern, const char *path) {
    if (pattern->kind == MUNTIN_TENSOR && string_equal(pattern->path, path)) return pattern;
    for (size_t i = 0; i < pattern->count; i++) {
        Pattern *found = find_pattern(&pattern->items[i], path);
        if (found) return found;
    }
    return NULL;
}

/* NULL if this call gives the parameter no tensor. */
static Pattern *in_place_pattern(Stage *stage, const Definition *entry, const Value *name) {
    const char *path = expect_string(stage, name, "a name in in_place");
    const Node *parameters = definition_parameters(entry);
    for (size_t i = 0; i < parameters->count; i++) {
        const Node *parameter = parameters->children[i];
        if (parameter->length == strcspn(path, ".[") &&
            !strncmp(parameter->text, path, parameter->length))
            return find_pattern(&stage->program->signature.arguments, path);
    }
    stage_fail(stage, "name two of its parameters, as in in_place={\"out\": \"x\"}",
               "in_place names '%s', which is not a parameter of '%s'", path, entry->name);
}

void arguments_allow_in_place(Stage *stage, const Definition *entry) {
    if (value_is_absent(entry->in_place)) return;
    if (entry->in_place->kind != VALUE_DICT)
        fail_expected(stage, entry->in_place, "in_place", "a dict");
    Items names = value_items(stage, entry->in_place);
    for (size_t i = 0; i < names.count; i += 2) {
        Pattern *a = in_place_pattern(stage, entry, names.at[i]);
        Pattern *b = in_place_pattern(stage, entry, names.at[i + 1]);
        if (!a || !b) continue;
        a->in_place = b;
        b->in_place = a;
    }
}
