# Without a fuzzing build these only give clang-tidy their flags.
function(weft_fuzzer name)
  add_executable(weft-fuzz-${name} EXCLUDE_FROM_ALL fuzz.cpp ${name}.cpp)
  target_include_directories(weft-fuzz-${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(weft-fuzz-${name} PRIVATE ${ARGN})
  target_link_options(weft-fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

foreach(reader npy matrix_market plan cache)
  weft_fuzzer(${reader} weft_runtime weft_formats weft_ir)
endforeach()
weft_fuzzer(program weft)
