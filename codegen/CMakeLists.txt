# Choosing a schedule is plain data and needs no MLIR.
weft_layer(schedules USES ir
           SOURCES element_graph.cpp fold_schedule.cpp fold_states.cpp merge_reductions.cpp products.cpp
                   relax_scores.cpp sort_passes.cpp space.cpp split_fold.cpp split_segments.cpp tally.cpp tile_ranges.cpp
                   cpu/fold_schedule.cpp cpu/map_schedule.cpp cpu/product_schedule.cpp
                   cuda/fold_schedule.cpp cuda/map_schedule.cpp cuda/product_schedule.cpp)

weft_layer(codegen MLIR USES passes schedules
           SOURCES arithmetic.cpp casts.cpp complex.cpp cursor.cpp flatten.cpp flatten_folds.cpp flatten_indexing.cpp
                   flatten_products.cpp group_emitter.cpp indices.cpp kernel.cpp launches.cpp llvm_lowering.cpp
                   nested_fold.cpp pipeline.cpp reduce_emitter.cpp row_walker.cpp scan_emitter.cpp search.cpp
                   segment_emitter.cpp segment_part.cpp storage.cpp survey.cpp team.cpp tile.cpp tile_folds.cpp
                   tile_verdict.cpp transcendentals.cpp val.cpp
                   cpu/backend.cpp cpu/cpu_kernel.cpp cpu/fold_team.cpp cpu/image.cpp cpu/map_emitter.cpp
                   cpu/packing.cpp cpu/product_emitter.cpp cpu/vector_memory.cpp
                   cuda/backend.cpp cuda/entry_emitter.cpp cuda/externals.cpp cuda/fold_team.cpp cuda/gpu_async.cpp
                   cuda/gpu_kernel.cpp cuda/gpu_memory.cpp cuda/look_back.cpp cuda/map_emitter.cpp cuda/multiplier.cpp
                   cuda/nvrtc.cpp cuda/product_emitter.cpp cuda/product_epilogue.cpp cuda/product_items.cpp
                   cuda/product_loader.cpp cuda/ptx_mends.cpp cuda/ring.cpp cuda/sort_emitter.cpp
                   cuda/sort_network.cpp cuda/warp_sums.cpp)
if(WEFT_LIBDEVICE)
  set_source_files_properties(cuda/backend.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_LIBDEVICE="${WEFT_LIBDEVICE}"
                                                          OBJECT_DEPENDS ${WEFT_LIBDEVICE})
endif()
