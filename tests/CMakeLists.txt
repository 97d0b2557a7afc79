# The emulator uses the shared LLVM, which also shows that libweft's own copy stays out of a host's way.
find_library(WEFT_SHARED_LLVM LLVM-22 PATHS ${WEFT_LLVM_ROOT}/lib REQUIRED)
find_library(WEFT_BOOST_CONTEXT boost_context REQUIRED)
add_library(weft-emulator SHARED emulator/async.cpp emulator/driver.cpp emulator/grid.cpp emulator/intrinsics.cpp
                                 emulator/memory.cpp emulator/module.cpp emulator/tensor_cores.cpp)
target_include_directories(weft-emulator PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(weft-emulator PRIVATE weft_llvm_headers ${WEFT_SHARED_LLVM} ${WEFT_BOOST_CONTEXT} weft_fmt)

find_package(Catch2 REQUIRED)
add_library(weft_catch_main OBJECT catch_main.cpp)
target_include_directories(weft_catch_main PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_catch_main PUBLIC Catch2::Catch2)
target_compile_options(weft_catch_main PUBLIC -O0)

add_executable(weft-unit-tests unit/schedules_test.cpp unit/sizes_test.cpp unit/solver_test.cpp)
target_link_libraries(weft-unit-tests PRIVATE weft_catch_main weft_schedules weft_ir)
add_executable(weft-emulator-tests emulator/emulator_test.cpp)
target_link_libraries(weft-emulator-tests PRIVATE weft_catch_main weft-emulator)
add_executable(weft-api-tests cpp/api_test.cpp cpp/c_api_test.cpp cpp/folds_test.cpp cpp/hardware_test.cpp
                              cpp/main.cpp cpp/maps_test.cpp cpp/products_test.cpp cpp/sparse_test.cpp cpp/support.cpp
                              cpp/threads_test.cpp)
target_include_directories(weft-api-tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(weft-api-tests PRIVATE weft Catch2::Catch2 Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(weft-api-tests PRIVATE -O0)

add_test(NAME unit COMMAND weft-unit-tests)
add_test(NAME emulator COMMAND weft-emulator-tests)
add_test(NAME api-cpu COMMAND weft-api-tests "~[hardware]")
add_test(NAME api-emulator COMMAND weft-api-tests "[device]~[large]")
add_test(NAME api-emulator-sm80 COMMAND weft-api-tests "[products]")
set(emulated "WEFT_TEST_DEVICE=cuda;WEFT_EMBED_LLVM=1;WEFT_CUDA_DRIVER=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libweft-emulator.so")
set_tests_properties(api-emulator PROPERTIES ENVIRONMENT "${emulated};WEFT_EMULATOR_DEVICES=2")
set_tests_properties(api-emulator-sm80 PROPERTIES ENVIRONMENT "${emulated};WEFT_EMULATOR_SM=80")
add_test(NAME api-gpu COMMAND weft-api-tests "[device],[hardware]")
set_tests_properties(api-gpu PROPERTIES ENVIRONMENT WEFT_TEST_DEVICE=cuda SKIP_RETURN_CODE 77)
add_test(NAME lit COMMAND ${CMAKE_BINARY_DIR}/venv/bin/lit -sv ${CMAKE_CURRENT_SOURCE_DIR}/lit
                          --param build=${CMAKE_BINARY_DIR} --param llvm=${WEFT_LLVM_ROOT})

if(WEFT_NVTX_INCLUDE)
  add_library(weft-nvtx-recorder MODULE nvtx_recorder.cpp)
  target_include_directories(weft-nvtx-recorder SYSTEM PRIVATE ${WEFT_NVTX_INCLUDE})
endif()

add_subdirectory(fuzz)

# tests/package builds these against the installed package. This only gives clang-tidy their flags.
add_library(weft_linted OBJECT EXCLUDE_FROM_ALL package/other_llvm.cpp package/dlpack_user.c
            ../examples/calculator/calculator.cpp ../examples/embed_c/deploy.c ../examples/embed_c/prepare.c)
set_source_files_properties(package/dlpack_user.c PROPERTIES COMPILE_OPTIONS -std=c99)
target_link_libraries(weft_linted PRIVATE weft weft_llvm_headers)

add_executable(weft-example-saxpy ${PROJECT_SOURCE_DIR}/examples/saxpy.cpp)
target_link_libraries(weft-example-saxpy PRIVATE weft)
add_test(NAME example COMMAND weft-example-saxpy)
set_tests_properties(example PROPERTIES PASS_REGULAR_EXPRESSION "11 22 33 44")
