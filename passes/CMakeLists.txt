weft_layer(passes MLIR USES dialects SOURCES cone.cpp fuse.cpp insert_copies.cpp kernel_axes.cpp plan_buffers.cpp simplify.cpp specialise.cpp)
