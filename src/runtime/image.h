/* An export's plans, as bytes. Users keep exports, so every later runtime reads what any earlier
 * compiler wrote.
 *
 * An image is a byte for its version, then a Carrier's bytes for the fields that image.c lists. It
 * is linked into the program like the code that it describes, and is as trusted.
 *
 * To let a plan say something new (a field, a step, a dtype, a target), raise IMAGE_VERSION once in
 * that release, so that older runtimes refuse it. Carry a new field only from that version on, and
 * let its zero mean what plans meant before. */
#ifndef MUNTIN_RUNTIME_IMAGE_H
#define MUNTIN_RUNTIME_IMAGE_H

#include "base/carrier.h"
#include "runtime/dispatch.h"

enum { IMAGE_VERSION = 1 };

typedef struct ImageTarget {
    const char *name;
    /* In the order that a call tries them. The last takes all that the others do. */
    LIST(Specialisation) specialisations;
} ImageTarget;

typedef struct Image {
    const char *name;
    LIST(ImageTarget) targets; /* the best of each kind first */
} Image;

/* All that an export's object defines. */
struct muntin_exported {
    _Atomic(muntin_function *) function; /* NULL until the first call */
    const uint8_t *image;
    /* For each of the image's kernels in turn, a KernelFunction, or what a GPU's driver loads. */
    void *code[];
};

Text image_write(Context *context, Image *image);

/* Its kernels have no code, and its plans and tensors no place. */
Image image_read(Context *context, const uint8_t *bytes);

/* With commas between. */
const char *image_target_names(Context *context, const Image *image);

/* All of a plan but its arguments and its result. */
void carry_plan_body(Carrier *carrier, Plan *plan);
void carry_location(Carrier *carrier, Location *location);
void carry_piece(Carrier *carrier, MessagePiece *piece);

#endif
