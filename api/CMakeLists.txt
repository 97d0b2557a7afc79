weft_layer(api MLIR USES codegen ops runtime SOURCES compare.cpp function.cpp inspect.cpp jit.cpp variants.cpp)

get_property(layers GLOBAL PROPERTY WEFT_LAYERS)
get_property(public_includes GLOBAL PROPERTY WEFT_PUBLIC_INCLUDES)
add_library(weft SHARED)
target_link_libraries(weft PRIVATE ${layers} weft_llvm Threads::Threads)
target_include_directories(weft PUBLIC ${public_includes})
target_compile_definitions(weft_api PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
# Only Weft's own names leave the library, so a host may hold another LLVM.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(weft PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined LINKER:-z,nodelete
                                 LINKER:-Bsymbolic-functions LINKER:--icf=all)
set_target_properties(weft PROPERTIES LINK_DEPENDS ${exports})
