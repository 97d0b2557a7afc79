#ifndef WEFT_C_H
#define WEFT_C_H

/* The whole C API: what makes programs, on top of what runs them. The rules at the top of c_runtime.h hold here too.
 * docs/c.md is its guide. */

#include <weft/c_runtime.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming) */

/* MLIR text: a weft.program, or a func.func of linalg on tensors. `file_name` is for messages, and may be null. */
weft_status weft_parse(const char* text, size_t size, const char* file_name, weft_function** function);
weft_status weft_load(const char* path, weft_function** function);

/* The program as MLIR text, which lives as long as the function. A plan has none. */
weft_status weft_program_text(const weft_function* function, const char** text);
/* What `weft explain` prints for the call's arguments. It is valid until this thread next calls this. */
weft_status weft_explain(const weft_function* function, const weft_call* call, const char* target, const char** text);

typedef struct {
  const char* name;
  int64_t low, high; /* Both are included. */
} weft_range;

/* Compiles all that calls with sizes in these ranges can need. The target is such as "cpu", "x86-64-v3" or "sm_90". */
weft_status weft_prepare(const weft_function* function, const weft_range* ranges, size_t count, const char* target,
                         weft_function** plan);

/* The code of this many recent programs stays loaded after their functions are freed. It starts at 1024. */
void weft_keep_programs(size_t count);

/* A program under construction. One thread uses it at a time, but that may change between calls.
 *
 * Its values live as long as it does. A call that makes one returns null if it fails, and so does every later one, so
 * it is enough to check the status of weft_builder_finish, which has the first failure's message. */
typedef struct weft_builder weft_builder;
/* A tensor, a number, a size, a text, a list, a combiner, or none. */
typedef struct weft_value weft_value;

weft_status weft_builder_new(const char* name, weft_builder** builder);
void weft_builder_free(weft_builder* builder);
weft_status weft_builder_status(const weft_builder* builder);
/* Puts the ops that follow down to this place in your language's source, for messages and profilers. */
void weft_builder_locate(weft_builder* builder, const char* file, unsigned line);
/* `results` is a tensor or a list of them. The builder must still be freed. */
weft_status weft_builder_finish(weft_builder* builder, weft_value* results, weft_function** function);

/* Adds an argument of a type such as "f32[n, m + 1]", or a scalar one such as "f32". */
weft_value* weft_input(weft_builder* builder, const char* name, const char* type);
weft_value* weft_bool(weft_builder* builder, int value);
weft_value* weft_int(weft_builder* builder, int64_t value);
weft_value* weft_float(weft_builder* builder, double value);
/* A dtype, a boundary rule, subscripts, or as a combiner the name of an op. */
weft_value* weft_text(weft_builder* builder, const char* text);
weft_value* weft_none(weft_builder* builder);
weft_value* weft_list(weft_builder* builder, weft_value* const* items, size_t count);
weft_value* weft_item(weft_builder* builder, weft_value* list, size_t index);
/* An operand that goes to the parameter of this name. */
weft_value* weft_named(weft_builder* builder, const char* name, weft_value* value);

/* Builds a combiner with the same builder. A state of one value is that value, and any other a list. It is called only
 * during a weft_op that uses it, perhaps several times. */
typedef weft_value* (*weft_combine)(weft_builder* builder, weft_value* earlier, weft_value* later, void* user);
weft_value* weft_combiner(weft_builder* builder, weft_combine combine, void* user);

/* Applies an op, named as in Python. Several results come back as a list. */
weft_value* weft_op(weft_builder* builder, const char* name, weft_value* const* operands, size_t count);
/* A line for each op, such as "softmax(x, axis=-1, offsets=none)". */
const char* weft_ops(void);

#ifndef __cplusplus
#define WEFT_VALUES(...) (weft_value*[]){__VA_ARGS__}, sizeof((weft_value*[]){__VA_ARGS__}) / sizeof(weft_value*)
#define WEFT_APPLY(builder, name, ...) weft_op(builder, name, WEFT_VALUES(__VA_ARGS__))
#define WEFT_LIST(builder, ...) weft_list(builder, WEFT_VALUES(__VA_ARGS__))
#endif

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
