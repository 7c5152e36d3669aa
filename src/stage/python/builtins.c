/* Python's built-in names: where each is found, and those about types, attributes and text. */
#include "stage/python/internal.h"

#include "stage/scope.h"

/* ---- Types ---- */

/* The built-in that stands for the type of each kind of value, but for numbers and records. */
static const char *const TYPE_NAMES[] = {
    [VALUE_STRING] = "str",   [VALUE_TEMPLATE] = "str",    [VALUE_TUPLE] = "tuple",
    [VALUE_LIST] = "list",    [VALUE_DICT] = "dict",       [VALUE_RANGE] = "range",
    [VALUE_SLICE] = "slice",  [VALUE_LAYOUT] = "Layout",   [VALUE_TENSOR] = "Tensor",
    [VALUE_ARRAY] = "Tensor", [VALUE_SWIZZLE] = "Swizzle", [VALUE_COMPOSED] = "ComposedLayout",
};

/* NULL if no built-in stands for it. */
static const char *type_name(const Value *value) {
    if (value_is_vector(value)) return "Vector";
    if (value_is_integer(value)) return value->number.dtype == MUNTIN_BOOL ? "bool" : "int";
    if (value_is_scalar(value)) return "float";
    return value->kind < COUNT_OF(TYPE_NAMES) ? TYPE_NAMES[value->kind] : NULL;
}

static bool is_type(const Value *value) {
    static const char *const NUMBER_TYPES[] = {"int", "float", "bool", "Vector"};
    for (size_t i = 0; i < COUNT_OF(NUMBER_TYPES); i++)
        if (is_builtin_named(value, NUMBER_TYPES[i])) return true;
    for (size_t i = 0; i < COUNT_OF(TYPE_NAMES); i++)
        if (TYPE_NAMES[i] && is_builtin_named(value, TYPE_NAMES[i])) return true;
    return false;
}

static bool is_instance(Stage *stage, const Value *value, const Value *type);

static bool is_instance_of_any(Stage *stage, const Value *value, Items types) {
    bool found = false;
    stage_spend(stage, types.count);
    stage_descend(stage);
    for (size_t i = 0; i < types.count && !found; i++)
        found = is_instance(stage, value, types.at[i]);
    stage_ascend(stage);
    return found;
}

static bool is_instance(Stage *stage, const Value *value, const Value *type) {
    switch (type->kind) {
    case VALUE_NONE: return value->kind == VALUE_NONE; /* from `int | None` */
    case VALUE_TUPLE: return is_instance_of_any(stage, value, type->items);
    case VALUE_DTYPE:
        return value_is_scalar(value) && !value->number.weak && value->number.dtype == type->dtype;
    case VALUE_CLASS: return value->kind == VALUE_RECORD && same_class(value->type, type);
    default:
        if (!is_type(type))
            fail_expected(stage, type, "the second argument of isinstance()",
                          "a type, a dtype, a struct class or a tuple of those");
        if (is_builtin_named(type, "int")) return value_is_integer(value);
        return type_name(value) && is_builtin_named(type, type_name(value));
    }
}

static const Value *run_isinstance(Stage *stage, Arguments arguments) {
    return value_bool(stage, is_instance(stage, arguments.at[0], arguments.at[1]));
}

static const Value *run_type(Stage *stage, Arguments arguments) {
    const Value *value = arguments.at[0];
    if (value->kind == VALUE_RECORD && value->type) return value->type;
    const Value *type = type_name(value) ? python_builtin(stage, type_name(value)) : NULL;
    if (!type)
        stage_fail(stage, "use isinstance(), 'is None' or .dtype", "type() has no answer for %s",
                   value_describe(stage, value));
    return type;
}

static const Value *run_callable(Stage *stage, Arguments arguments) {
    const Value *value = arguments.at[0];
    if (value->kind == VALUE_RECORD)
        return value_bool(stage, stage_find_attribute(stage, value, "__call__"));
    return value_bool(stage, value->kind == VALUE_FUNCTION || value->kind == VALUE_CLASS ||
                                 value->kind == VALUE_BUILTIN || value->kind == VALUE_PARTIAL ||
                                 value->kind == VALUE_DTYPE);
}

/* ---- Sizes and attributes ---- */

static const Value *run_len(Stage *stage, Arguments arguments) {
    const Value *value = arguments.at[0];
    const Value *method = value->kind == VALUE_RECORD || value_is_layout(value)
                              ? stage_find_attribute(stage, value, "__len__")
                              : NULL;
    if (method) return stage_call(stage, method, (Call){0});
    if (value->kind == VALUE_TENSOR || value->kind == VALUE_ARRAY || value_is_vector(value))
        return stage_subscript(stage, stage_attribute(stage, value, "shape"),
                               value_integer(stage, 0));
    switch (value->kind) {
    case VALUE_RANGE: return range_length(stage, value);
    case VALUE_TUPLE:
    case VALUE_LIST: return value_integer(stage, (Wide)contents_count(stage, value));
    case VALUE_NAMESPACE: return value_integer(stage, (Wide)stage_iterate(stage, value).count);
    case VALUE_DICT: return value_integer(stage, (Wide)contents_count(stage, value) / 2);
    case VALUE_STRING: return value_integer(stage, (Wide)string_length(stage, value));
    default:
        fail_expected(stage, value, "the argument of len()", "a container, a Vector or a tensor");
    }
}

static const Value *run_getattr(Stage *stage, Arguments arguments) {
    const char *name = expect_string(stage, arguments.at[1], "the attribute's name");
    if (!arguments.at[2]) return stage_attribute(stage, arguments.at[0], name);
    const Value *found = stage_find_attribute(stage, arguments.at[0], name);
    return found ? found : arguments.at[2];
}

static const Value *run_hasattr(Stage *stage, Arguments arguments) {
    const char *name = expect_string(stage, arguments.at[1], "the attribute's name");
    return value_bool(stage, stage_find_attribute(stage, arguments.at[0], name));
}

/* ---- Text ---- */

static const Value *run_convert(Stage *stage, Arguments arguments) {
    return arguments.at[0] ? convert_to_text(stage, arguments.at[0], (char)arguments.variant)
                           : value_text(stage, "");
}

static const Value *run_format(Stage *stage, Arguments arguments) {
    return python_format(stage, arguments.at[0], 0,
                         arguments.at[1] ? expect_string(stage, arguments.at[1], "the format")
                                         : "");
}

static const Value *run_digits(Stage *stage, Arguments arguments) {
    return python_format(stage, arguments.at[0], 0,
                         (const char[]){'#', (char)arguments.variant, '\0'});
}

static const Value *run_chr(Stage *stage, Arguments arguments) {
    Wide code = expect_constant_integer(stage, arguments.at[0], "the argument of chr()");
    if (code < 0 || code > 0x10FFFF)
        stage_fail(stage, "give a number from 0 to 0x10FFFF", "no character has the number %s",
                   wide_text(code).text);
    Output output = output_start(stage);
    text_append_character(&output.text, (uint32_t)code);
    return output_finish(&output);
}

static const Value *run_ord(Stage *stage, Arguments arguments) {
    const char *next = expect_string(stage, arguments.at[0], "the argument of ord()");
    if (string_items(stage, arguments.at[0]).count != 1)
        fail_expected(stage, arguments.at[0], "the argument of ord()", "one character");
    return value_integer(stage, string_next_character(&next));
}

/* Every print is flushed. */
static const Value *run_print(Stage *stage, Arguments arguments) {
    Items values = arguments.at[0]->items;
    const char *separator =
        value_is_absent(arguments.at[1]) ? " " : expect_string(stage, arguments.at[1], "'sep'");
    const char *end =
        value_is_absent(arguments.at[2]) ? "\n" : expect_string(stage, arguments.at[2], "'end'");
    Report report = {.stage = stage};
    for (size_t i = 0; i < values.count; i++) {
        if (i) report_text(&report, separator);
        python_report(&report, values.at[i]);
    }
    report_text(&report, end);
    report_print(&report);
    return value_none();
}

/* ---- What Python has and compiled code does not ---- */

#define IN_PYTHON "do this in Python, outside the function, and pass the result in"
#define REFUSED(ROW)                                                                               \
    ROW(set, "use a tuple; dict.fromkeys(items) drops repeats")                                    \
    ROW(frozenset, "use a tuple; dict.fromkeys(items) drops repeats")                              \
    ROW(iter, "make a list, and index it or use .pop(0)")                                          \
    ROW(complex, "keep the two parts in two floats")                                               \
    ROW(bytes, "use a tuple of integers, or a tensor of mt.u8")                                    \
    ROW(bytearray, "use a list of integers, or a tensor of mt.u8")                                 \
    ROW(setattr, "a struct is frozen, so make a new one")                                          \
    ROW(super, "a struct has no base class; hold the other struct in a field")                     \
    ROW(breakpoint, "use print()")                                                                 \
    ROW(exit, "use 'return', or 'assert' to fail")                                                 \
    ROW(object, IN_PYTHON)                                                                         \
    ROW(issubclass, IN_PYTHON)                                                                     \
    ROW(hash, IN_PYTHON)                                                                           \
    ROW(id, IN_PYTHON)                                                                             \
    ROW(open, IN_PYTHON)                                                                           \
    ROW(input, IN_PYTHON)                                                                          \
    ROW(eval, IN_PYTHON)                                                                           \
    ROW(exec, IN_PYTHON)                                                                           \
    ROW(globals, IN_PYTHON)                                                                        \
    ROW(locals, IN_PYTHON)                                                                         \
    ROW(vars, IN_PYTHON)                                                                           \
    ROW(dir, IN_PYTHON)
#define AS_INDEX(name, help) REFUSED_##name,
#define AS_TEXTS(name, help) {#name, help},
#define AS_BUILTIN(name, help) {#name, "*arguments, **keywords", run_refused, REFUSED_##name},

enum { REFUSED(AS_INDEX) };

/* Only a call fails, so that the names may still be annotations. */
static const Value *run_refused(Stage *stage, Arguments arguments) {
    static const char *const TEXTS[][2] = {REFUSED(AS_TEXTS)};
    stage_fail(stage, TEXTS[arguments.variant][1], "compiled code cannot call Python's %s()",
               TEXTS[arguments.variant][0]);
}

static const Builtin REFUSED_BUILTINS[] = {REFUSED(AS_BUILTIN){0}};

/* ---- Names ---- */

static const Builtin GENERAL_BUILTINS[] = {
    {"range", "start, stop?, step?", run_range},
    {"len", "object", run_len},
    {"print", "*values, sep?, end?, flush?", run_print},
    {"isinstance", "object, type", run_isinstance},
    {"type", "object", run_type},
    {"callable", "object", run_callable},
    {"getattr", "object, name, default?", run_getattr},
    {"hasattr", "object, name", run_hasattr},
    {"dict", "*source, **entries", run_dict},
    {"slice", "start, stop?, step?", run_slice_type},
    {"str", "object?", run_convert, 's'},
    {"repr", "object", run_convert, 'r'},
    {"ascii", "object", run_convert, 'a'},
    {"format", "value, specification?", run_format},
    {"bin", "integer", run_digits, 'b'},
    {"oct", "integer", run_digits, 'o'},
    {"hex", "integer", run_digits, 'x'},
    {"chr", "code", run_chr},
    {"ord", "character", run_ord},
    {0},
};

const Value *python_builtin(Stage *stage, const char *name) {
    static const Builtin *const TABLES[] = {GENERAL_BUILTINS, NUMBER_BUILTINS, ITERATION_BUILTINS,
                                            REFUSED_BUILTINS, NULL};
    return builtin_find_among(stage, TABLES, NULL, name);
}

const Value *python_module(Stage *stage, const char *name) {
    static const Namespace *const MODULES[] = {&MATH_MODULE, &OPERATOR_MODULE, &FUNCTOOLS_MODULE,
                                               &ITERTOOLS_MODULE};
    for (size_t i = 0; i < COUNT_OF(MODULES); i++)
        if (string_equal(MODULES[i]->name, name)) return value_namespace(stage, MODULES[i]);
    return NULL;
}

const Value *python_attribute(Stage *stage, const Value *object, const char *name) {
    static const Builtin *const TABLES[][4] = {
        [VALUE_STRING] = {STRING_METHODS},
        [VALUE_TUPLE] = {SEQUENCE_METHODS},
        [VALUE_LIST] = {LIST_METHODS, SEQUENCE_METHODS, CONTAINER_METHODS},
        [VALUE_DICT] = {DICT_METHODS, CONTAINER_METHODS},
        [VALUE_RANGE] = {BOUND_PROPERTIES, SEQUENCE_METHODS},
        [VALUE_SLICE] = {BOUND_PROPERTIES},
    };
    if (object->kind == VALUE_NUMBER)
        return builtin_find(
            stage, number_is_float(object->number) ? FLOAT_METHODS : INTEGER_METHODS, object, name);
    if (is_builtin_named(object, "dict"))
        return builtin_find(stage, DICT_TYPE_METHODS, object, name);
    if (is_builtin_named(object, "chain")) return builtin_find(stage, CHAIN_METHODS, object, name);
    return object->kind < COUNT_OF(TABLES)
               ? builtin_find_among(stage, TABLES[object->kind], object, name)
               : NULL;
}
