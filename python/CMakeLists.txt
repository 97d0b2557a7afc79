find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The package is assembled in build/python: the extension, its type stub, and links to the Python sources.
set(package ${CMAKE_BINARY_DIR}/python/weft)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
                    core/arrays.cpp core/dispatcher.cpp core/dlpack.cpp core/module.cpp core/sparse.cpp
                    core/tracing.cpp core/trees.cpp)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(_core PRIVATE weft Python::NumPy weft_fmt)
target_compile_options(_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>) # In nanobind's optionals.
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
nanobind_add_stub(_core_stub MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS _core)

# A wheel is the installed tree, inside the package's folder.
if(SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS _core LIBRARY DESTINATION .)
  install(FILES ${package}/_core.pyi DESTINATION .)
  install(FILES weft_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
endif()

file(MAKE_DIRECTORY ${package}/sparse ${package}/torch)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/weft weft/*.py weft/py.typed)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/weft/${source} ${package}/${source} SYMBOLIC)
endforeach()

# What pip would leave for PyTorch to find the back end by.
file(WRITE ${package}.dist-info/METADATA "Metadata-Version: 2.1\nName: weft\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${package}.dist-info/entry_points.txt "[torch_dynamo_backends]\nweft = weft.torch:backend\n")
