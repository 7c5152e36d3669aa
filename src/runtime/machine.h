/* The plan machine: the interpreter of a plan's steps. */
#ifndef MUNTIN_RUNTIME_MACHINE_H
#define MUNTIN_RUNTIME_MACHINE_H

#include "runtime/plan.h"

/* The arguments are already in their slots. Whatever is allocated and not returned is released. */
muntin_status machine_run(Call *call);

/* Whether that would not end in STATUS_MISMATCH. It touches no tensor. */
bool machine_decisions_hold(const Call *call);

#endif
