weft_layer(passes MLIR USES dialects
           SOURCES composer.cpp cone.cpp fuse.cpp hint_expands.cpp insert_copies.cpp kernel_axes.cpp padding.cpp
                   plan_buffers.cpp plan_contracts.cpp resolve_indices.cpp simplify.cpp sort_scatters.cpp
                   specialise.cpp straighten_products.cpp streams.cpp weigher.cpp widen_statistics.cpp)
