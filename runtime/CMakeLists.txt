weft_layer(runtime USES formats
           SOURCES cache.cpp cpu_engine.cpp cuda_driver.cpp cuda_engine.cpp engine.cpp executable.cpp overlap.cpp ptx_compiler.cpp
                   thread_pool.cpp)
target_link_libraries(weft_runtime PRIVATE Eigen3::Eigen)
