add_library(weft_native_ways OBJECT native_ways.cpp)
target_include_directories(weft_native_ways PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_native_ways PUBLIC weft weft_fmt)

add_executable(weft-call-overhead call_overhead.cpp ${PROJECT_SOURCE_DIR}/runtime/cuda_driver.cpp)
target_link_libraries(weft-call-overhead PRIVATE weft_native_ways ${CMAKE_DL_LIBS})
add_executable(weft-saved-call saved_call.cpp)
target_link_libraries(weft-saved-call PRIVATE weft_native_ways)
