#ifndef MUNTIN_CODEGEN_PRESSURE_H
#define MUNTIN_CODEGEN_PRESSURE_H

#include "lower/lower.h"

/* About the most vector registers that any of the kernels needs at once, with its instructions in
 * their present order. Constants and conditions are not counted. */
size_t register_pressure(const LowProgram *program, const Target *target);

#endif
