# The bare loops that speed is measured against. They use nothing of the library.
add_library(opsnn_limits STATIC EXCLUDE_FROM_ALL limits/compute.cc limits/memory.cc)
target_include_directories(opsnn_limits PUBLIC .)
target_link_libraries(opsnn_limits PRIVATE OpenMP::OpenMP_CXX)

if(OPSNN_BUILD_TESTS)
  add_executable(opsnn_limits_test limits/memory_test.cc)
  target_link_libraries(opsnn_limits_test PRIVATE opsnn_limits)
  add_test(NAME limits.memory COMMAND opsnn_limits_test)
endif()

# Optimizer steps over synthetic data, shared by the demo and the benchmarks.
add_library(opsnn_workload STATIC EXCLUDE_FROM_ALL
            workload/client.cc workload/optimizers.cc workload/workload.cc)
target_link_libraries(opsnn_workload PUBLIC opsnn::opsnn opsnn_limits PRIVATE OpenMP::OpenMP_CXX)

if(OPSNN_BUILD_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(opsnn_bench allocations.cc main.cc targets.cc)
  target_link_libraries(opsnn_bench PRIVATE opsnn_workload benchmark::benchmark)

  add_subdirectory(chains)
  add_library(opsnn_demo_step MODULE demo_step.cc)
  target_link_libraries(opsnn_demo_step PRIVATE opsnn_demo_model)
endif()
