weft_layer(api MLIR USES codegen ops runtime
           SOURCES compare.cpp compiler.cpp difference.cpp function.cpp inspect.cpp jit.cpp jit_state.cpp prepare.cpp
                   recent.cpp reproducer.cpp c/builder.cpp c/functions.cpp c/op_table.cpp c/ops.cpp c/values.cpp)

weft_library(weft AS weft LAYERS ir formats dialects ops passes schedules codegen runtime api)
target_link_libraries(weft PRIVATE weft_llvm)
