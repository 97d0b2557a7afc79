weft_layer(ops MLIR USES dialects
           SOURCES aliases.cpp builder.cpp creation.cpp elementwise.cpp folds.cpp functions.cpp grouping.cpp
                   indexing.cpp reductions.cpp scans.cpp scatters.cpp segments.cpp selection.cpp sorting.cpp sparse.cpp
                   sparse_patterns.cpp trace.cpp views.cpp)
