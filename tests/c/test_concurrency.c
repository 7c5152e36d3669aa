/* Many threads in Muntin at once. `./dev races` runs this under ThreadSanitizer, which sees the
 * compiler and the runtime, though not LLVM or the kernels. */
#include "base/interrupt.h"
#include "calls.h"
#include "codegen/llvm.h"
#include "temporary_cache.h"

#include <muntin/layout.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ELEMENTS = 1 << 16 };

static const char PROGRAM[] = "@mt.kernel\n"
                              "def k(x, out, factor: mt.Constexpr):\n"
                              "    held = mt.shared((1,), mt.f32)\n"
                              "    held[0] = x[mt.block_idx.x]\n"
                              "    while held[0] < 0:\n"
                              "        pass\n"
                              "    out[mt.block_idx.x] = held[0] * factor\n"
                              "@mt.jit\n"
                              "def f(x: mt.Tensor, blocks: int, factor: int):\n"
                              "    out = mt.empty((blocks,), mt.f32)\n"
                              "    if factor == 2:\n"
                              "        k(x, out, 2).launch(grid=blocks)\n"
                              "    else:\n"
                              "        k(x, out, 3).launch(grid=blocks)\n"
                              "    return out\n";

static float counting[ELEMENTS];

/* ---- Running together ---- */

/* cmocka's assertions are for the main thread alone. */
typedef bool Part(muntin_function *f, int thread);

typedef struct Player {
    pthread_t thread;
    Part *part;
    muntin_function *f;
    int number;
    bool is_right;
} Player;

static void *play(void *data) {
    Player *player = data;
    player->is_right = player->part(player->f, player->number);
    return NULL;
}

static void together(Part *part, muntin_function *f) {
    Player players[THREADS];
    for (int i = 0; i < THREADS; i++) {
        players[i] = (Player){.part = part, .f = f, .number = i};
        assert_int_equal(pthread_create(&players[i].thread, NULL, play, &players[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(players[i].thread, NULL);
    for (int i = 0; i < THREADS; i++) assert_true(players[i].is_right);
}

static bool scales(muntin_function *f, int64_t size, int64_t stride, int64_t factor) {
    muntin_result *result;
    if (muntin_call(f, VALUES(VECTOR(counting, size, stride), INTEGER(size), INTEGER(factor)), NULL,
                    &result, NULL))
        return false;
    const float *out = muntin_result_value(result)->tensor.view->data;
    bool is_right = true;
    for (int64_t i = 0; i < size; i++) is_right &= out[i] == (float)(i * stride * factor);
    muntin_result_release(result);
    return is_right;
}

/* ---- One function ---- */

static bool call_in_turns(muntin_function *f, int thread) {
    bool is_right = true;
    for (int turn = 0; turn < 2000; turn++) is_right &= scales(f, 2, 1 + (thread + turn) % 3, 2);
    return is_right;
}

static void test_racing_callers_share_specialisations(void **state) {
    (void)state;
    muntin_function *f = function_of(PROGRAM);
    together(call_in_turns, f);
    assert_int_equal(muntin_function_compilations(f), 2);
    muntin_function_release(f);
}

static bool take_other_branch(muntin_function *f, int thread) {
    return scales(f, 2 + thread, 1, 3);
}

static void test_racing_callers_share_a_kernel_that_compiles_late(void **state) {
    (void)state;
    muntin_function *f = function_of(PROGRAM);
    assert_true(scales(f, 2, 1, 2));
    assert_int_equal(muntin_function_compilations(f), 1);
    together(take_other_branch, f);
    assert_int_equal(muntin_function_compilations(f), 2);
    muntin_function_release(f);
}

static bool launch_and_fault(muntin_function *f, int thread) {
    bool is_right = true;
    for (int turn = 0; turn < 10; turn++) {
        is_right &= scales(f, ELEMENTS - thread, 1, 2);
        muntin_error error;
        is_right &= muntin_call(f, VALUES(VECTOR(counting, 7, 1), INTEGER(ELEMENTS), INTEGER(2)),
                                NULL, NULL, &error) == MUNTIN_KERNEL_FAULT &&
                    strstr(error.cause, "is outside dimension 0 of 'x' (size 7)");
    }
    return is_right;
}

static void test_long_launches_share_the_workers(void **state) {
    (void)state;
    muntin_function *f = function_of(PROGRAM);
    together(launch_and_fault, f);
    muntin_function_release(f);
}

static bool compile_and_show(muntin_function *f, int thread) {
    static const char *const TARGETS[THREADS] = {"cpu", "sm_90a", "gfx942", "sim:sm_80"};
    muntin_options options = {TARGETS[thread]};
    muntin_value arguments[] = {VECTOR(counting, 2, 1), INTEGER(2), INTEGER(2)};
    muntin_function *compiled = NULL;
    char *explanation = NULL, *layout = NULL;
    bool is_right = !muntin_compile(f, arguments, 3, &options, &compiled, NULL) &&
                    !muntin_explain(f, arguments, 3, &options, &explanation, NULL) &&
                    !muntin_layout_simplify("coalesce((M,4):(1,M))", &layout, NULL);
    if (thread == 0 || thread == 3) is_right &= scales(compiled, 9, 1, 3);
    muntin_function_release(compiled);
    free(explanation);
    free(layout);
    return is_right;
}

static void test_every_target_compiles_at_once(void **state) {
    (void)state;
    muntin_function *f = function_of(PROGRAM);
    together(compile_and_show, f);
    muntin_function_release(f);
}

static bool compiles_and_scales(void) {
    muntin_function *f = function_of(PROGRAM);
    bool is_right = scales(f, 2, 1, 2);
    muntin_function_release(f);
    return is_right;
}

static bool compile_or_clear(muntin_function *unused, int thread) {
    (void)unused;
    bool is_right = true;
    for (int turn = 0; turn < 4; turn++) {
        is_right &= compiles_and_scales();
        if (turn == thread) muntin_cache_clear(NULL);
    }
    return is_right;
}

static void test_threads_share_the_disk_cache(void **state) {
    (void)state;
    temporary_cache_begin();
    together(compile_or_clear, NULL);
    temporary_cache_end();
}

static bool simulate(muntin_function *f, int thread) {
    return scales(f, 50 + thread, 1, 2);
}

static void test_simulations_share_a_program(void **state) {
    (void)state;
    muntin_function *f = function_of(PROGRAM), *simulated;
    muntin_error error;
    expect_success(muntin_compile(f, VALUES(VECTOR(counting, 2, 1), INTEGER(2), INTEGER(2)),
                                  &(muntin_options){"sim:cpu"}, &simulated, &error),
                   &error);
    together(simulate, simulated);
    muntin_function_release(simulated);
    muntin_function_release(f);
}

/* ---- Interruption ---- */

static _Thread_local bool wants_to_stop;

static bool is_interrupted(void) {
    return wants_to_stop;
}

/* Only the last block never ends, and it may fall to the caller or to a worker. */
static bool stop_or_finish(muntin_function *f, int thread) {
    if (thread % 2) return scales(f, ELEMENTS, 1, 2);
    float x[64] = {[63] = -1};
    wants_to_stop = true;
    return muntin_call(f, VALUES(VECTOR(x, 64, 1), INTEGER(64), INTEGER(2)), NULL, NULL, NULL) ==
           MUNTIN_INTERRUPTED;
}

static void test_the_hook_stops_only_the_calls_that_it_wants_to(void **state) {
    (void)state;
    muntin_function *f = function_of(PROGRAM);
    assert_true(scales(f, 2, 1, 2));
    muntin_set_interrupt_hook(is_interrupted);
    together(stop_or_finish, f);
    muntin_set_interrupt_hook(NULL);
    muntin_function_release(f);
}

/* ---- Forks ---- */

static void *compile_until_stopped(void *stop) {
    bool is_right = true;
    while (!*(atomic_bool *)stop) is_right &= compiles_and_scales();
    return is_right ? stop : NULL;
}

static bool fork_and_interrupt(void) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    return waitpid(child, NULL, 0) == child;
}

/* As Python's does, when it runs a signal's handler. */
static void test_the_hook_may_fork(void **state) {
    (void)state;
    muntin_set_interrupt_hook(fork_and_interrupt);
    usleep(2 * INTERRUPT_NANOSECONDS / 1000);
    llvm_enter();
    assert_false(interrupt_is_asked());
    llvm_leave();
    assert_true(interrupt_is_asked());
    muntin_set_interrupt_hook(NULL);
}

static void test_forking_while_another_thread_compiles(void **state) {
    (void)state;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* a sanitizer's allocator may be left locked in the child */
#endif
    atomic_bool stop = false;
    pthread_t thread;
    pthread_create(&thread, NULL, compile_until_stopped, &stop);
    int finished = 0;
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) _exit((alarm(60), !compiles_and_scales()));
        int status;
        finished += waitpid(child, &status, 0) == child && status == 0;
    }
    stop = true;
    void *is_right;
    pthread_join(thread, &is_right);
    assert_non_null(is_right);
    assert_int_equal(finished, 20);
}

int main(void) {
    setenv("MUNTIN_NUM_THREADS", "3", true);
    for (int i = 0; i < ELEMENTS; i++) counting[i] = (float)i;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_racing_callers_share_specialisations),
        cmocka_unit_test(test_racing_callers_share_a_kernel_that_compiles_late),
        cmocka_unit_test(test_long_launches_share_the_workers),
        cmocka_unit_test(test_every_target_compiles_at_once),
        cmocka_unit_test(test_threads_share_the_disk_cache),
        cmocka_unit_test(test_simulations_share_a_program),
        cmocka_unit_test(test_the_hook_stops_only_the_calls_that_it_wants_to),
        cmocka_unit_test(test_the_hook_may_fork),
        cmocka_unit_test(test_forking_while_another_thread_compiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
