# weft_layer(NAME [MLIR] SOURCES ... USES ...) makes the object library weft_NAME from one folder.
# A layer sees the public headers of only those layers that it uses.
function(weft_layer name)
  cmake_parse_arguments(arg "MLIR" "" "SOURCES;USES" ${ARGN})
  add_library(weft_${name} OBJECT ${arg_SOURCES})
  target_include_directories(weft_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(weft_${name} PUBLIC include)
    set_property(GLOBAL APPEND PROPERTY WEFT_PUBLIC_INCLUDES ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
  list(TRANSFORM arg_USES PREPEND weft_)
  target_link_libraries(weft_${name} PUBLIC weft_fmt ${arg_USES})
  if(arg_MLIR)
    weft_use_mlir(weft_${name})
  endif()
  set_property(GLOBAL APPEND PROPERTY WEFT_LAYERS weft_${name})
endfunction()

# One precompiled header serves every file that includes MLIR. It saves about 14 s for each.
add_library(weft_pch OBJECT ${CMAKE_CURRENT_LIST_DIR}/precompiled.cpp)
target_link_libraries(weft_pch PUBLIC weft_llvm_headers weft_fmt)
target_precompile_headers(weft_pch PRIVATE ${CMAKE_CURRENT_LIST_DIR}/precompiled.h)
target_compile_options(weft_pch PRIVATE "SHELL:-Xclang -fno-pch-timestamp")

function(weft_use_mlir target)
  target_link_libraries(${target} PUBLIC weft_llvm_headers)
  target_precompile_headers(${target} REUSE_FROM weft_pch)
endfunction()
