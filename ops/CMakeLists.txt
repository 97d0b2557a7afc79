weft_layer(ops MLIR USES dialects
           SOURCES aliases.cpp attention.cpp builder.cpp creation.cpp cuda_function.cpp einsum.cpp elementwise.cpp
                   folds.cpp functions.cpp grouping.cpp histogram.cpp indexing.cpp maps.cpp parse.cpp products.cpp
                   reductions.cpp scans.cpp scatters.cpp segments.cpp selection.cpp sorting.cpp sparse.cpp
                   sparse_patterns.cpp trace.cpp views.cpp
                   linalg/importer.cpp linalg/scalars.cpp linalg/structured.cpp linalg/tensors.cpp)
