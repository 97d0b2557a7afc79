/* Runs the plan that prepare.c saved, on every second number from last to first, with no compiler in the process.
 *
 *   cc deploy.c $(pkg-config --cflags --libs weft-runtime) -o deploy && ./deploy smooth.plan */

#include <weft/c_runtime.h>

#include <stdio.h>
#include <stdlib.h>

static void check(weft_status status) {
  if (status != WEFT_OK) {
    fprintf(stderr, "%s\n", weft_last_error());
    exit(status);
  }
}

int main(int count, char** words) {
  weft_function* plan = nullptr;
  check(weft_plan_load(count > 1 ? words[1] : "smooth.plan", &plan));
  weft_options options = {.size = sizeof options};
  check(weft_plan_largest_workspace(plan, &options.workspace_bytes));
  options.workspace = malloc((size_t)options.workspace_bytes);

  float x[] = {0, -1, 8, -1, 16}, y[3], rate = 0.25F;
  int64_t length = 3, backwards = -2;
  weft_device cpu = {WEFT_CPU, 0};
  weft_dtype f32 = {WEFT_FLOAT, 32, 1};
  weft_tensor arguments[] = {{x, cpu, 1, f32, &length, &backwards, 4 * sizeof(float)},
                             {&rate, cpu, 0, f32, nullptr, nullptr, 0}};
  weft_tensor result = {y, cpu, 1, f32, &length, nullptr, 0};
  check(weft_run(plan, &(weft_call){arguments, 2, &result, 1}, &options));
  printf("%g %g %g\n", y[0], y[1], y[2]);
  free(options.workspace);
  weft_function_free(plan);
  return 0;
}
