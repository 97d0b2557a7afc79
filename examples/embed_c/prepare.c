/* Builds a moving average op by op, runs it, and saves a plan of it for deploy.c.
 *
 *   cc prepare.c $(pkg-config --cflags --libs weft) -o prepare && ./prepare smooth.plan */

#include <weft/c.h>

#include <stdio.h>
#include <stdlib.h>

static void check(weft_status status) {
  if (status != WEFT_OK) {
    fprintf(stderr, "%s\n", weft_last_error());
    exit(status);
  }
}

/* A state (a, b) stands for the step y -> a * y + b. This makes one step of two. */
static weft_value* compose(weft_builder* b, weft_value* earlier, weft_value* later, void*) {
  weft_value* keep = weft_item(b, later, 0);
  return WEFT_LIST(b, WEFT_APPLY(b, "multiply", weft_item(b, earlier, 0), keep),
                   WEFT_APPLY(b, "fma", weft_item(b, earlier, 1), keep, weft_item(b, later, 1)));
}

/* y[i] = (1 - rate) * y[i - 1] + rate * x[i] */
static weft_function* build() {
  weft_builder* b = nullptr;
  check(weft_builder_new("smooth", &b));
  weft_value* x = weft_input(b, "x", "f32[n]");
  weft_value* rate = weft_input(b, "rate", "f32");
  weft_value* steps = WEFT_LIST(b, WEFT_APPLY(b, "subtract", weft_int(b, 1), rate), WEFT_APPLY(b, "multiply", x, rate));
  weft_value* composed = WEFT_APPLY(b, "scan", steps, weft_combiner(b, compose, nullptr));
  weft_function* function = nullptr;
  check(weft_builder_finish(b, weft_item(b, composed, 1), &function));
  weft_builder_free(b);
  return function;
}

int main(int count, char** words) {
  weft_function* function = build();
  float x[] = {8, 8, 0, 0}, y[4], rate = 0.5F;
  int64_t length = 4, shape[WEFT_MAX_RANK];
  weft_device cpu = {WEFT_CPU, 0};
  weft_dtype f32 = {WEFT_FLOAT, 32, 1};
  weft_tensor arguments[] = {{x, cpu, 1, f32, &length, nullptr, 0}, {&rate, cpu, 0, f32, nullptr, nullptr, 0}}, result;
  weft_call call = {arguments, 2, &result, 1};
  check(weft_describe_results(function, &call, shape, nullptr));
  result.data = y;
  check(weft_run(function, &call, nullptr));
  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);

  weft_range range = {"n", 1, 4096};
  weft_function* plan = nullptr;
  check(weft_prepare(function, &range, 1, "cpu", &plan));
  check(weft_plan_save(plan, count > 1 ? words[1] : "smooth.plan"));
  weft_function_free(plan);
  weft_function_free(function);
  return 0;
}
