add_executable(weft-call-overhead call_overhead.cpp ${PROJECT_SOURCE_DIR}/runtime/cuda_driver.cpp)
target_include_directories(weft-call-overhead PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(weft-call-overhead PRIVATE weft weft_fmt ${CMAKE_DL_LIBS})
