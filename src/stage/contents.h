/* What lists and dicts hold. Each change makes a new tuple, since a cell keeps its history. But the
 * tuples share one buffer, which is changed in place, and an old one is rebuilt only if it is
 * looked at again. So a change takes constant time, on average, as it does in Python. */
#ifndef MUNTIN_STAGE_CONTENTS_H
#define MUNTIN_STAGE_CONTENTS_H

#include "stage/value.h"

/* For whatever gives out a version of a cell: from now on, the tuple is an ordinary one. */
const Value *contents_release(const Value *contents);

/* The tuple as it is, for a look that ends before any change. A dict's may have NULL for the key
 * and the value of what was deleted. */
const Value *contents_peek(Stage *stage, const Value *container);
/* As value_items would count them; for tuples too. */
size_t contents_count(Stage *stage, const Value *container);

/* The position is one of contents_peek's, or the next. */
void contents_set(Stage *stage, const Value *container, size_t position, const Value *item);
void contents_drop_last(Stage *stage, const Value *list);

#endif
