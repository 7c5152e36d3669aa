/* A call of an @mt.fuse function: its tensors become arrays, and the arrays that it returns become
 * tensors. */
#include "fuse/fuse.h"

#include "fuse/kernel.h"
#include "stage/fuser.h"
#include "stage/scope.h"

typedef const Value *Conversion(Stage *stage, const Value *leaf, void *data);

/* Converts what is inside tuples, lists, dicts and structs too. */
static const Value *convert(Stage *stage, const Value *value, Conversion *conversion, void *data) {
    bool has_cell = value->kind == VALUE_LIST || value->kind == VALUE_DICT;
    if (!has_cell && value->kind != VALUE_TUPLE && value->kind != VALUE_RECORD)
        return conversion(stage, value, data);
    Items old = value_items(stage, value);
    const Value **items = NEW_ARRAY(stage->context, const Value *, old.count);
    stage_spend(stage, old.count);
    stage_descend(stage);
    for (size_t i = 0; i < old.count; i++) items[i] = convert(stage, old.at[i], conversion, data);
    stage_ascend(stage);
    if (has_cell) return value_container(stage, value->kind, value_tuple(stage, items, old.count));
    return value_regroup(stage, value, items);
}

static const Value *to_array(Stage *stage, const Value *leaf, void *data) {
    (void)data;
    if (leaf->kind != VALUE_TENSOR) return leaf;
    APPEND(stage->context, stage->state.fusion->arguments, leaf->tensor);
    return value_array(stage, array_of_tensor(stage, leaf->tensor));
}

typedef struct Results {
    LIST(Output) outputs;
    Items given; /* by out= */
} Results;

static const Tensor *given_tensor(Stage *stage, const Value *value, const Array *array) {
    Array *given = array_of_tensor(stage, expect_tensor(stage, value, "out"));
    if (given->type.dtype != array->type.dtype || given->extents.rank != array->extents.rank) {
        stage_fail_with(
            stage,
            (Diagnostic){.status = MUNTIN_LAUNCH_ERROR,
                         .cause = string_format(stage->context,
                                                "argument '%s' has dtype %s and rank %d, but the "
                                                "result has dtype %s and rank %d",
                                                given->name, DTYPES[given->type.dtype].name,
                                                given->extents.rank, DTYPES[array->type.dtype].name,
                                                array->extents.rank),
                         .help = "pass a tensor like the result, or leave out= out"});
    }
    Array result = {.kind = ARRAY_TENSOR, .extents = array->extents, .name = "the result"};
    for (int32_t axis = 0; axis < given->extents.rank; axis++)
        extents_match(stage, given, axis, &result, axis);
    return value->tensor;
}

/* A new tensor is row-major, so a last reshape is only another view of it. */
static Output before_reshape(Stage *stage, Array *array, const Tensor *tensor) {
    if (array->kind != ARRAY_RESHAPE) return (Output){array, tensor, 0};
    Extents shape = extents_of(stage, array->source);
    Layout *modes = NEW_ARRAY(stage->context, Layout, (size_t)shape.rank);
    for (int32_t i = 0; i < shape.rank; i++)
        modes[i] =
            (Layout){tree_leaf(shape.at[i]),
                     tree_leaf(extents_product(stage, shape.at + i + 1, shape.rank - i - 1))};
    Tensor view = *tensor;
    view.layout = layout_tuple(stage->context, modes, shape.rank);
    return (Output){array->source, value_tensor(stage, &view)->tensor, 0};
}

static const Value *to_tensor(Stage *stage, const Value *leaf, void *data) {
    Results *results = data;
    if (leaf->kind != VALUE_ARRAY) return leaf;
    Array *array = leaf->array;
    size_t index = results->outputs.count;
    if (index < results->given.count) {
        const Tensor *given = given_tensor(stage, results->given.at[index], array);
        APPEND(stage->context, results->outputs, (Output){array, given, 0});
        APPEND(stage->context, stage->state.fusion->given, (GivenOutput){given});
        return results->given.at[index];
    }
    const Tensor *tensor = tensor_allocate(stage, extents_of(stage, array), array->type.dtype);
    APPEND(stage->context, results->outputs, before_reshape(stage, array, tensor));
    return value_tensor(stage, tensor);
}

/* Takes out= from the call, unless the function has a parameter of that name. */
static const Value *take_out(Stage *stage, const Definition *definition, Call *call) {
    const Node *parameters = definition_parameters(definition);
    for (size_t i = 0; i < parameters->count; i++)
        if (string_equal(parameters->children[i]->text, "out")) return NULL;
    const Value *out = NULL;
    LIST(Keyword) others = {0};
    for (size_t i = 0; i < call->keyword_count; i++) {
        if (string_equal(call->keywords[i].name, "out"))
            out = call->keywords[i].value;
        else
            APPEND(stage->context, others, call->keywords[i]);
    }
    call->keywords = others.items;
    call->keyword_count = others.count;
    return out;
}

static void convert_arguments(Stage *stage, const Activation *activation) {
    const Node *parameters = definition_parameters(activation->frame.definition);
    for (size_t i = 0; i < parameters->count; i++) {
        Cell *cell = scope_find(activation->scope, parameters->children[i]->text,
                                parameters->children[i]->hash);
        cell_put_back(stage, cell, convert(stage, cell_read(stage, cell), to_array, NULL),
                      cell->newest->span);
    }
}

static const Value *call_fused(Stage *stage, const Definition *definition, Call call,
                               bool is_entry) {
    if (stage->state.launch || stage->state.module) {
        stage_fail(stage, "call it from a host function, or remove @mt.fuse to use it on Vectors",
                   "'%s' works on whole tensors, so only a host function can call it",
                   definition->name);
    }
    stage_leave_trial(stage);
    const Value *out = take_out(stage, definition, &call);
    Activation *activation = activate(stage, definition, call, is_entry);
    State state = stage->state;
    stage->state.fusion = NEW(stage->context, Fusion);
    stage->state.is_tracing = true;
    convert_arguments(stage, activation);
    const Value *returned = run_activation(stage, activation);
    stage->state.is_tracing = false;
    stage->state.frame = &activation->frame;

    Results results = {0};
    if (!value_is_absent(out))
        results.given = value_is_sequence(out) ? value_items(stage, out) : (Items){&out, 1};
    const Value *result = convert(stage, returned, to_tensor, &results);
    if (!value_is_absent(out) && results.given.count != results.outputs.count) {
        stage_fail(stage, "give out= one tensor for each",
                   "'%s' returns %zu tensors, but out= has %zu", definition->name,
                   results.outputs.count, results.given.count);
    }
    outputs_compute(stage, results.outputs.items, results.outputs.count);
    if (is_entry) aliasing_allow(stage);
    stage->state = state;
    return result;
}

static const Value *subscript(Stage *stage, const Value *object, const Value *index) {
    return value_array(stage, array_subscript(stage, object->array, index));
}

const Fuser FUSER = {call_fused, array_operator, array_attribute,
                     subscript,  array_builtin,  array_describe};
