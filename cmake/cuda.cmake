# The CUDA back end's sources and, with OPSNN_CUDA, their place in the library. Tests build the same
# sources for the host; see tests/cuda.
file(GLOB OPSNN_CUDA_SOURCES CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cc")
list(APPEND OPSNN_CUDA_SOURCES "${PROJECT_SOURCE_DIR}/src/registry/families/cuda.cc")
file(GLOB OPSNN_CUDA_KERNELS CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/backend/cuda/*.cu")

if(NOT OPSNN_CUDA)
  return()
endif()

find_package(CUDAToolkit 12 REQUIRED)
set(OPSNN_CUDA_ARCHITECTURES "80;90" CACHE STRING
    "The GPUs to compile for, from 80 up. The last one's PTX is kept for later chips")

# Fusing is explicit here too, and division and roots are IEEE's. Calling a host function from
# device code must be an error: nvcc would otherwise leave the caller out. 1675 is about GCC pragmas.
set(flags -std=c++20 -O2 --fmad=false --expt-relaxed-constexpr --resource-usage
    -Werror cross-execution-space-call --diag-error 20011,20014 --diag-suppress 1675
    -ccbin "${CMAKE_CXX_COMPILER}" -Xcompiler -fPIC
    -I "${PROJECT_SOURCE_DIR}/src" -I "${PROJECT_SOURCE_DIR}/include")
foreach(architecture IN LISTS OPSNN_CUDA_ARCHITECTURES)
  list(APPEND flags -gencode "arch=compute_${architecture},code=sm_${architecture}")
endforeach()
list(GET OPSNN_CUDA_ARCHITECTURES -1 newest)
list(APPEND flags -gencode "arch=compute_${newest},code=compute_${newest}")

# By hand, since CMake before 3.25.2 cannot ask nvcc for C++20. The PTX and ptxas's report stay in
# this folder, where a test reads them.
set(OPSNN_CUDA_OUTPUT "${PROJECT_BINARY_DIR}/cuda")
set(objects "")
foreach(source IN LISTS OPSNN_CUDA_KERNELS)
  cmake_path(GET source STEM name)
  set(folder "${OPSNN_CUDA_OUTPUT}/${name}")
  add_custom_command(OUTPUT "${folder}.o" DEPENDS "${source}" DEPFILE "${folder}.d" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E rm -rf "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND sh "${CMAKE_CURRENT_LIST_DIR}/logged.sh" "${folder}/ptxas.log"
            "${CUDAToolkit_NVCC_EXECUTABLE}" ${flags} --keep --keep-dir "${folder}"
            -MD -MF "${folder}.d" -c "${source}" -o "${folder}.o"
    COMMENT "Building CUDA object ${name}.o")
  list(APPEND objects "${folder}.o")
endforeach()

# The runtime is linked statically and opens the driver on first use, so the library loads anywhere.
add_library(opsnn_cuda STATIC ${OPSNN_CUDA_SOURCES} ${objects})
list(TRANSFORM OPSNN_CUDA_ARCHITECTURES REPLACE "[a-z]$" "" OUTPUT_VARIABLE capabilities)
list(JOIN capabilities "," capabilities)
target_compile_definitions(opsnn_cuda PRIVATE "OPSNN_CUDA_ARCHITECTURES=${capabilities}")
target_link_libraries(opsnn_cuda PRIVATE opsnn_build_options CUDA::cudart_static)
# All of it, since nothing else would make the linker prefer it to registry/without_cuda.cc.
target_link_libraries(opsnn PRIVATE "-Wl,--whole-archive" opsnn_cuda "-Wl,--no-whole-archive")
