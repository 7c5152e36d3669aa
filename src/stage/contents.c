#include "stage/contents.h"

#include "stage/evaluator.h"

typedef struct Edit {
    size_t position;
    const Value *was;
} Edit;

typedef struct Buffer {
    Context *context;
    const Value **items;
    size_t used, capacity;
    LIST(Edit) edits; /* of what was already used */
    bool is_released; /* so that it may only grow */
} Buffer;

static void rebuild(Value *contents) {
    const Buffer *buffer = contents->buffer;
    size_t count = contents->items.count;
    const Value **items = (const Value **)context_copy(buffer->context, (const void *)buffer->items,
                                                       count, sizeof(Value *));
    for (size_t i = buffer->edits.count; i-- > contents->edits;)
        if (buffer->edits.items[i].position < count)
            items[buffer->edits.items[i].position] = buffer->edits.items[i].was;
    contents->items = (Items){items};
    for (size_t i = 0; i < count; i++)
        if (items[i]) items[contents->items.count++] = items[i];
    contents->keys = NULL;
    contents->buffer = NULL;
    contents->holes = 0;
}

const Value *contents_release(const Value *contents) {
    if (!contents || contents->kind != VALUE_TUPLE || !contents->buffer) return contents;
    if (contents->holes || contents->edits < contents->buffer->edits.count)
        rebuild((Value *)contents);
    else
        contents->buffer->is_released = true;
    return contents;
}

const Value *contents_peek(Stage *stage, const Value *container) {
    const Value *contents = container->cell->newest->value;
    return contents->kind == VALUE_TUPLE ? contents : cell_read(stage, container->cell);
}

size_t contents_count(Stage *stage, const Value *container) {
    if (container->kind == VALUE_TUPLE) return container->items.count;
    const Value *contents = contents_peek(stage, container);
    return contents->items.count - contents->holes;
}

/* Gives a tuple that is the container's newest, and so far the same as the one before. */
static Value *next_version(Stage *stage, const Value *container) {
    const Value *old = contents_peek(stage, container);
    Value *next = value_new(stage, VALUE_TUPLE);
    Time born = next->born;
    *next = *old;
    next->born = born;
    cell_write(stage, container->cell, next);
    return next;
}

static void take_new_buffer(Stage *stage, Value *contents) {
    stage_spend(stage, contents->items.count / CHEAP_ACTS_PER_STEP);
    Buffer *buffer = contents->buffer = NEW(stage->context, Buffer);
    *buffer = (Buffer){stage->context, .used = contents->items.count};
    buffer->items = (const Value **)list_grow(stage->context, (void *)contents->items.at,
                                              buffer->used, &buffer->capacity, sizeof(Value *));
    contents->items.at = buffer->items;
    contents->keys = NULL;
}

void contents_set(Stage *stage, const Value *container, size_t position, const Value *item) {
    Value *next = next_version(stage, container);
    const Buffer *old = next->buffer;
    if (!old || position == old->capacity || (old->is_released && position < old->used))
        take_new_buffer(stage, next);
    Buffer *buffer = next->buffer;
    if (position < buffer->used)
        APPEND(stage->context, buffer->edits, (Edit){position, buffer->items[position]});
    else
        buffer->used++;
    buffer->items[position] = item;
    next->edits = (uint32_t)buffer->edits.count;
    next->items.count += position == next->items.count;
    next->holes += !item;
    next->formal |= item && item->formal;
}

void contents_drop_last(Stage *stage, const Value *list) {
    next_version(stage, list)->items.count--;
}

void list_append(Stage *stage, const Value *list, const Value *item) {
    contents_set(stage, list, contents_peek(stage, list)->items.count, item);
}
