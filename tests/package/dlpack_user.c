/* With DLPack's own header first, the C API takes its types. */

#include <dlpack/dlpack.h>

#include <weft/c.h>

#include <stdio.h>
#include <string.h>

int main(void) {
  const char* text = "func.func @f(%x: tensor<?xi32>) -> tensor<?xi32> { %y = arith.muli %x, %x : tensor<?xi32> return "
                     "%y : tensor<?xi32> }";
  int32_t x[] = {2, 3}, y[2];
  int64_t length = 2;
  DLTensor in = {x, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length, NULL, 0}, out = in;
  out.data = y;
  weft_function* function = NULL;
  if (weft_parse(text, strlen(text), NULL, &function) || weft_run(function, &(weft_call){&in, 1, &out, 1}, NULL))
    return puts(weft_last_error());
  printf("%d %d\n", y[0], y[1]);
  weft_function_free(function);
  return 0;
}
