/* An export's header, in what C99 and C++11 have in common. Users' names reach it only as escaped
 * text, or cut down to letters and digits behind a prefix, where no keyword or macro is. */
#include "jit/export.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static const char NAME_CHARACTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

/* The keywords of both languages, and what their compilers and <stddef.h> define. */
static const char TAKEN_NAMES[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " restrict return short signed sizeof static static_assert static_cast struct switch template"
    " this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned"
    " using virtual void volatile wchar_t while xor xor_eq main linux unix std NULL offsetof"
    " size_t ptrdiff_t nullptr_t max_align_t ";

/* What the implementation reserves, and the other headers that an export's includes. */
static const char *const TAKEN_PATTERNS[] = {"_[A-Z_]*", "int*_t",   "uint*_t", "muntin_*",
                                             "MUNTIN_*", "DL[A-Z]*", "kDL*"};

enum { NAME_LIMIT = 200 }; /* so that it also names a file */

static bool is_reserved(Context *context, const char *name) {
    for (size_t i = 0; i < COUNT_OF(TAKEN_PATTERNS); i++)
        if (!fnmatch(TAKEN_PATTERNS[i], name, 0)) return true;
    return strstr(TAKEN_NAMES, string_format(context, " %s ", name));
}

void require_c_name(Context *context, const char *name) {
    size_t length = strlen(name);
    if (!length || length > NAME_LIMIT || name[strspn(name, NAME_CHARACTERS)] ||
        (*name >= '0' && *name <= '9') || is_reserved(context, name))
        fail_at(context, MUNTIN_COMPILE_ERROR, (Span){0},
                "give the export a name, as with --name: up to 200 ASCII letters, digits and "
                "underscores, and no keyword or name that C or Muntin's headers have taken",
                "'%s' cannot name a function in C and C++", name);
}

/* Safe in a string and in a comment, whatever comes before or after it. */
static const char *escaped(Context *context, const char *string) {
    Text text = {.context = context};
    for (; *string; string++) {
        if (*string >= ' ' && *string <= '~' && !strchr("\"\\?*/", *string))
            text_append_bytes(&text, string, 1);
        else
            text_format(&text, "\\%03o", (unsigned)(uint8_t)*string);
    }
    return text_string(&text);
}

typedef struct Header {
    Context *context;
    Text comment, parameters, statements;
    LIST(const char *) names; /* of the parameters so far */
    size_t value_count;
} Header;

/* ---- Parameters ---- */

static bool is_parameter(const PlanArgument *argument) {
    return argument->kind == MUNTIN_TENSOR || (kind_is_number(argument->kind) && !argument->pinned);
}

static bool is_taken(const Header *header, const char *name) {
    for (size_t i = 0; i < header->names.count; i++)
        if (string_equal(header->names.items[i], name)) return true;
    return false;
}

/* "payload.rows[2]" gives arg_payload_rows_2. */
static const char *parameter_name(Header *header, const char *path) {
    Text stem = {.context = header->context};
    text_append(&stem, "arg");
    for (size_t length; *path; path += length ? length : 1) {
        length = strspn(path, NAME_CHARACTERS);
        if (length) text_format(&stem, "_%.*s", (int)length, path);
    }
    const char *name = text_string(&stem);
    for (size_t i = header->names.count; is_taken(header, name); i++)
        name = string_format(header->context, "%s_%zu", text_string(&stem), i);
    APPEND(header->context, header->names, name);
    return name;
}

static const char *tensor_type(Context *context, Dtype dtype, int32_t rank,
                               const int64_t *extents) {
    Text text = {.context = context};
    text_format(&text, "%s[", DTYPES[dtype].name);
    for (int32_t i = 0; i < rank; i++) {
        bool is_pinned = extents && extents[i] != MUNTIN_UNKNOWN;
        text_format(&text, "%s%s", i ? "," : "", is_pinned ? wide_text(extents[i]).text : "?");
    }
    text_append(&text, "]");
    return text_string(&text);
}

static void write_parameter(Header *header, const PlanArgument *argument, const char *value) {
    static const struct {
        const char *type, *member;
    } FORMS[] = {[MUNTIN_TENSOR] = {"const DLTensor *", "tensor.view"},
                 [MUNTIN_INTEGER] = {"int64_t ", "integer"},
                 [MUNTIN_UNSIGNED] = {"uint64_t ", "unsigned_integer"},
                 [MUNTIN_FLOAT] = {"double ", "real"},
                 [MUNTIN_BOOLEAN] = {"bool ", "boolean"}};
    const char *name = parameter_name(header, argument->path);
    text_format(&header->parameters, "    %s%s,\n", FORMS[argument->kind].type, name);
    text_format(&header->statements, "    %s.%s = %s;\n", value, FORMS[argument->kind].member,
                name);
    if (argument->kind != MUNTIN_TENSOR) return;
    text_format(&header->comment, " *   %s is %s%s\n", name,
                tensor_type(header->context, argument->dtype, argument->rank, argument->extents),
                argument->written ? ", and is written" : "");
}

/* ---- What was fixed at compile time ---- */

static const char *constant_text(Context *context, muntin_kind kind, const muntin_value *value) {
    switch (kind) {
    case MUNTIN_INTEGER: return string_format(context, "%" PRId64, value->integer);
    case MUNTIN_UNSIGNED: return string_format(context, "%" PRIu64, value->unsigned_integer);
    case MUNTIN_FLOAT:
        return string_format(context, "%s", float_text(value->real, MUNTIN_F64).text);
    case MUNTIN_BOOLEAN: return value->boolean ? "true" : "false";
    case MUNTIN_STRING: return string_format(context, "\"%s\"", escaped(context, value->string));
    default: return DTYPES[value->dtype].name;
    }
}

/* A number goes by its bits, which every float has, and the least integer too. */
static void write_constant(Header *header, const PlanArgument *argument, const char *value) {
    const char *text = constant_text(header->context, argument->kind, &argument->value);
    text_format(&header->comment, " *   %s is fixed at %s\n",
                escaped(header->context, argument->path), text);
    if (argument->kind == MUNTIN_BOOLEAN || argument->kind == MUNTIN_STRING)
        text_format(&header->statements, "    %s.%s = %s;\n", value,
                    argument->kind == MUNTIN_STRING ? "string" : "boolean", text);
    else if (argument->kind == MUNTIN_DTYPE)
        text_format(&header->statements, "    %s.dtype = (muntin_dtype)%d;\n", value,
                    (int)argument->value.dtype);
    else
        text_format(&header->statements, "    %s.unsigned_integer = UINT64_C(0x%" PRIx64 ");\n",
                    value, argument->value.unsigned_integer);
}

/* ---- Arguments ---- */

static void write_argument(Header *header, const PlanArgument *argument, size_t index);

static void write_group(Header *header, const PlanArgument *group, const char *value) {
    size_t first = header->value_count;
    header->value_count += group->count;
    text_format(&header->statements, "    %s.group.items = values + %zu;\n", value, first);
    text_format(&header->statements, "    %s.group.count = %zu;\n", value, group->count);
    if (group->kind == MUNTIN_EXPRESSION)
        text_format(&header->statements, "    %s.group.text = \"%s\";\n", value,
                    escaped(header->context, group->value.group.text));
    for (size_t i = 0; i < group->count; i++) write_argument(header, &group->items[i], first + i);
}

static void write_argument(Header *header, const PlanArgument *argument, size_t index) {
    static const char *const KINDS[] = {"NONE",    "TENSOR", "INTEGER",   "UNSIGNED", "FLOAT",
                                        "BOOLEAN", "STRING", "DTYPE",     "TUPLE",    "LIST",
                                        "DICT",    "RECORD", "EXPRESSION"};
    const char *value = string_format(header->context, "values[%zu]", index);
    text_format(&header->statements, "    %s.kind = MUNTIN_%s;\n", value, KINDS[argument->kind]);
    if (argument->name)
        text_format(&header->statements, "    %s.name = \"%s\";\n", value,
                    escaped(header->context, argument->name));
    if (is_parameter(argument))
        write_parameter(header, argument, value);
    else if (kind_is_group(argument->kind))
        write_group(header, argument, value);
    else if (argument->kind != MUNTIN_NONE)
        write_constant(header, argument, value);
}

static bool is_declared_before(const PlanArgument *a, const PlanArgument *b) {
    if (a->location.line != b->location.line) return a->location.line < b->location.line;
    return a->location.column < b->location.column;
}

/* Parameters come in the source's order, whatever order the keywords were given in. */
static void write_arguments(Header *header, const PlanArgument *arguments) {
    size_t *order = NEW_ARRAY(header->context, size_t, arguments->count);
    for (size_t i = 0; i < arguments->count; i++) {
        size_t at = i;
        for (; at && is_declared_before(&arguments->items[i], &arguments->items[order[at - 1]]);
             at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
    header->value_count = arguments->count;
    for (size_t i = 0; i < arguments->count; i++)
        write_argument(header, &arguments->items[order[i]], order[i]);
}

static void describe_result(Text *text, const ResultForm *form) {
    static const char *const KINDS[] = {[MUNTIN_NONE] = "None",     [MUNTIN_INTEGER] = "integer",
                                        [MUNTIN_FLOAT] = "float",   [MUNTIN_BOOLEAN] = "boolean",
                                        [MUNTIN_STRING] = "string", [MUNTIN_DTYPE] = "dtype"};
    if (form->name) text_format(text, "%s: ", escaped(text->context, form->name));
    if (!kind_is_group(form->kind)) {
        text_append(text, form->kind == MUNTIN_TENSOR
                              ? tensor_type(text->context, form->dtype, form->rank, NULL)
                              : KINDS[form->kind]);
        return;
    }
    text_append(text, "(");
    for (size_t i = 0; i < form->count; i++) {
        if (i) text_append(text, ", ");
        describe_result(text, &form->items[i]);
    }
    text_append(text, ")");
}

static const char *checked_symbol(Header *header, const char *name) {
    const char *interface = string_format(header->context, "%s%s", text_string(&header->comment),
                                          text_string(&header->statements));
    return string_format(header->context, "%s_exported_%016" PRIx64, name,
                         (uint64_t)XXH3_64bits(interface, strlen(interface)));
}

ExportHeader header_write(Context *context, const char *name, const Plan *plan,
                          const char *targets) {
    Header header = {context, {context}, {context}, {context}};
    write_arguments(&header, &plan->arguments);
    text_append(&header.comment, " *   the result is ");
    describe_result(&header.comment, &plan->result);
    const char *symbol = checked_symbol(&header, name);
    const char *text = string_format(
        context,
        "/* Written by Muntin " MUNTIN_VERSION " for %2$s.\n"
        " * Link %1$s.o and libmuntin-runtime. */\n"
        "#ifndef MUNTIN_EXPORT_%1$s_H\n#define MUNTIN_EXPORT_%1$s_H\n\n"
        "#include <muntin/runtime.h>\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n"
        "extern muntin_exported %1$s_exported;\n"
        "/* The same. If the linker lacks it, %1$s.o is of another export than this header. */\n"
        "extern muntin_exported %8$s;\n"
        "#ifdef __cplusplus\n}\n#endif\n\n"
        "/* Any number of threads may call this at once. The last three may each be NULL.\n"
        "%3$s */\n"
        "static inline muntin_status %1$s(\n%4$s"
        "    const muntin_launch_context *context,\n"
        "    muntin_result **result,\n"
        "    muntin_error *error) {\n"
        "    muntin_value values[%5$zu];\n"
        "    __builtin_memset(values, 0, sizeof values);\n%6$s"
        "    return muntin_call_exported(&%8$s, values, %7$zu, context, result, error);\n"
        "}\n\n#endif\n",
        name, targets, text_string(&header.comment), text_string(&header.parameters),
        header.value_count ? header.value_count : 1, text_string(&header.statements),
        plan->arguments.count, symbol);
    return (ExportHeader){text, symbol};
}
