/* One simulated call. */
#ifndef MUNTIN_SIM_SIMULATION_H
#define MUNTIN_SIM_SIMULATION_H

#include "runtime/plan.h"
#include "sim/shadow.h"

enum { STAGED, PROVED, PROGRAM_COUNT };

/* The same thread in the two programs. */
typedef struct Pair {
    Thread in[PROGRAM_COUNT];
    bool is_waiting; /* for the other threads that its instruction involves */
    /* What it waits for at an mbarrier. */
    struct Mbarrier *mbarrier;
    uint32_t parity;
} Pair;

static inline const IrInstruction *waits_at(const Pair *pair) {
    return pair->is_waiting ? pair->in[STAGED].instruction : NULL;
}

/* Neighbouring threads: a warp, a warpgroup, a block or the cluster. */
typedef struct Team {
    Pair *pairs;
    uint32_t count;
} Team;

/* The warps that have come to a numbered barrier, as a bit for each. */
typedef struct Gathering {
    uint32_t block, number, threads;
    uint32_t arrived, waiting;
    Clock clock;
    uint32_t last_arrived; /* the same, of the round before */
    Clock last_clock;
} Gathering;

/* The runtime is given a call and a plan of the simulation's own, whose slots grow as they must. */
typedef struct Simulation {
    Context *context;
    const struct Simulator *simulator;
    const Call *outer;
    Call call;
    Plan plan;
    PlanMessage message;
    LIST(KernelSlot) slots; /* a pointer, then the records of allocations, then the result */
    LIST(MessageValue) values;
    Place place;
    Order order;
    Shadow *shadow;
    Machine machines[PROGRAM_COUNT];
    Pair host;
    LIST(Pair) threads; /* as many as the largest cluster so far has */
    LIST(Gathering) gatherings;
    Clock meeting; /* room for a barrier's */
    struct Hopper *hopper;
    uint64_t chance; /* 0 unless the order of turns is seeded */
} Simulation;

/* ---- sim.c ---- */

/* Whether the two have stopped at the same effect, or have both ended. */
bool pair_agrees(const Pair *pair);
noreturn void fail_disagreement(const Pair *pair);
/* A print, or a check that failed. */
void deliver_message(Simulation *simulation, const Thread *thread);

/* ---- launch.c ---- */

/* Runs the launch that the staged host has stopped at. Without `is_in_both`, the prover has removed
 * it, so it must have no effect. */
void simulate_launch(Simulation *simulation, bool is_in_both);

/* The next of the seed's numbers. */
uint32_t simulation_chance(Simulation *simulation);

/* ---- meeting.c ---- */

Team warp_of(const Simulation *simulation, uint32_t block, uint32_t warp);
/* Whether anything came of it. */
bool release_meetings(Simulation *simulation);

/* ---- deadlock.c ---- */

/* Once no thread can move. */
void require_no_deadlock(Simulation *simulation);

/* ---- warp.c ---- */

/* Gives each member, in one program, the result of the instruction that they all wait at. */
void compute_together(Team team, int program);

#endif
