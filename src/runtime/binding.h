/* Matching a call's arguments against a plan, which puts them in its slots on the way. */
#ifndef MUNTIN_RUNTIME_BINDING_H
#define MUNTIN_RUNTIME_BINDING_H

#include "runtime/plan.h"

typedef enum Binding {
    BINDING_MISMATCH, /* they suit another plan, or are malformed */
    BINDING_REFUSED,  /* a written tensor is read-only or overlaps; the call's error says which */
    BINDING_DONE,
} Binding;

/* Fills in all that follows from a tensor's dtype, rank and unit mode, and from its place. */
void argument_derive(PlanArgument *tensor, DLDevice place);

/* The arguments need not have been checked in any way. */
Binding call_bind(const Call *call, const muntin_value *arguments, size_t count);

/* For a value of the argument's kind that is no tensor: whether it is the one that the code was
 * specialised on. A group's items are not compared. */
bool argument_has_value(const PlanArgument *argument, const muntin_value *value);

#endif
