# weft_layer(NAME [MLIR] SOURCES ... USES ...) makes the object library weft_NAME from one folder.
# A layer sees the public headers of only those layers that it uses.
function(weft_layer name)
  cmake_parse_arguments(arg "MLIR" "" "SOURCES;USES" ${ARGN})
  add_library(weft_${name} OBJECT ${arg_SOURCES})
  target_include_directories(weft_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(weft_${name} PUBLIC include)
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
  list(TRANSFORM arg_USES PREPEND weft_)
  target_link_libraries(weft_${name} PUBLIC weft_fmt ${arg_USES})
  if(arg_MLIR)
    weft_use_mlir(weft_${name})
  endif()
endfunction()

# weft_library(NAME AS ALIAS LAYERS ...) makes and installs the shared library weft::ALIAS.
function(weft_library name)
  cmake_parse_arguments(arg "" "AS" "LAYERS" ${ARGN})
  add_library(${name} SHARED)
  add_library(weft::${arg_AS} ALIAS ${name})
  foreach(layer ${arg_LAYERS})
    target_link_libraries(${name} PRIVATE weft_${layer})
    if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/include)
      target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${layer}/include>)
    endif()
  endforeach()
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_features(${name} INTERFACE cxx_std_23)
  # Only Weft's own names leave the library, so a host may hold another LLVM.
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:-Bsymbolic-functions
                                      LINKER:--icf=all)
  if(NOT WEFT_SANITIZE)
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports} EXPORT_NAME ${arg_AS})
  install(TARGETS ${name} EXPORT weft INCLUDES DESTINATION include)

  set(library ${name})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/weft.pc.in ${PROJECT_BINARY_DIR}/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()

# One precompiled header serves every file that includes MLIR.
add_library(weft_pch OBJECT ${CMAKE_CURRENT_LIST_DIR}/precompiled.cpp)
target_link_libraries(weft_pch PUBLIC weft_llvm_headers weft_fmt)
target_precompile_headers(weft_pch PRIVATE ${CMAKE_CURRENT_LIST_DIR}/precompiled.h)
target_compile_options(weft_pch PRIVATE "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

function(weft_use_mlir target)
  target_link_libraries(${target} PUBLIC weft_llvm_headers)
  target_precompile_headers(${target} REUSE_FROM weft_pch)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>) # For ccache.
endfunction()
