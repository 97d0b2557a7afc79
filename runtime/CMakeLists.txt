weft_layer(runtime USES formats
           SOURCES bound_call.cpp c_api.cpp cache.cpp call.cpp callable.cpp cpu_engine.cpp cuda_code.cpp
                   cuda_context.cpp cuda_driver.cpp cuda_engine.cpp cuda_graph.cpp engine.cpp executable.cpp overlap.cpp
                   prepared.cpp profiler.cpp ptx_compiler.cpp replays.cpp thread_pool.cpp variants.cpp)
target_link_libraries(weft_runtime PRIVATE Eigen3::Eigen)
set_source_files_properties(engine.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")
if(WEFT_NVTX_INCLUDE)
  set_source_files_properties(profiler.cpp PROPERTIES COMPILE_OPTIONS "-isystem;${WEFT_NVTX_INCLUDE}"
                                                      COMPILE_DEFINITIONS WEFT_NVTX)
endif()

weft_library(weft-runtime AS runtime LAYERS ir formats runtime)
