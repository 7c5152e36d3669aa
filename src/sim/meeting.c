/* Lets threads go on from an instruction that involves others, once those have come to it too. */
#include "sim/hopper.h"
#include "sim/traffic.h"

static Team team_of(const Simulation *simulation, uint32_t first, uint32_t count) {
    return (Team){simulation->threads.items + first, count};
}

static uint32_t first_of(Team team) {
    return team.pairs[0].in[STAGED].number;
}

Team warp_of(const Simulation *simulation, uint32_t block, uint32_t warp) {
    const Place *place = &simulation->place;
    uint32_t size = place->warp_size, rest = place->threads - warp * size;
    return team_of(simulation, block * place->threads + warp * size, rest < size ? rest : size);
}

/* The instruction at which all of them wait, or NULL. */
static const IrInstruction *meeting_of(Team team) {
    for (uint32_t i = 1; i < team.count; i++)
        if (waits_at(&team.pairs[i]) != waits_at(team.pairs)) return NULL;
    return waits_at(team.pairs);
}

static bool is_for(const IrInstruction *meeting, HopperTeam team) {
    return hopper_at(meeting) && hopper_at(meeting)->team == team;
}

static bool release(Team team) {
    for (int program = 0; program < PROGRAM_COUNT; program++) compute_together(team, program);
    for (uint32_t i = 0; i < team.count; i++) team.pairs[i].is_waiting = false;
    return true;
}

/* What each did before, all see after. */
static bool synchronise(Simulation *simulation, Team team) {
    simulation->meeting.count = 0;
    order_release(&simulation->order, first_of(team), team.count, &simulation->meeting);
    order_acquire(&simulation->order, first_of(team), team.count, &simulation->meeting);
    Traffic *traffic = simulation->machines[STAGED].traffic;
    if (traffic && team.count == place_threads(&simulation->place)) traffic_settle(traffic);
    return release(team);
}

/* ---- Numbered barriers ---- */

/* Warps meet from any place that has the barrier's number. */
static Gathering *find_gathering(Simulation *simulation, Gathering wanted) {
    for (size_t i = 0; i < simulation->gatherings.count; i++) {
        Gathering *each = &simulation->gatherings.items[i];
        if (each->block == wanted.block && each->number == wanted.number) return each;
    }
    APPEND(simulation->context, simulation->gatherings, wanted);
    return &simulation->gatherings.items[simulation->gatherings.count - 1];
}

static void disperse(Simulation *simulation, Gathering *gathering) {
    for (uint32_t warp = 0; warp < place_warps(&simulation->place); warp++) {
        if (!(gathering->waiting >> warp & 1)) continue;
        Team team = warp_of(simulation, gathering->block, warp);
        order_acquire(&simulation->order, first_of(team), team.count, &gathering->clock);
        release(team);
    }
    Clock spare = gathering->last_clock;
    spare.count = 0;
    gathering->last_clock = gathering->clock;
    gathering->clock = spare;
    gathering->last_arrived = gathering->arrived;
    gathering->arrived = gathering->waiting = 0;
}

/* Whether the clock is past that warp's arrival in the last round, in any of its threads. */
static bool follows_arrival(const Simulation *simulation, const Clock *known,
                            const Gathering *gathering, uint32_t warp) {
    Team team = warp_of(simulation, gathering->block, warp);
    uint32_t grain = simulation->order.grain;
    for (uint32_t thread = first_of(team); thread < first_of(team) + team.count; thread += grain)
        if (clock_read(known, thread / grain) >= clock_read(&gathering->last_clock, thread / grain))
            return true;
    return false;
}

/* The hardware only counts, so a warp that could come a round early would take another's place. */
static void require_turn(const Simulation *simulation, const Thread *thread, const Clock *known,
                         const Gathering *gathering) {
    for (uint32_t warp = 0; warp < place_warps(&simulation->place); warp++) {
        if (!(gathering->last_arrived >> warp & 1) ||
            follows_arrival(simulation, known, gathering, warp))
            continue;
        fail_thread(thread,
                    "give each group of warps a barrier of its own, or order the two uses by "
                    "another barrier",
                    "may come to barrier %u before warp %u, and be counted in its place",
                    gathering->number, warp);
    }
}

static bool gather(Simulation *simulation, uint32_t block, uint32_t warp) {
    Team team = warp_of(simulation, block, warp);
    Thread *thread = &team.pairs[0].in[STAGED];
    const HopperAtom *atom = hopper_at(thread->instruction);
    Gathering wanted = {block, thread->instruction->index, thread->instruction->threads};
    if (atom)
        wanted = (Gathering){block, (uint32_t)thread_integer(thread, 0),
                             (uint32_t)thread_integer(thread, 1)};
    Gathering *gathering = find_gathering(simulation, wanted);
    if (gathering->waiting >> warp & 1) return false;
    if (gathering->arrived >> warp & 1)
        fail_thread(thread, "let the warps that it is meant for wait at it between the two",
                    "comes to barrier %u again, before its last arrival there has been met",
                    gathering->number);
    if (gathering->arrived && gathering->threads != wanted.threads)
        fail_thread(thread, "give all that meet there one count, and other groups another barrier",
                    "takes barrier %u to be for %u threads, while it is in use for %u",
                    gathering->number, wanted.threads, gathering->threads);
    simulation->meeting.count = 0;
    order_release(&simulation->order, thread->number, team.count, &simulation->meeting);
    require_turn(simulation, thread, &simulation->meeting, gathering);
    clock_merge(simulation->context, &gathering->clock, &simulation->meeting);
    gathering->threads = wanted.threads;
    gathering->arrived |= 1U << warp;
    if (atom && atom->kind == HOPPER_BARRIER_ARRIVE)
        release(team);
    else
        gathering->waiting |= 1U << warp;
    if ((uint32_t)__builtin_popcount(gathering->arrived) * team.count == gathering->threads)
        disperse(simulation, gathering);
    return true;
}

/* ---- Each size of team ---- */

static bool involves_block(const IrInstruction *instruction) {
    return instruction->operation == IR_TALLY ||
           (instruction->operation == IR_BARRIER && !instruction->threads);
}

static bool release_warp(Simulation *simulation, uint32_t block, uint32_t warp) {
    Team team = warp_of(simulation, block, warp);
    const IrInstruction *meeting = meeting_of(team);
    const HopperAtom *atom = hopper_at(meeting);
    if (!meeting || involves_block(meeting) || (atom && atom->team != TEAM_WARP)) return false;
    if (meeting->operation == IR_WARP_BARRIER) return synchronise(simulation, team);
    if (meeting->operation == IR_BARRIER || (atom && atom->kind != HOPPER_ELECT))
        return gather(simulation, block, warp);
    return release(team);
}

static bool release_block(Simulation *simulation, uint32_t block) {
    const Place *place = &simulation->place;
    Team all = team_of(simulation, block * place->threads, place->threads);
    const IrInstruction *meeting = meeting_of(all);
    if (meeting && involves_block(meeting)) return synchronise(simulation, all);
    bool has_moved = false;
    for (uint32_t warp = 0; warp < place_warps(place); warp++)
        has_moved |= release_warp(simulation, block, warp);
    for (uint32_t end = WARPGROUP_THREADS; end <= place->threads; end += WARPGROUP_THREADS) {
        Team team = {all.pairs + end - WARPGROUP_THREADS, WARPGROUP_THREADS};
        if (is_for(meeting_of(team), TEAM_WARPGROUP) && hopper_run_warpgroup(simulation, team))
            has_moved = release(team);
    }
    return has_moved;
}

/* Its threads may come to the cluster's barrier from different places. */
static bool is_cluster_gathered(const Simulation *simulation) {
    for (uint32_t i = 0; i < place_threads(&simulation->place); i++)
        if (!is_for(waits_at(&simulation->threads.items[i]), TEAM_CLUSTER)) return false;
    return true;
}

bool release_meetings(Simulation *simulation) {
    if (is_cluster_gathered(simulation)) {
        synchronise(simulation, team_of(simulation, 0, place_threads(&simulation->place)));
        clock_merge(simulation->context, &simulation->order.before_cluster_barrier,
                    &simulation->meeting);
        return true;
    }
    bool has_moved = false;
    for (uint32_t block = 0; block < simulation->place.blocks; block++)
        has_moved |= release_block(simulation, block);
    return has_moved;
}
