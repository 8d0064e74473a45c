# Makes a target the whole library again, with the CUDA back end built by the C++ compiler for a
# runtime that runs grids on the host. That needs no part of CUDA.
set_source_files_properties(${OPSNN_CUDA_KERNELS} PROPERTIES LANGUAGE CXX)
function(opsnn_add_cuda_on_host target)
  target_sources(${target} PRIVATE ${OPSNN_CUDA_SOURCES} ${OPSNN_CUDA_KERNELS})
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE fake)
  opsnn_add_all_but_cuda(${target})
endfunction()
function(opsnn_add_all_but_cuda target)
  target_link_libraries(${target} PRIVATE opsnn_portable)
  foreach(isa avx512 avx2 neon baseline)
    if(TARGET opsnn_isa_${isa})
      target_sources(${target} PRIVATE $<TARGET_OBJECTS:opsnn_isa_${isa}>)
    endif()
  endforeach()
endfunction()
set_source_files_properties(fake/runtime.cc on_host_test.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# What any GPU must pass. The archives are named as files, so that they bring no library with them.
add_library(opsnn_cuda_cases OBJECT fixtures.cc device_test.cc)
target_compile_options(opsnn_cuda_cases PUBLIC -O0)
target_include_directories(opsnn_cuda_cases PUBLIC .. "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(opsnn_cuda_cases PUBLIC GTest::gtest nlohmann_json::nlohmann_json
                      $<TARGET_FILE:opsnn_sim_fixtures> $<TARGET_FILE:opsnn_test_support>)
add_dependencies(opsnn_cuda_cases opsnn_sim_fixtures opsnn_test_support)

# The back end and the fake runtime are always under the sanitizers here.
opsnn_add_test(cuda_on_host SOURCES on_host_test.cc fake/runtime.cc LIBRARIES opsnn_cuda_cases
               LABELS native)
opsnn_add_cuda_on_host(cuda_on_host_test)
set_target_properties(cuda_on_host_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(NOT CMAKE_CROSSCOMPILING)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(cuda_on_host_test PRIVATE ${sanitizers} -g1)
  target_link_options(cuda_on_host_test PRIVATE ${sanitizers})
endif()

# For tests/python/cuda. Built file by file, it also tells clang-tidy how to read each one.
if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_library(fake_cudart SHARED fake/runtime.cc)
  target_compile_options(fake_cudart PRIVATE -O0)
  target_include_directories(fake_cudart PRIVATE "${PROJECT_SOURCE_DIR}/src")
  add_library(opsnn_cuda_on_host SHARED)
  opsnn_add_cuda_on_host(opsnn_cuda_on_host)
  target_link_libraries(opsnn_cuda_on_host PRIVATE fake_cudart)
  target_link_options(opsnn_cuda_on_host PRIVATE
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
endif()

opsnn_add_test(cuda_missing SOURCES missing_test.cc LIBRARIES opsnn_test_support LABELS cuda)
target_compile_definitions(cuda_missing_test PRIVATE OPSNN_CUDA=$<BOOL:${OPSNN_CUDA}>)

add_library(opsnn_cuda_staging OBJECT EXCLUDE_FROM_ALL staging.cc)
target_link_libraries(opsnn_cuda_staging PRIVATE opsnn_build_options)

if(OPSNN_CUDA)
  # Not a test of ctest's, since it fails without a GPU. `make gpu-check` runs it.
  add_executable(cuda_on_gpu_test)
  target_link_libraries(cuda_on_gpu_test PRIVATE opsnn_cuda_cases opsnn::opsnn GTest::gtest_main)

  # The whole library again, with the queue of staging.cc in place of each one that it makes.
  add_library(opsnn_cuda_staged SHARED EXCLUDE_FROM_ALL)
  opsnn_add_all_but_cuda(opsnn_cuda_staged)
  target_link_libraries(opsnn_cuda_staged PRIVATE opsnn_cuda_staging
                        "-Wl,--whole-archive" opsnn_cuda "-Wl,--no-whole-archive")
  target_link_options(opsnn_cuda_staged PRIVATE "LINKER:--wrap=_ZN5opsnn4cuda8NewQueueEi"
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")

  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  add_test(NAME cuda_ptx COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/check_ptx.py"
                                 "${OPSNN_CUDA_OUTPUT}")
  set_tests_properties(cuda_ptx PROPERTIES LABELS cuda)
endif()
