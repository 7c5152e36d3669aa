/* Asking the host program whether long work should stop; see muntin_set_interrupt_hook. */
#ifndef MUNTIN_BASE_INTERRUPT_H
#define MUNTIN_BASE_INTERRUPT_H

#include "base/context.h"

enum { INTERRUPT_NANOSECONDS = 100000000 };

/* Only for the thread that called Muntin. It reads a clock, and runs the hook if this thread has
 * not done so for INTERRUPT_NANOSECONDS. */
bool interrupt_is_asked(void);
/* While set, this thread never runs the hook. That is the host program's code, which may fork or
 * wait for a thread that does, so it must not run under a lock that a fork takes. */
void interrupt_defer(bool is_deferred);
muntin_status error_interrupted(muntin_error *error);
/* Unwinds with that error, if an interrupt is asked. */
void context_heed_interrupt(Context *context);

#endif
