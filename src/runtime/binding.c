#include "runtime/binding.h"

#include "runtime/arguments.h"
#include "runtime/machine.h"
#include "runtime/overlap.h"
#include "runtime/report.h"
#include <inttypes.h>
#include <string.h>

typedef struct Binder {
    KernelSlot *slots;
    uint64_t bits;
    bool writes_strided; /* a written tensor is not row-major, so it may overlap itself */
} Binder;

/* ---- Tensors ---- */

void argument_derive(PlanArgument *tensor, DLDevice place) {
    tensor->dlpack_dtype = muntin_dtype_to_dlpack(tensor->dtype);
    tensor->element_bytes = dtype_bytes(tensor->dtype);
    tensor->place = place;
    tensor->takes_cpu_rows = !place_is_gpu(place) && tensor->unit_mode == tensor->rank - 1;
}

/* The common case, for a few instructions a mode: row-major, not empty, and plainly sound. When
 * this fails, nothing is known yet. */
static inline bool bind_row_major(const PlanArgument *argument, const DLTensor *view,
                                  KernelSlot *slots, uint64_t *bits) {
    int64_t rank = argument->rank, count = 1, seen = 0;
    const int64_t *shape = view->shape, *strides = view->strides;
    if (view->device.device_type != kDLCPU || !view->data || !shape || !argument->takes_cpu_rows)
        return false;
    for (int64_t mode = rank; mode-- > 0;) {
        int64_t extent = shape[mode];
        if (extent <= 0 || (strides && strides[mode] != count)) return false;
        slots[TENSOR_EXTENTS + mode].integer = extent;
        slots[TENSOR_EXTENTS + rank + mode].integer = count;
        seen |= extent | count;
        if (__builtin_mul_overflow(count, extent, &count)) return false;
    }
    if (__builtin_mul_overflow(count, argument->element_bytes, &count)) return false;
    uint64_t address = (uintptr_t)view->data + view->byte_offset;
    slots[TENSOR_ADDRESS].integer = slots[TENSOR_LOW].integer = (int64_t)address;
    slots[TENSOR_HIGH].integer = (int64_t)(address + count);
    *bits |= seen;
    return true;
}

static __attribute__((noinline)) bool bind_strided(Binder *binder, const PlanArgument *argument,
                                                   const DLTensor *view) {
    TensorFacts facts;
    if (tensor_inspect(view, false, &facts) ||
        (!argument->is_open && tensor_unit_mode(view) != argument->unit_mode) ||
        !places_equal(view->device, argument->place))
        return false;
    KernelSlot *slots = binder->slots + argument->slot;
    for (int32_t mode = 0; mode < view->ndim; mode++) {
        slots[TENSOR_EXTENTS + mode].integer = view->shape[mode];
        slots[TENSOR_EXTENTS + view->ndim + mode].integer = facts.strides[mode];
    }
    uint64_t address = (uintptr_t)view->data + view->byte_offset;
    slots[TENSOR_ADDRESS].integer = (int64_t)address;
    slots[TENSOR_LOW].integer = facts.is_empty ? 0 : (int64_t)(address - facts.before);
    slots[TENSOR_HIGH].integer = facts.is_empty ? 0 : (int64_t)(address + facts.after);
    binder->bits |= facts.bits;
    binder->writes_strided |= argument->written;
    return true;
}

static bool has_pinned_extents(const PlanArgument *argument, const DLTensor *view) {
    for (int32_t mode = 0; mode < argument->rank; mode++)
        if (argument->extents[mode] != MUNTIN_UNKNOWN &&
            argument->extents[mode] != view->shape[mode])
            return false;
    return true;
}

static inline bool bind_tensor(Binder *binder, const PlanArgument *argument,
                               const muntin_value *value) {
    const DLTensor *view = value->tensor.view;
    if (value->kind != MUNTIN_TENSOR || !view || view->ndim != argument->rank ||
        memcmp(&view->dtype, &argument->dlpack_dtype, sizeof view->dtype) != 0)
        return false;
    KernelSlot *slots = binder->slots + argument->slot;
    slots[TENSOR_ORIGIN].pointer = (void *)value;
    if (!bind_row_major(argument, view, slots, &binder->bits) &&
        !bind_strided(binder, argument, view))
        return false;
    return !argument->extents || has_pinned_extents(argument, view);
}

/* ---- Other values ---- */

static inline bool same_text(const char *a, const char *b) {
    return a == b || (a && b && strcmp(a, b) == 0);
}

bool argument_has_value(const PlanArgument *argument, const muntin_value *value) {
    const muntin_value *wanted = &argument->value;
    switch (argument->kind) {
    case MUNTIN_INTEGER:
    case MUNTIN_UNSIGNED:
    case MUNTIN_FLOAT: return !argument->pinned || value->integer == wanted->integer; /* by bits */
    case MUNTIN_BOOLEAN: return !argument->pinned || value->boolean == wanted->boolean;
    case MUNTIN_STRING: return same_text(value->string, wanted->string);
    case MUNTIN_DTYPE: return value->dtype == wanted->dtype;
    case MUNTIN_RECORD: return value->group.type == wanted->group.type;
    case MUNTIN_EXPRESSION: return same_text(value->group.text, wanted->group.text);
    case MUNTIN_FOREIGN: return value->foreign == wanted->foreign;
    default: return true;
    }
}

static bool bind_items(Binder *binder, const PlanArgument *group, const muntin_value *values,
                       size_t count);

static bool bind_other(Binder *binder, const PlanArgument *argument, const muntin_value *value) {
    muntin_kind kind = argument->is_open ? value->kind : value_kind(value);
    if (kind != argument->kind || !argument_has_value(argument, value)) return false;
    if (kind_is_group(kind))
        return bind_items(binder, argument, value->group.items, value->group.count);
    KernelSlot *slot = &binder->slots[argument->slot];
    if (kind == MUNTIN_FLOAT) slot->real = value->real;
    if (kind == MUNTIN_BOOLEAN) slot->integer = value->boolean;
    if (kind == MUNTIN_INTEGER || kind == MUNTIN_UNSIGNED) {
        slot->integer = value->integer;
        binder->bits |=
            kind == MUNTIN_INTEGER ? magnitude_of(value->integer) : value->unsigned_integer;
    }
    return true;
}

static bool bind_items(Binder *binder, const PlanArgument *group, const muntin_value *values,
                       size_t count) {
    if (count != group->count || (count && !values)) return false;
    for (const PlanArgument *argument = group->items; count; count--, argument++, values++) {
        if (!same_text(values->name, argument->name)) return false;
        if (argument->kind == MUNTIN_TENSOR ? !bind_tensor(binder, argument, values)
                                            : !bind_other(binder, argument, values))
            return false;
    }
    return true;
}

/* ---- Written tensors ---- */

static Footprint footprint_of(const Call *call, const PlanArgument *tensor) {
    const KernelSlot *slots = call->slots + tensor->slot;
    return (Footprint){.low = slots[TENSOR_LOW].integer,
                       .rank = tensor->rank,
                       .element_bytes = tensor->element_bytes,
                       .extents = &slots[TENSOR_EXTENTS].integer,
                       .strides = &slots[TENSOR_EXTENTS + tensor->rank].integer};
}

static bool same_view(const Footprint *a, const Footprint *b) {
    if (a->low != b->low || a->rank != b->rank || a->element_bytes != b->element_bytes)
        return false;
    for (int32_t mode = 0; mode < a->rank; mode++)
        if (a->extents[mode] != b->extents[mode] ||
            (a->extents[mode] > 1 && a->strides[mode] != b->strides[mode]))
            return false;
    return true;
}

/* One tensor may be named in several pairs, and knows only of the last. */
static bool is_in_place(const PlanArgument *a, const PlanArgument *b) {
    return a->in_place == b || b->in_place == a;
}

typedef struct Conflict {
    const Call *call;
    const PlanArgument *written, *other; /* the same, for a tensor that overlaps itself */
} Conflict;

static const char *describe_view(Context *context, const Call *call, const PlanArgument *tensor) {
    Footprint footprint = footprint_of(call, tensor);
    return string_format(context, "'%s' has shape %s and strides %s, at 0x%" PRIx64, tensor->path,
                         tuple_string(context, footprint.extents, tensor->rank),
                         tuple_string(context, footprint.strides, tensor->rank),
                         call->slots[tensor->slot + TENSOR_ADDRESS].integer);
}

static const char *overlap_remedy(Context *context, const Conflict *conflict) {
    const PlanArgument *written = conflict->written, *other = conflict->other;
    Footprint a = footprint_of(conflict->call, written), b = footprint_of(conflict->call, other);
    if (is_in_place(written, other))
        return "in_place allows only the very same view twice; pass that, or a copy";
    if (!same_view(&a, &b)) return "pass a copy of one of them";
    return string_format(context,
                         "pass a copy of one of them; or, if it is no fused function and is right "
                         "when they are the same, say so with @mt.jit(in_place={\"%s\": \"%s\"})",
                         written->path, other->path);
}

static void fail_conflict(Context *context, void *data) {
    const Conflict *conflict = data;
    const PlanArgument *written = conflict->written, *other = conflict->other;
    Diagnostic diagnostic = {.status = MUNTIN_LAUNCH_ERROR, .location = written->location};
    const char *reason = "is read-only";
    diagnostic.help = "pass a tensor that can be written, such as a copy";
    if (other == written) {
        reason = "overlaps itself";
        diagnostic.note = describe_view(context, conflict->call, written);
        diagnostic.help = "pass a tensor whose elements each have their own memory, such as a copy";
    } else if (other) {
        reason = string_format(context, "overlaps argument '%s'", other->path);
        diagnostic.note =
            string_format(context, "%s; %s", describe_view(context, conflict->call, written),
                          describe_view(context, conflict->call, other));
        diagnostic.help = overlap_remedy(context, conflict);
    }
    diagnostic.cause =
        string_format(context, "argument '%s' is written, but %s", written->path, reason);
    fail_with(context, &diagnostic);
}

/* What is written, and what may be in place, can differ between the plans of one function. So only
 * the one that was made for such arguments may refuse them. */
static RARE Binding refuse(const Call *call, const PlanArgument *written,
                           const PlanArgument *other) {
    if (call->plan->has_decisions && !machine_decisions_hold(call)) return BINDING_MISMATCH;
    report(call->error, fail_conflict, &(Conflict){call, written, other});
    return BINDING_REFUSED;
}

static __attribute__((noinline)) bool may_share_span(const Call *call, const PlanArgument *written,
                                                     const PlanArgument *other) {
    Footprint a = footprint_of(call, written), b = footprint_of(call, other);
    if (is_in_place(written, other) && same_view(&a, &b)) return true;
    return !footprints_overlap(&a, &b);
}

static __attribute__((noinline)) bool may_write_strided(const Call *call,
                                                        const PlanArgument *written) {
    Footprint footprint = footprint_of(call, written);
    bool is_empty = call->slots[written->slot + TENSOR_HIGH].integer == 0;
    return is_empty || !footprint_overlaps_itself(&footprint);
}

static Binding admit_writes(const Call *call, uint32_t index, bool strided) {
    const PlanArgument *const *tensors = call->plan->tensors, *written = tensors[index];
    const KernelSlot *slots = call->slots + written->slot;
    const muntin_value *value = slots[TENSOR_ORIGIN].pointer;
    if (value->tensor.flags & MUNTIN_READ_ONLY) return refuse(call, written, NULL);
    if (strided && !may_write_strided(call, written)) return refuse(call, written, written);
    uint64_t low = slots[TENSOR_LOW].integer, high = slots[TENSOR_HIGH].integer;
    for (uint32_t i = index + 1; i < call->plan->tensor_count; i++) {
        const KernelSlot *other = call->slots + tensors[i]->slot;
        if (low < (uint64_t)other[TENSOR_HIGH].integer &&
            (uint64_t)other[TENSOR_LOW].integer < high &&
            !may_share_span(call, written, tensors[i]))
            return refuse(call, written, tensors[i]);
    }
    return BINDING_DONE;
}

Binding call_bind(const Call *call, const muntin_value *arguments, size_t count) {
    const Plan *plan = call->plan;
    Binder binder = {.slots = call->slots};
    if (!bind_items(&binder, &plan->arguments, arguments, count) ||
        binder.bits < plan->least_bits || binder.bits > plan->most_bits)
        return BINDING_MISMATCH;
    for (uint32_t i = 0; i < plan->written_count; i++) {
        Binding binding = admit_writes(call, i, binder.writes_strided);
        if (binding != BINDING_DONE) return binding;
    }
    return BINDING_DONE;
}
