/* Softmax and matmul through the C API, on awkward shapes and layouts, against f64. */
#include "base/context.h"
#include "calls.h"
#include "sym_reference.h"

#include <math.h>
#include <unistd.h>

typedef enum Order { ROW_MAJOR, TRANSPOSED, REVERSED, BROADCAST, PADDED, MISALIGNED, ORDERS } Order;

typedef struct Matrix {
    char *memory; /* no more than the view spans, so that a sanitizer sees any stray access */
    int64_t shape[2], strides[2];
    DLTensor view;
} Matrix;

static float element(const DLTensor *view, int64_t row, int64_t column) {
    float value;
    int64_t offset = row * view->strides[0] + column * view->strides[1];
    memcpy(&value, (char *)view->data + view->byte_offset + offset * 4, sizeof value);
    return value;
}

static muntin_value random_matrix(Matrix *matrix, int64_t rows, int64_t columns, Order order,
                                  uint64_t *seed) {
    const int64_t STRIDES[ORDERS][2] = {{columns, 1},         {1, rows},   {-columns, -1}, {0, 1},
                                        {3 * columns + 1, 2}, {columns, 1}};
    *matrix = (Matrix){.shape = {rows, columns}, .strides = {STRIDES[order][0], STRIDES[order][1]}};
    int64_t count = 0, skew = order == MISALIGNED;
    if (rows && columns)
        count =
            1 + (rows - 1) * llabs(STRIDES[order][0]) + (columns - 1) * llabs(STRIDES[order][1]);
    matrix->memory = malloc(count ? count * 4 + skew : 1);
    for (int64_t i = 0; i < count; i++) {
        float value = (float)reference_below(seed, 1 << 20) / (1 << 17) - 4;
        memcpy(matrix->memory + skew + 4 * i, &value, sizeof value);
    }
    matrix->view = *VIEW(MUNTIN_F32, matrix->memory, 2, matrix->shape, matrix->strides);
    if (count) matrix->view.byte_offset = order == REVERSED ? (count - 1) * 4 : skew;
    return (muntin_value){MUNTIN_TENSOR, .tensor = {&matrix->view, MUNTIN_READ_ONLY}};
}

static muntin_function *open_program(void **state) {
    if (access(*state, F_OK) != 0) skip();
    muntin_function *function;
    muntin_error error;
    expect_success(muntin_function_open(*state, NULL, &function, &error), &error);
    return function;
}

static const DLTensor *matrix_of(const muntin_result *result, int64_t rows, int64_t columns) {
    const DLTensor *view = muntin_result_value(result)->tensor.view;
    assert_true(view->ndim == 2 && view->shape[0] == rows && view->shape[1] == columns);
    return view;
}

static void expect_close(double got, double wanted, double tolerance) {
    if (!(fabs(got - wanted) <= tolerance)) fail_msg("%.9g is not %.9g", got, wanted);
}

static void check_softmax(const DLTensor *x, const DLTensor *y) {
    for (int64_t row = 0; row < x->shape[0]; row++) {
        double total = 0;
        for (int64_t i = 0; i < x->shape[1]; i++) total += exp((double)element(x, row, i));
        for (int64_t i = 0; i < x->shape[1]; i++) {
            double wanted = exp((double)element(x, row, i)) / total;
            expect_close(element(y, row, i), wanted, 2e-6 * wanted);
        }
    }
}

static void test_softmax(void **state) {
    static const int64_t SHAPES[][2] = {{0, 0},  {0, 4096}, {5, 0},  {1, 1},     {1, 64},
                                        {97, 1}, {3, 63},   {7, 65}, {31, 1009}, {8, 4096}};
    muntin_function *softmax = open_program(state);
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(SHAPES) * ORDERS; i++) {
        const int64_t *shape = SHAPES[i / ORDERS];
        Matrix x;
        muntin_value argument = random_matrix(&x, shape[0], shape[1], i % ORDERS, &seed);
        muntin_result *result = result_of(softmax, &argument, 1);
        check_softmax(&x.view, matrix_of(result, shape[0], shape[1]));
        muntin_result_release(result);
        free(x.memory);
    }
    /* The unit stride last, first or nowhere; and for a large transposed input, a kernel that
     * copies it and one that reads the copy. */
    assert_int_equal(muntin_function_compilations(softmax), 3 + 2);
    muntin_function_release(softmax);
}

static void check_matmul(const DLTensor *a, const DLTensor *b, const DLTensor *c) {
    for (int64_t row = 0; row < c->shape[0]; row++) {
        for (int64_t column = 0; column < c->shape[1]; column++) {
            double sum = 0, size = 0;
            for (int64_t k = 0; k < a->shape[1]; k++) {
                double product = (double)element(a, row, k) * element(b, k, column);
                sum += product;
                size += fabs(product);
            }
            expect_close(element(c, row, column), sum, 1e-6 * size);
        }
    }
}

static void test_matmul(void **state) {
    static const int64_t SIZES[][3] = {{0, 3, 5},  {3, 0, 5},   {3, 5, 0},    {1, 1, 1},
                                       {6, 8, 64}, {7, 13, 67}, {37, 41, 131}};
    muntin_function *matmul = open_program(state);
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT_OF(SIZES) * ORDERS * ORDERS; i++) {
        const int64_t *size = SIZES[i / ORDERS / ORDERS];
        Matrix a, b;
        muntin_value arguments[2];
        arguments[0] = random_matrix(&a, size[0], size[1], i % ORDERS, &seed);
        arguments[1] = random_matrix(&b, size[1], size[2], i / ORDERS % ORDERS, &seed);
        muntin_result *result = result_of(matmul, arguments, 2);
        check_matmul(&a.view, &b.view, matrix_of(result, size[0], size[2]));
        muntin_result_release(result);
        free(a.memory);
        free(b.memory);
    }
    /* Each pair of orders; and where the second is transposed, those two kernels again. */
    assert_in_range(muntin_function_compilations(matmul), 1, 3 * 3 + 3 * 2);
    muntin_function_release(matmul);
}

#define ON(test, path) {path, test, .initial_state = (void *)(MUNTIN_SOURCE_DIR "/" path)}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON(test_softmax, "examples/softmax.py"),
        ON(test_matmul, "examples/matmul.py"),
        ON(test_softmax, "../shared/programs/softmax.py"),
        ON(test_matmul, "../shared/programs/matmul.py"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
