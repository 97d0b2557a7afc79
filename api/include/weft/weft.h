#pragma once

// The whole C++ interface. docs/cpp.md is its guide.

#include <weft/cache.h>
#include <weft/compare.h>
#include <weft/creation.h>
#include <weft/cuda_function.h>
#include <weft/elementwise.h>
#include <weft/function.h>
#include <weft/indexing.h>
#include <weft/jit.h>
#include <weft/matrix_market.h>
#include <weft/npy.h>
#include <weft/products.h>
#include <weft/reductions.h>
#include <weft/scans.h>
#include <weft/segments.h>
#include <weft/selection.h>
#include <weft/sorting.h>
#include <weft/sparse.h>
#include <weft/views.h>
