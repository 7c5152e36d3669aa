/* Questions about the names in a tree: which it binds, and where one is defined. */
#include "syntax/parser.h"

#include <string.h>

/* FNV-1a. */
uint32_t name_hash(const char *name, size_t length) {
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < length; i++) hash = (hash ^ (unsigned char)name[i]) * 16777619U;
    return hash ? hash : 1;
}

/* Names with one hash take the keys that follow it. */
bool name_set_add(Context *context, Map *set, const Node *name) {
    uintptr_t key = name->hash;
    for (const Node *member; (member = map_get(set, key)); key++)
        if (string_equal(member->text, name->text)) return false;
    map_set(context, set, key, (void *)name);
    return true;
}

/* ---- Bindings ---- */

const Node *alias_bound_name(Context *context, const Node *alias) {
    if (alias->children[0] || *alias->text == '*') return alias->children[0];
    Node *name = NEW(context, Node);
    name->kind = NODE_NAME;
    name->span = alias->span;
    name->height = 1;
    name->length = strcspn(alias->text, ".");
    name->text = string_copy(context, alias->text, name->length);
    name->hash = name_hash(name->text, name->length);
    return name;
}

typedef struct Binder {
    Context *context;
    NodeList bindings; /* with repeats */
    Map declared;      /* global or nonlocal */
} Binder;

static void bind_target(Binder *binder, const Node *target) {
    if (!target) return;
    if (target->kind == NODE_NAME) APPEND(binder->context, binder->bindings, target);
    if (target->kind == NODE_TUPLE || target->kind == NODE_LIST || target->kind == NODE_STARRED)
        for (uint32_t i = 0; i < target->count; i++) bind_target(binder, target->children[i]);
}

static bool is_target(const Node *parent, uint32_t child) {
    switch (parent->kind) {
    case NODE_DELETE: return true;
    case NODE_ASSIGN: return child + 1 < parent->count;
    case NODE_WITH_ITEM:
    case NODE_HANDLER: return child == 1;
    case NODE_AUGMENTED_ASSIGN:
    case NODE_ANNOTATED_ASSIGN:
    case NODE_WALRUS:
    case NODE_FOR:
    case NODE_TYPE_ALIAS:
    case NODE_FUNCTION:
    case NODE_CLASS: return child == 0;
    default: return false;
    }
}

static bool is_own_scope(const Node *parent, uint32_t child) {
    if (parent->kind == NODE_LAMBDA) return child == 1;
    return (parent->kind == NODE_FUNCTION || parent->kind == NODE_CLASS) &&
           child == DEFINITION_BODY;
}

static void find_bindings(Binder *binder, const Node *node) {
    if (node->kind == NODE_ALIAS) bind_target(binder, alias_bound_name(binder->context, node));
    if (node->kind == NODE_CAPTURE && !string_equal(node->text, "_"))
        APPEND(binder->context, binder->bindings, node);
    for (uint32_t i = 0; i < node->count; i++) {
        const Node *child = node->children[i];
        if (node->kind == NODE_GLOBAL || node->kind == NODE_NONLOCAL)
            name_set_add(binder->context, &binder->declared, child);
        if (is_target(node, i)) bind_target(binder, child);
        if (child && !is_own_scope(node, i)) find_bindings(binder, child);
    }
}

NodeList bound_names(Context *context, const Node *node) {
    Binder binder = {.context = context};
    find_bindings(&binder, node);
    NodeList names = binder.bindings;
    names.count = 0;
    for (size_t i = 0; i < binder.bindings.count; i++)
        if (name_set_add(context, &binder.declared, names.items[i]))
            names.items[names.count++] = names.items[i];
    return names;
}

/* ---- Definitions ---- */

typedef struct Search {
    const char *name;
    Span line;
    uint32_t byte;     /* of a lambda's body, or UINT32_MAX */
    const Node *found; /* the last that fits the name and the line */
    size_t count;
    const Node *pinpointed; /* the innermost lambda whose body has the byte */
} Search;

/* Empty, and at the end of the source, if there are not so many lines. */
static Span line_span(const Source *source, uint32_t line) {
    size_t stride = 0;
    while (stride < source->length / SOURCE_STRIDE && source->newlines[stride + 1] + 1 < line)
        stride++;
    const char *start = source->text + stride * SOURCE_STRIDE;
    line -= source->newlines[stride];
    for (; line > 1 && *start; line--) {
        start += strcspn(start, "\n");
        start += *start == '\n';
    }
    uint32_t offset = (uint32_t)(start - source->text);
    return (Span){source, offset, offset + (uint32_t)strcspn(start, "\n")};
}

/* Python gives names in Unicode's form NFKC, so past ASCII the spellings may differ. */
static bool has_name(const Node *definition, const char *name) {
    bool is_ascii = string_characters(definition->text, definition->length) == definition->length;
    return is_ascii ? string_equal(definition->text, name) : !string_equal(name, "<lambda>");
}

/* Python versions differ on which line a definition has, from its first `@` to its name. */
static bool fits(const Search *search, const Node *node) {
    if (node->kind == NODE_LAMBDA)
        return string_equal(search->name, "<lambda>") && node->span.start >= search->line.start;
    return (node->kind == NODE_FUNCTION || node->kind == NODE_CLASS) &&
           has_name(node, search->name) &&
           node->children[DEFINITION_NAME]->span.start >= search->line.start;
}

static void search_tree(Search *search, const Node *node) {
    if (!node || node->span.end <= search->line.start || node->span.start >= search->line.end)
        return;
    if (fits(search, node)) {
        Span body = node->children[1]->span;
        search->found = node;
        search->count++;
        if (node->kind == NODE_LAMBDA && body.start <= search->byte && search->byte < body.end)
            search->pinpointed = node;
    }
    for (uint32_t i = 0; i < node->count; i++) search_tree(search, node->children[i]);
}

const Node *find_definition(Context *context, const Node *module, const char *name, uint32_t line,
                            uint32_t column) {
    Search search = {.name = name, .line = line_span(module->span.source, line)};
    search.byte = column ? search.line.start + column - 1 : UINT32_MAX;
    search_tree(&search, module);
    if (search.pinpointed) return search.pinpointed;
    if (!search.count)
        fail_at(context, MUNTIN_COMPILE_ERROR, search.line,
                "if the file has changed since it was imported, import it again",
                "'%s' is not defined on line %u of its source", name, line);
    if (search.count > 1)
        fail_at(context, MUNTIN_COMPILE_ERROR, search.found->span,
                "put each lambda on a line of its own, or use 'def'",
                "cannot tell which of the %zu lambdas on this line is meant", search.count);
    return search.found;
}
