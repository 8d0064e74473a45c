find_package(nlohmann_json REQUIRED)

# The whole library again, with the CUDA back end built by the C++ compiler and linked to a runtime
# that runs grids on the host. It needs no part of CUDA.
add_library(fake_cudart SHARED fake/runtime.cc)
target_include_directories(fake_cudart PUBLIC fake PRIVATE "${PROJECT_SOURCE_DIR}/src")

add_library(opsnn_cuda_on_host SHARED ${OPSNN_CUDA_SOURCES} ${OPSNN_CUDA_KERNELS})
set_source_files_properties(${OPSNN_CUDA_KERNELS} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-xc++")
target_compile_options(opsnn_cuda_on_host PRIVATE -O0)
target_link_libraries(opsnn_cuda_on_host PRIVATE opsnn_portable fake_cudart)
target_link_options(opsnn_cuda_on_host PRIVATE
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
foreach(isa avx512 avx2 neon baseline)
  if(TARGET opsnn_isa_${isa})
    target_sources(opsnn_cuda_on_host PRIVATE $<TARGET_OBJECTS:opsnn_isa_${isa}>)
  endif()
endforeach()

# What any GPU must pass. The archives are named as files, so that they bring no library with them.
add_library(opsnn_cuda_cases OBJECT fixtures.cc device_test.cc)
target_compile_options(opsnn_cuda_cases PUBLIC -O0)
target_include_directories(opsnn_cuda_cases PUBLIC .. "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(opsnn_cuda_cases PUBLIC GTest::gtest nlohmann_json::nlohmann_json
                      $<TARGET_FILE:opsnn_sim_fixtures> $<TARGET_FILE:opsnn_test_support>)
add_dependencies(opsnn_cuda_cases opsnn_sim_fixtures opsnn_test_support)

opsnn_add_test(cuda_on_host SOURCES on_host_test.cc
               LIBRARIES opsnn_cuda_cases opsnn_cuda_on_host fake_cudart)

opsnn_add_test(cuda_missing SOURCES missing_test.cc LIBRARIES opsnn_test_support LABELS cuda)
target_compile_definitions(cuda_missing_test PRIVATE OPSNN_CUDA=$<BOOL:${OPSNN_CUDA}>)
target_compile_options(cuda_missing_test PRIVATE -O0)

if(OPSNN_CUDA)
  # Not a test of ctest's, since it fails without a GPU. `make gpu-check` runs it.
  add_executable(cuda_on_gpu_test)
  target_link_libraries(cuda_on_gpu_test PRIVATE opsnn_cuda_cases opsnn::opsnn GTest::gtest_main)

  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  add_test(NAME cuda_ptx COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/check_ptx.py"
                                 "${OPSNN_CUDA_OUTPUT}")
  set_tests_properties(cuda_ptx PROPERTIES LABELS cuda)
endif()
