#ifndef WEFT_DLPACK_H
#define WEFT_DLPACK_H

/* DLPack's tensor, for C and C++. If dlpack.h was included first, these are its own types; otherwise they are laid out
 * and named as its are, so a pointer to a DLTensor may be cast to one. */

#include <stdint.h>

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming, performance-enum-size) */

#ifdef DLPACK_DLPACK_H_
typedef DLDevice weft_device;
typedef DLDataType weft_dtype;
typedef DLTensor weft_tensor;
#else
typedef struct {
  int32_t device_type, device_id;
} weft_device;

typedef struct {
  uint8_t code, bits;
  uint16_t lanes; /* Always 1. */
} weft_dtype;

typedef struct {
  void* data;
  weft_device device;
  int32_t ndim;
  weft_dtype dtype;
  int64_t* shape;
  int64_t* strides;     /* In elements, of either sign. Null means row-major. */
  uint64_t byte_offset; /* From data to the element at position zero. */
} weft_tensor;
#endif

/* Values of device_type. Pinned memory counts as the CPU's, and managed memory as the GPU's. */
enum { WEFT_CPU = 1, WEFT_CUDA = 2, WEFT_PINNED = 3, WEFT_MANAGED = 13 };
/* Values of code. A bool has 8 bits. */
enum {
  WEFT_INT = 0,
  WEFT_UINT = 1,
  WEFT_FLOAT = 2,
  WEFT_BFLOAT = 4,
  WEFT_COMPLEX = 5,
  WEFT_BOOL = 6,
  WEFT_F8E4M3 = 10,
  WEFT_F8E5M2 = 12
};

/* NOLINTEND(modernize-use-using, readability-identifier-naming, performance-enum-size) */

#endif
