#ifndef WEFT_C_RUNTIME_H
#define WEFT_C_RUNTIME_H

/* The part of the C API that runs programs. It is in libweft and, without the compiler, in libweft-runtime; link one.
 *
 * Errors     No exception, abort or exit crosses this interface. A call that fails leaves its outputs as they were,
 *            except that a run may have written part of its results.
 * Ownership  Nothing that you pass in is kept after the call, but a GPU uses buffers until its stream has run the work.
 *            Handles are yours to free. Strings that come back are Weft's.
 * Threads    Any thread may make any call, and many may use one function at once.
 * Versions   A program built against this header runs with any later library. */

#include <weft/dlpack.h>

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming, performance-enum-size) */

/* It rises when something is added. The library is new enough if weft_api_version() >= WEFT_API_VERSION. */
#define WEFT_API_VERSION 1
int weft_api_version(void);
/* The release, such as "0.1.0". */
const char* weft_version(void);

typedef enum {
  WEFT_OK = 0,
  WEFT_BAD_INPUT = 2,
  WEFT_DEVICE_ERROR = 3, /* A device is missing or has failed, or memory ran out. */
  WEFT_INTERNAL_ERROR = 4
} weft_status;

/* The message of this thread's last failure. It is valid until the next. */
const char* weft_last_error(void);

/* A program that can be run: one that compiles as calls need it, or a plan. */
typedef struct weft_function weft_function;
/* Null is allowed. Work that is still queued is not harmed. */
void weft_function_free(weft_function* function);

/* A plan holds machine code: trust it as you would a library. */
weft_status weft_plan_load(const char* path, weft_function** plan);
weft_status weft_plan_decode(const void* bytes, size_t size, weft_function** plan);
weft_status weft_plan_save(const weft_function* plan, const char* path);
/* A workspace of this many bytes serves every call of the plan. */
weft_status weft_plan_largest_workspace(const weft_function* plan, int64_t* bytes);

#define WEFT_MAX_RANK 8

typedef struct {
  const char* name; /* It lives as long as the function. */
  weft_dtype dtype;
  int32_t ndim;
  /* A scalar argument is passed as a tensor of no axes on the CPU, of any dtype that holds its value. */
  int32_t is_scalar;
  int32_t is_written;
} weft_parameter;

size_t weft_argument_count(const weft_function* function);
size_t weft_result_count(const weft_function* function);
weft_status weft_argument(const weft_function* function, size_t index, weft_parameter* argument);
weft_status weft_result(const weft_function* function, size_t index, weft_parameter* result);

/* A call releases its workspace as soon as its kernels are queued, so a GPU's memory may then be reused only in the
 * order of the stream. Both functions run on the calling thread. `allocate` returns null if it has no memory. */
typedef struct {
  void* (*allocate)(void* user, size_t bytes, weft_device device, void* stream);
  void (*release)(void* user, void* data, size_t bytes, weft_device device, void* stream);
  void* user;
} weft_allocator;

/* Zero is the default of every member but the first. Null options are all defaults. */
typedef struct {
  size_t size;   /* sizeof(weft_options) */
  void* stream;  /* A CUstream or cudaStream_t. */
  void* context; /* The stream's CUcontext, unless that is the device's primary one. */
  void* workspace;
  int64_t workspace_bytes;
  weft_allocator allocator; /* Gives the workspace, if there is none above. Otherwise Weft's own pool does. */
  weft_device device;       /* Where a program with no tensor arguments runs. Any other runs where those are. */
} weft_options;

/* A call: the arguments in order, and a buffer for each result. */
typedef struct {
  const weft_tensor* arguments;
  size_t argument_count;
  weft_tensor* results;
  size_t result_count;
} weft_call;

/* Fills in each result as a row-major tensor with no data. `shapes` has room for WEFT_MAX_RANK sizes for each, and they
 * point into it. The arguments need no data, but for scalars. */
weft_status weft_describe_results(const weft_function* function, const weft_call* call, int64_t* shapes,
                                  const weft_options* options);
/* Compiles and loads what the call needs, and gives its workspace's size unless `workspace_bytes` is null. Code depends
 * on strides and alignment, so pass the real buffers. */
weft_status weft_compile(const weft_function* function, const weft_call* call, const weft_options* options,
                         int64_t* workspace_bytes);
/* Compiles if need be, and runs. On a GPU it only queues work, and can be captured in a CUDA graph. Results may have
 * any strides, but must not overlap the arguments. It also reports a bad index that this thread's earlier kernels
 * found. */
weft_status weft_run(const weft_function* function, const weft_call* call, const weft_options* options);
/* A result whose size depends on data is described at its largest. This waits for the stream, and shrinks the shapes of
 * such results to what was filled. One that shrinks along another axis than its first must have strides. */
weft_status weft_trim(const weft_function* function, const weft_call* call, const weft_options* options);
/* Waits for the stream, and reports a bad index that this thread's kernels found. */
weft_status weft_synchronize(weft_device device, const weft_options* options);

/* NOLINTEND(modernize-use-using, readability-identifier-naming, performance-enum-size) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
