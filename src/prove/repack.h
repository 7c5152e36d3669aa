/* A CPU reads Vectors across an argument's rows by gathering, at several times the cost of reading
 * them along its rows. Where a kernel would do that to the whole argument more than once, as one
 * that is written for rows does to a transposed matrix, it is cheaper to transpose a copy first. */
#ifndef MUNTIN_PROVE_REPACK_H
#define MUNTIN_PROVE_REPACK_H

#include "ir/ir.h"

/* Makes each such launch an if on the host. Where the sizes make it pay, and the kernel cannot
 * write what is copied, that launches the copying and then a kernel that reads the copies. Loads
 * move only if their coordinates are proved to be in the argument, so the results are the same. */
void repack_arguments(IrProgram *program);

#endif
