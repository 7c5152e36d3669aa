/* Fails each allocation in turn. This program links a copy of Muntin, with the command, whose calls
 * for memory, mappings and threads come here; see cmake/robustness.cmake. LLVM's and the C
 * library's own are left alone. Under AddressSanitizer it also shows that no failure leaks.
 * tests/python/test_out_of_memory.py does the same for the binding, and test_drivers.py for GPUs.
 */
#include "base/context.h"
#include "calls.h"
#include "codegen/errand.h"
#include "codegen/llvm.h"
#include "temporary_cache.h"

#include <errno.h>
#include <math.h>
#include <muntin/layout.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* An arena serves thousands of requests from each malloc. So that the compiler unwinds from
 * everywhere, this many of those fail too, evenly spaced; MUNTIN_TEST_TRIALS sets another number.
 */
enum { ARENA_TRIALS = 40 };

typedef enum Supply { HEAP, ARENA, THREAD, SUPPLY_COUNT } Supply;

static atomic_long made[SUPPLY_COUNT], doomed[SUPPLY_COUNT]; /* from 1; 0 dooms none */

static bool fails(Supply supply) {
    if (++made[supply] != doomed[supply]) return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(misc-use-internal-linkage): the linker finds them */
void *failing_malloc(size_t size);
void *failing_calloc(size_t count, size_t size);
char *failing_strdup(const char *string);
int failing_posix_memalign(void **memory, size_t alignment, size_t size);
void *failing_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset);
int failing_mprotect(void *address, size_t size, int protection);
int failing_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*body)(void *), void *data);
void *allocate_in_arena(Context *context, size_t count,
                        size_t size) __asm__("__real_context_allocate");
void *fail_in_arena(Context *context, size_t count, size_t size) __asm__("__wrap_context_allocate");
/* NOLINTEND(misc-use-internal-linkage) */
int command_main(int count, char **words);

void *failing_malloc(size_t size) {
    return fails(HEAP) ? NULL : malloc(size);
}

void *failing_calloc(size_t count, size_t size) {
    return fails(HEAP) ? NULL : calloc(count, size);
}

char *failing_strdup(const char *string) {
    return fails(HEAP) ? NULL : strdup(string);
}

int failing_posix_memalign(void **memory, size_t alignment, size_t size) {
    return fails(HEAP) ? ENOMEM : posix_memalign(memory, alignment, size);
}

void *failing_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    return fails(HEAP) ? MAP_FAILED : mmap(address, size, protection, flags, file, offset);
}

int failing_mprotect(void *address, size_t size, int protection) {
    return fails(HEAP) ? -1 : mprotect(address, size, protection);
}

int failing_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*body)(void *), void *data) {
    return fails(THREAD) ? EAGAIN : pthread_create(thread, attributes, body, data);
}

void *fail_in_arena(Context *context, size_t count, size_t size) {
    return context_require_memory(context,
                                  fails(ARENA) ? NULL : allocate_in_arena(context, count, size));
}

/* ---- The library ---- */

/* Checks its own results where it succeeds, and releases all that it made either way. */
typedef muntin_status Scenario(muntin_error *error);

static muntin_status attempt(Scenario *scenario, Supply supply, long number) {
    muntin_error error;
    made[supply] = 0;
    doomed[supply] = number;
    muntin_status status = scenario(&error);
    doomed[supply] = 0;
    if (!number) expect_success(status, &error);
    if (status) expect_failure(status, &error, MUNTIN_OUT_OF_MEMORY, "out of memory");
    return status;
}

static void fail_each(Scenario *scenario) {
    const char *setting = getenv("MUNTIN_TEST_TRIALS");
    long trials = setting ? strtol(setting, NULL, 10) : ARENA_TRIALS, refusals = 0;
    for (Supply supply = 0; supply <= ARENA; supply++) {
        attempt(scenario, supply, 0);
        long count = made[supply], step = supply == ARENA && trials > 0 ? count / trials + 1 : 1;
        for (long number = 1; number <= count; number += step)
            refusals += attempt(scenario, supply, number) != MUNTIN_OK;
    }
    assert_true(refusals > 0);
    attempt(scenario, HEAP, 0);
}

static const char PROGRAM[] = "import muntin as mt\n"
                              "@mt.kernel\n"
                              "def k(x, y, ids):\n"
                              "    tile = mt.shared(mt.layout('4:1'), mt.f32)\n"
                              "    size = 1\n"
                              "    while size < 4:\n"
                              "        size *= 2\n"
                              "    tile[:] = x[:size].load(fill=0.0) * 2\n"
                              "    y[mt.block_idx.x] = tile[ids[0]]\n"
                              "@mt.jit\n"
                              "def f(x, ids, n: int):\n"
                              "    y = mt.zeros((2,), mt.f32)\n"
                              "    k(x, y, ids).launch(grid=n)\n"
                              "    return y, n\n"
                              "@mt.fuse\n"
                              "def fused(x):\n"
                              "    return (x * x).sum(keepdims=True), 0\n";

static float inputs[] = {1, 2, 3, 4};
static int32_t ids[] = {2};
#define ARGUMENTS(blocks)                                                                          \
    VALUES(VECTOR(inputs, 4, 1), TENSOR(MUNTIN_I32, ids, 1, INTS(1), NULL), INTEGER(blocks))

static muntin_status open_program(const char *name, muntin_function **f, muntin_error *error) {
    return muntin_function_parse("test.py", PROGRAM, strlen(PROGRAM), name, f, error);
}

static muntin_status call_for(float wanted, muntin_function *f, const muntin_value *arguments,
                              size_t count, muntin_error *error) {
    muntin_result *result;
    muntin_status status = muntin_call(f, arguments, count, NULL, &result, error);
    if (status) return status;
    const DLTensor *y = muntin_result_value(result)->group.items[0].tensor.view;
    assert_true(*(const float *)y->data == wanted);
    muntin_result_release(result);
    return MUNTIN_OK;
}

/* The second call compiles the checked variant, and reports a fault. */
static muntin_status run_on(const char *target, muntin_error *error) {
    muntin_function *f, *compiled = NULL;
    muntin_status status = open_program("f", &f, error);
    if (!status)
        status = muntin_compile(f, ARGUMENTS(2), &(muntin_options){target}, &compiled, error);
    if (!status) status = call_for(6, compiled, ARGUMENTS(2), error);
    if (!status) {
        status = call_for(NAN, compiled, ARGUMENTS(3), error);
        if (status == MUNTIN_KERNEL_FAULT) status = MUNTIN_OK;
    }
    muntin_function_release(compiled);
    muntin_function_release(f);
    return status;
}

static muntin_status run_on_cpu(muntin_error *error) {
    return run_on("cpu", error);
}

/* It writes the entries, and then reads them. */
static muntin_status use_cache(muntin_error *error) {
    temporary_cache_begin();
    muntin_status status = run_on_cpu(error);
    if (!status) status = run_on_cpu(error);
    muntin_cache_state cache;
    if (!status) status = muntin_cache_inspect(&cache, error);
    if (!status) status = muntin_cache_clear(error);
    doomed[HEAP] = doomed[ARENA] = 0;
    temporary_cache_end();
    return status;
}

static muntin_status simulate(muntin_error *error) {
    return run_on("sim:sm_80", error);
}

/* A function whose first call failed must still work. */
static muntin_status fuse_and_retry(muntin_error *error) {
    muntin_function *f;
    muntin_status status = open_program("fused", &f, error);
    if (status) return status;
    status = call_for(30, f, VALUES(VECTOR(inputs, 4, 1)), error);
    muntin_error second;
    if (status) expect_success(call_for(30, f, VALUES(VECTOR(inputs, 4, 1)), &second), &second);
    muntin_function_release(f);
    return status;
}

static muntin_status show(muntin_error *error) {
    muntin_function *f;
    char *explanation = NULL, *binary = NULL;
    muntin_status status = open_program("f", &f, error);
    if (!status) status = muntin_explain(f, ARGUMENTS(2), NULL, &explanation, error);
    if (!status)
        status = muntin_emit(f, ARGUMENTS(2), &(muntin_options){"gfx942"}, "binary", &binary, NULL,
                             error);
    free(explanation);
    free(binary);
    muntin_function_release(f);
    return status;
}

static muntin_status export(muntin_error *error) {
    static const char *const TARGETS[] = {"cpu:neon", "sm_80"};
    const muntin_export_options options = {"f", TARGETS, COUNT_OF(TARGETS), .minimal = true};
    muntin_function *f;
    muntin_export_files *files = NULL;
    muntin_status status = open_program("f", &f, error);
    if (!status) status = muntin_export(f, ARGUMENTS(2), &options, &files, error);
    if (!status) assert_non_null(strstr(files->header, "int64_t arg_n"));
    free(files);
    muntin_function_release(f);
    return status;
}

static muntin_status use_layouts(muntin_error *error) {
    muntin_term *term;
    char *picture = NULL, *text = NULL;
    muntin_status status =
        muntin_layout_evaluate("zipped_divide((4,6):(6,1), (2,3))", NULL, 0, &term, error);
    if (!status) status = muntin_layout_draw(term, &(muntin_picture){0}, &picture, error);
    if (!status) status = muntin_layout_simplify("coalesce((M,4):(1,M))", &text, error);
    if (!status) assert_string_equal(text, "4 * M:1");
    free(text);
    free(picture);
    free(term);
    return status;
}

static void test_the_library(void **state) {
    (void)state;
    static Scenario *const SCENARIOS[] = {run_on_cpu, use_cache, simulate,   fuse_and_retry,
                                          show,       export,    use_layouts};
    for (size_t i = 0; i < COUNT_OF(SCENARIOS); i++) fail_each(SCENARIOS[i]);
}

/* ---- Threads and their stacks ---- */

static void *parse(void *error) {
    muntin_function *f;
    if (open_program("f", &f, error)) return error;
    muntin_function_release(f);
    return NULL;
}

/* There the compiler first maps a stack of its own, and then guards it. */
static void test_a_small_stack(void **state) {
    (void)state;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    for (long number = 2; number >= 0; number--) {
        muntin_error error;
        pthread_t thread;
        void *failure;
        made[HEAP] = 0;
        doomed[HEAP] = number;
        assert_int_equal(pthread_create(&thread, &attributes, parse, &error), 0);
        pthread_join(thread, &failure);
        assert_int_equal(failure ? error.status : MUNTIN_OK,
                         number ? MUNTIN_OUT_OF_MEMORY : MUNTIN_OK);
    }
    pthread_attr_destroy(&attributes);
}

static void test_a_launch_does_without_a_worker_and_asks_again(void **state) {
    (void)state;
    enum { COUNT = 1 << 22 };
    static float ones[COUNT];
    for (size_t i = 0; i < COUNT; i++) ones[i] = 1;
    muntin_function *f;
    muntin_error error;
    expect_success(open_program("fused", &f, &error), &error);
    made[THREAD] = 0;
    doomed[THREAD] = 1;
    for (int i = 0; i < 3; i++)
        expect_success(call_for(COUNT, f, VALUES(VECTOR(ones, COUNT, 1)), &error), &error);
    assert_int_equal(made[THREAD], 2);
    muntin_function_release(f);
}

static void note_thread(void *thread) {
    *(pthread_t *)thread = pthread_self();
}

static void test_an_errand_does_without_its_thread(void **state) {
    (void)state;
    for (Supply supply = HEAP; supply <= THREAD; supply += THREAD - HEAP) {
        pthread_t runner = 0;
        doomed[supply] = made[supply] + 1;
        llvm_enter();
        assert_true(errand_run(note_thread, NULL, &runner));
        llvm_leave();
        assert_true(pthread_equal(runner, pthread_self()));
    }
}

/* ---- The command ---- */

enum { EXIT_UNHARMED = 3 };

/* In a child, which leaves what it said in `said`. */
static int run_command(const char *const *words, long number, char *said, size_t size) {
    int channel[2], status, count = 0;
    while (words[count]) count++;
    assert_int_equal(pipe(channel), 0);
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        dup2(channel[1], STDERR_FILENO);
        if (!freopen("/dev/null", "w", stdout)) abort();
        made[HEAP] = 0;
        doomed[HEAP] = number;
        status = command_main(count, (char **)words);
        _exit(!status && made[HEAP] < number ? EXIT_UNHARMED : status);
    }
    close(channel[1]);
    waitpid(child, &status, 0);
    ssize_t length = read(channel[0], said, size - 1);
    said[length > 0 ? length : 0] = '\0';
    close(channel[0]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* It either writes its files, or says why not and leaves the folder as it was. */
static void fail_each_in_command(const char *const *words, const char *const *files) {
    char folder[] = "/tmp/muntin-test-XXXXXX", said[4096];
    int status = EXIT_SUCCESS;
    for (long number = 1; status != EXIT_UNHARMED; number++) {
        assert_true(mkdtemp(strcpy(folder, "/tmp/muntin-test-XXXXXX")) && !chdir(folder));
        status = run_command(words, number, said, sizeof said);
        bool has_written = status == EXIT_SUCCESS || status == EXIT_UNHARMED;
        if (!has_written && (status != 1 || !strstr(said, "out of memory")))
            fail_msg("allocation %ld gave status %d and: %s", number, status, said);
        for (const char *const *file = files; *file; file++)
            assert_int_equal(!unlink(*file), has_written);
        assert_int_equal(chdir("/") | rmdir(folder), 0);
    }
}

static void test_the_command(void **state) {
    (void)state;
    static const char *const OUT[] = {"out", NULL};
    static const char ADD[] = MUNTIN_SOURCE_DIR "/tests/exports/1/source.py:add";
    static const char SOFTMAX[] = MUNTIN_SOURCE_DIR "/examples/softmax.py";
    fail_each_in_command(
        (const char *[]){"muntin", "run", SOFTMAX, "x=random:f32[2,3]", "-o", "out", NULL}, OUT);
    fail_each_in_command(
        (const char *[]){"muntin", "layout", "(4,2):(1,4)", "--svg", "-o", "out", NULL}, OUT);
    fail_each_in_command((const char *[]){"muntin", "export", ADD, "x=f32[4]", "y=f32[4]", "skip=1",
                                          "--minimal", "--target", "sm_80", "-o", ".", NULL},
                         (const char *[]){"add.h", "add.o", NULL});
}

int main(void) {
    setenv("MUNTIN_NUM_THREADS", "2", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_library),
        cmocka_unit_test(test_the_command),
        cmocka_unit_test(test_a_small_stack),
        cmocka_unit_test(test_a_launch_does_without_a_worker_and_asks_again),
        cmocka_unit_test(test_an_errand_does_without_its_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
