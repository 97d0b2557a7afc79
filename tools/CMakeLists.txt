add_executable(weft_cli bench.cpp check.cpp compile.cpp flags.cpp inputs.cpp inspect.cpp limits.cpp loaded.cpp main.cpp
                        placement.cpp run.cpp settings.cpp timing.cpp)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft EXPORT_NAME cli INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS weft_cli EXPORT weft)
target_include_directories(weft_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_cli PRIVATE weft CLI11::CLI11 nlohmann_json::nlohmann_json weft_fmt)

# An executable cannot use the libraries' precompiled header, so the source is built as a library's would be.
add_library(weft_opt OBJECT opt.cpp)
weft_use_mlir(weft_opt)
target_link_libraries(weft_opt PUBLIC weft_codegen)
add_executable(weft-opt)
set_target_properties(weft_opt weft-opt PROPERTIES EXCLUDE_FROM_ALL $<BOOL:${SKBUILD}>)
target_link_libraries(weft-opt PRIVATE weft_opt weft_codegen weft_schedules weft_passes weft_dialects weft_formats weft_ir weft_llvm)
