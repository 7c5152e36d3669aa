/* Dicts, whose keys are known at compile time. */
#include "stage/python/internal.h"

#include <xxhash.h>

enum { KEYS, VALUES, ENTRIES };

static const Value *dict_new(Stage *stage) {
    return value_container(stage, VALUE_DICT, tuple_of(stage, (Values){0}));
}

static void check_key(Stage *stage, const Value *key) {
    stage_spend(stage, 1);
    if (key->kind == VALUE_LIST || key->kind == VALUE_DICT || key->kind == VALUE_TEMPLATE ||
        value_is_vector(key))
        fail_expected(stage, key, "a dict's key",
                      "a constant, a string, a dtype or a tuple of those");
    if (key->kind == VALUE_NUMBER && !value_is_constant(key))
        expect_constant_float(stage, key, "a dict's key");
    if (key->kind != VALUE_TUPLE) return;
    stage_descend(stage);
    for (size_t i = 0; i < key->items.count; i++) check_key(stage, key->items.at[i]);
    stage_ascend(stage);
}

/* ---- Finding keys ---- */

enum { UNHASHABLE = 0, FEW_KEYS = 8 };

/* Equal keys have one hash. A float with a dtype has none, since others are rounded to meet it; nor
 * has a record, which may define its own equality. */
static uint64_t hash_key(Stage *stage, const Value *key) {
    uint64_t hash = key->kind;
    if (key->kind == VALUE_STRING) {
        stage_spend(stage, key->string.length / 256);
        hash = XXH3_64bits(key->string.bytes, key->string.length);
    } else if (value_is_constant(key) && (key->number.weak || value_is_integer(key))) {
        double real = expect_constant_float(stage, key, "a dict's key") + 0.0; /* never -0.0 */
        hash = XXH3_64bits(&real, sizeof real);
    } else if (key->kind == VALUE_TUPLE) {
        stage_spend(stage, key->items.count);
        stage_descend(stage);
        for (size_t i = 0; i < key->items.count && hash != UNHASHABLE; i++) {
            uint64_t item = hash_key(stage, key->items.at[i]);
            hash = item == UNHASHABLE ? item : XXH3_64bits_withSeed(&item, sizeof item, hash) | 1;
        }
        stage_ascend(stage);
        return hash;
    } else if (key->kind != VALUE_NONE && key->kind != VALUE_DTYPE) {
        return UNHASHABLE;
    }
    return hash | 1;
}

typedef struct Candidate {
    size_t position;
    struct Candidate *next;
} Candidate;

/* The tuples of one buffer share one, so it may have places past the end of the older ones. */
typedef struct KeyIndex {
    Map candidates; /* by hash */
    bool lacks_some;
} KeyIndex;

static void index_key(Stage *stage, const Value *contents, size_t position) {
    KeyIndex *index = contents->keys;
    uint64_t hash = hash_key(stage, contents->items.at[position]);
    index->lacks_some |= hash == UNHASHABLE;
    if (index->lacks_some) return;
    Candidate *candidate = NEW(stage->context, Candidate);
    *candidate = (Candidate){position, map_get(&index->candidates, hash)};
    if (candidate->next && !contents->items.at[candidate->next->position]) /* it was deleted */
        candidate->next = candidate->next->next;
    map_set(stage->context, &index->candidates, hash, candidate);
}

/* NULL where all keys must be tried. */
static const KeyIndex *index_of(Stage *stage, const Value *contents) {
    if (!contents->keys && contents->items.count / 2 > FEW_KEYS) {
        Value indexed = *contents; /* an error may leave it half done */
        indexed.keys = NEW(stage->context, KeyIndex);
        spend_cheaply(stage, contents->items.count);
        for (size_t i = 0; i < contents->items.count; i += 2)
            if (contents->items.at[i]) index_key(stage, &indexed, i);
        ((Value *)contents)->keys = indexed.keys;
    }
    return contents->keys && !contents->keys->lacks_some ? contents->keys : NULL;
}

bool dict_can_find(Stage *stage, const Value *dict, const Value *key) {
    return index_of(stage, contents_peek(stage, dict)) && hash_key(stage, key) != UNHASHABLE;
}

static bool has_key_at(Stage *stage, Items contents, size_t position, const Value *key) {
    if (position >= contents.count || !contents.at[position]) return false;
    Sym equal = items_equal(stage, contents.at[position], key);
    return !sym_is(equal, 0) && decided(stage, equal, "a dict's key");
}

/* A record's own __eq__ may change the dict, and the search then starts again. */
static size_t search_in_order(Stage *stage, const Value *dict, const Value *key) {
    for (;;) {
        const Value *contents = cell_read(stage, dict->cell);
        size_t position = 0;
        while (position < contents->items.count &&
               !has_key_at(stage, contents->items, position, key))
            position += 2;
        spend_cheaply(stage, position / 2);
        if (contents_peek(stage, dict) == contents) return position;
    }
}

/* Among what contents_peek then gives; their count if the key is absent. */
static size_t key_position(Stage *stage, const Value *dict, const Value *key) {
    check_key(stage, key);
    const Value *contents = contents_peek(stage, dict);
    const KeyIndex *index = index_of(stage, contents);
    uint64_t hash = index ? hash_key(stage, key) : UNHASHABLE;
    if (hash == UNHASHABLE) return search_in_order(stage, dict, key);
    const Candidate *each = map_get(&index->candidates, hash);
    for (; each && !has_key_at(stage, contents->items, each->position, key); each = each->next)
        stage_spend(stage, 1);
    return each ? each->position : contents->items.count;
}

const Value *dict_find(Stage *stage, const Value *dict, const Value *key) {
    size_t position = key_position(stage, dict, key);
    Items contents = contents_peek(stage, dict)->items;
    return position < contents.count ? contents.at[position + 1] : NULL;
}

/* ---- Entries ---- */

static Values dict_view(Stage *stage, const Value *dict, int view) {
    Items contents = value_items(stage, dict);
    Values items = {0};
    spend_cheaply(stage, contents.count);
    for (size_t i = 0; i < contents.count; i += 2)
        APPEND(stage->context, items,
               view == ENTRIES ? value_tuple(stage, contents.at + i, 2)
                               : contents.at[i + (size_t)view]);
    return items;
}

Items dict_keys(Stage *stage, const Value *dict) {
    Values keys = dict_view(stage, dict, KEYS);
    return (Items){keys.items, keys.count};
}

static noreturn void fail_missing(Stage *stage, const Value *dict, const Value *key) {
    const char *keys = quote_value(stage, tuple_of(stage, dict_view(stage, dict, KEYS)));
    stage_fail(
        stage,
        string_format(stage->context, "use one of its keys, %s, or .get() with a default", keys),
        "the dict has no key %s", quote_value(stage, key));
}

const Value *dict_subscript(Stage *stage, const Value *dict, const Value *key) {
    const Value *value = dict_find(stage, dict, key);
    if (!value) fail_missing(stage, dict, key);
    return value;
}

void dict_assign(Stage *stage, const Value *dict, const Value *key, const Value *value) {
    size_t position = key_position(stage, dict, key);
    bool is_new = position == contents_peek(stage, dict)->items.count;
    if (is_new && !value) fail_missing(stage, dict, key);
    if (is_new || !value) contents_set(stage, dict, position, value ? key : NULL);
    contents_set(stage, dict, position + 1, value);
    const Value *contents = contents_peek(stage, dict);
    if (is_new && contents->keys) index_key(stage, contents, position);
}

void dict_update(Stage *stage, const Value *dict, const Value *source) {
    if (source->kind == VALUE_DICT) source = tuple_of(stage, dict_view(stage, source, ENTRIES));
    Items entries = stage_iterate(stage, source);
    for (size_t i = 0; i < entries.count; i++) {
        Items pair = stage_iterate(stage, entries.at[i]);
        if (pair.count != 2)
            fail_expected(stage, entries.at[i], "each entry for a dict", "a (key, value) pair");
        dict_assign(stage, dict, pair.at[0], pair.at[1]);
    }
}

/* ---- Methods ---- */

/* The source is gathered, not named, so that every name is free to be a key. */
static const Value *run_update(Stage *stage, Arguments arguments) {
    Items sources = arguments.at[1]->items;
    if (sources.count > 1)
        stage_fail(stage, "join them first, with '|'",
                   "a dict is filled from one dict or sequence, but %zu are given", sources.count);
    if (sources.count) dict_update(stage, arguments.at[0], sources.at[0]);
    dict_update(stage, arguments.at[0], arguments.at[2]);
    return value_none();
}

const Value *run_dict(Stage *stage, Arguments arguments) {
    const Value *dict = dict_new(stage);
    run_update(stage, (Arguments){(const Value *[]){dict, arguments.at[0], arguments.at[1]}});
    return dict;
}

static const Value *run_view(Stage *stage, Arguments arguments) {
    return tuple_of(stage, dict_view(stage, arguments.at[0], arguments.variant));
}

/* The variant says whether the default is stored. */
static const Value *run_get(Stage *stage, Arguments arguments) {
    const Value *value = dict_find(stage, arguments.at[0], arguments.at[1]);
    if (value) return value;
    value = arguments.at[2] ? arguments.at[2] : value_none();
    if (arguments.variant) dict_assign(stage, arguments.at[0], arguments.at[1], value);
    return value;
}

static const Value *run_pop(Stage *stage, Arguments arguments) {
    const Value *value = dict_find(stage, arguments.at[0], arguments.at[1]);
    if (!value && arguments.at[2]) return arguments.at[2];
    dict_assign(stage, arguments.at[0], arguments.at[1], NULL);
    return value;
}

const Builtin DICT_METHODS[] = {
    {"keys", "self", run_view, KEYS},
    {"values", "self", run_view, VALUES},
    {"items", "self", run_view, ENTRIES},
    {"get", "self, key, default?", run_get, false},
    {"setdefault", "self, key, default?", run_get, true},
    {"pop", "self, key, default?", run_pop},
    {"update", "self, *source, **entries", run_update},
    {0},
};

static const Value *run_from_keys(Stage *stage, Arguments arguments) {
    const Value *dict = dict_new(stage), *value = arguments.at[2] ? arguments.at[2] : value_none();
    Items keys = stage_iterate(stage, arguments.at[1]);
    for (size_t i = 0; i < keys.count; i++)
        if (!dict_find(stage, dict, keys.at[i])) dict_assign(stage, dict, keys.at[i], value);
    return dict;
}

const Builtin DICT_TYPE_METHODS[] = {
    {"fromkeys", "self, keys, value?", run_from_keys},
    {0},
};
