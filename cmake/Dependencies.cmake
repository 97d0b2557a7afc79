find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_path(WEFT_XXHASH_INCLUDE xxhash.h REQUIRED)

set(WEFT_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM and MLIR 22 are installed")
find_program(WEFT_TBLGEN mlir-tblgen PATHS ${WEFT_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)

# The archives are listed directly because Debian's CMake targets for MLIR pull in the shared LLVM, and two copies of
# LLVM in one process abort at start-up. The linker keeps only the members that are used.
file(GLOB mlir_archives ${WEFT_LLVM_ROOT}/lib/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "Test|CAPI|ExecutionEngine")
file(GLOB llvm_archives ${WEFT_LLVM_ROOT}/lib/libLLVM*.a)
find_library(WEFT_ZLIB libz.a REQUIRED)
find_library(WEFT_ZSTD libzstd.a REQUIRED)
add_library(weft_llvm_headers INTERFACE)
target_include_directories(weft_llvm_headers SYSTEM INTERFACE ${WEFT_LLVM_ROOT}/include)
add_library(weft_llvm INTERFACE)
target_link_libraries(weft_llvm INTERFACE weft_llvm_headers ${mlir_archives} ${llvm_archives} ${WEFT_ZLIB} ${WEFT_ZSTD}
                                          ${CMAKE_DL_LIBS})

# The CUDA toolkit is optional. Only libdevice and NVTX's header are taken from it; the driver and NVRTC are opened
# at run time.
set(cuda_roots $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /usr/lib/nvidia-cuda-toolkit)
find_file(WEFT_LIBDEVICE libdevice.10.bc PATHS ${cuda_roots} PATH_SUFFIXES nvvm/libdevice libdevice NO_DEFAULT_PATH)
find_path(WEFT_NVTX_INCLUDE nvtx3/nvToolsExt.h PATHS ${cuda_roots} PATH_SUFFIXES include)
if(NOT WEFT_LIBDEVICE)
  message(WARNING "No CUDA toolkit was found. Left out: GPU kernels that use f64 transcendentals, trigonometry, pow or "
                  "float remainders, NVTX ranges, and the ptxas checks. Everything else works, on a GPU too.")
endif()

add_library(weft_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
target_include_directories(weft_fmt SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
