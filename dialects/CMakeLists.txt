function(weft_tablegen output generator)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${WEFT_TBLGEN} -${generator} -I${WEFT_LLVM_ROOT}/include ${CMAKE_CURRENT_SOURCE_DIR}/weft.td
            --write-if-changed -o ${output}
    DEPENDS weft.td)
  set(generated ${generated} ${output} PARENT_SCOPE)
endfunction()
weft_tablegen(weft_dialect.h.inc gen-dialect-decls)
weft_tablegen(weft_dialect.cpp.inc gen-dialect-defs)
weft_tablegen(weft_types.h.inc gen-typedef-decls)
weft_tablegen(weft_types.cpp.inc gen-typedef-defs)
weft_tablegen(weft_attrs.h.inc gen-attrdef-decls)
weft_tablegen(weft_attrs.cpp.inc gen-attrdef-defs)
weft_tablegen(weft_ops.h.inc gen-op-decls)
weft_tablegen(weft_ops.cpp.inc gen-op-defs)
add_custom_target(weft_generated DEPENDS ${generated})

weft_layer(dialects MLIR USES formats
           SOURCES dialect.cpp externals.cpp fold_syntax.cpp indexing_syntax.cpp interpreter.cpp limits.cpp
                   module.cpp op_syntax.cpp program.cpp scalar_ops.cpp syntax.cpp verifiers.cpp)
target_include_directories(weft_dialects SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(weft_dialects weft_generated)
