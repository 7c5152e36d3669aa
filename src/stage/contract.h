/* Signatures: annotations, the dims in them, and the arguments that they are held against. */
#ifndef MUNTIN_STAGE_CONTRACT_H
#define MUNTIN_STAGE_CONTRACT_H

#include "stage/scope.h"

/* mt.Tensor[dtype, shape, strides]. A part, or an item of one, that is None matches anything. */
typedef struct Contract {
    const Value *dtype, *shape, *strides;
    bool is_row_major; /* as a memref type with no layout is: the shape settles every stride */
} Contract;

/* A named integer that signatures bind. Outside a function's body it is a variable of id 0. */
typedef struct Dim {
    const char *name;
    bool is_static;
    Wide multiple_of;
    Wide typical; /* what tiles are chosen for; 0 for the size in the call at hand */
    Sym variable;
} Dim;

/* What a call has bound a dim, or a dtype variable, to. */
typedef struct DimBinding {
    const char *name;
    const Value *value;
    const char *origin; /* "argument 'a', shape[0]" */
} DimBinding;

const Value *dim_new(Stage *stage, Dim wanted);
/* NULL unless the Sym is one dim and nothing else. */
const Dim *dim_of(Sym sym);
/* For an instruction's operand, which may be NULL, where dims stand for themselves. */
void require_no_dims(Stage *stage, const IrValue *operand);
/* In this frame alone; NULL if it is not bound. */
const DimBinding *frame_binding(const Frame *frame, const char *name, ValueKind kind);
/* Puts for each dim and dtype variable what the calls around here have bound it to. */
const Value *dims_resolve(Stage *stage, const Value *value);

/* Evaluates an annotation, a default or a class's constant, where its definition is. */
const Value *evaluate_formal(Stage *stage, const Definition *definition, const Node *node);
const Value *annotation_subscript(Stage *stage, const Value *builtin, const Value *index);
/* `a | b`; NULL when they are not annotations. */
const Value *annotation_union(Stage *stage, const Value *a, const Value *b);
/* NULL when the parameter has none that means anything to Muntin. A tuple is a union. */
const Value *annotation_of(Stage *stage, const Definition *definition, const Node *parameter);

/* Holds each value to its parameter's annotation, binds the frame's dims, and replaces the values
 * with ones that know as much as the annotations say. */
void apply_signature(Stage *stage, Frame *frame, const Node *parameters, const Value **values,
                     bool is_entry);
/* The same for a struct that has just been made. */
const Value *apply_fields(Stage *stage, const Value *record);

/* ---- The entry's arguments ---- */

/* Makes the program's parameters and patterns. */
Call arguments_import(Stage *stage, const Definition *entry, const muntin_value *arguments,
                      size_t count);
/* Specialises the program on an argument's number or extent, and gives the constant. NULL if the
 * number is neither. */
const Value *argument_pin(Stage *stage, Number number);
/* Notes that an annotation converts the number to a float, if it is an integer argument. */
void argument_note_float(Stage *stage, Number number);
/* What it comes to in the call at hand; SYM_NONE if it depends on more than the arguments. */
Sym arguments_guess(Stage *stage, Sym sym);
/* Whether that guess rests on an extent that a stand-in left open, which no call need ever have. */
bool arguments_invent(Stage *stage, Sym sym);
/* Specialises the program on the condition, and gives the constant; or, where arguments_guess
 * cannot tell, the condition. */
Sym arguments_settle(Stage *stage, Sym condition);
/* The same for a condition that costs little to leave open, as code for any size does. */
Sym arguments_decide(Stage *stage, Sym condition);
/* With each dim that has a typical size taken to have it. */
Sym arguments_typical(Stage *stage, Sym sym);
/* For a choice that is right either way: arguments_decide, on typical sizes. */
Sym arguments_prefer(Stage *stage, Sym condition);
/* As require_report, but where the call at hand would fail, it fails now. */
void arguments_require(Stage *stage, Sym condition, const Report *report);
void arguments_allow_in_place(Stage *stage, const Definition *entry);
/* Emits the return, and describes it in the signature. */
void result_export(Stage *stage, const Value *value);

#endif
