weft_layer(ops MLIR USES dialects
           SOURCES aliases.cpp builder.cpp creation.cpp elementwise.cpp functions.cpp indexing.cpp trace.cpp views.cpp)
