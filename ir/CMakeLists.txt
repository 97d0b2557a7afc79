weft_layer(ir SOURCES binder.cpp buffer.cpp dlpack.cpp dtype.cpp evaluate.cpp facts.cpp fork_safe_mutex.cpp
                      formulas.cpp guards.cpp index_map.cpp layout.cpp plan.cpp report.cpp scalar.cpp signature.cpp
                      size.cpp size_text.cpp solver.cpp)
