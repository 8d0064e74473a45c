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
add_library(opsnn_workload STATIC EXCLUDE_FROM_ALL workload/optimizers.cc workload/workload.cc)
target_include_directories(opsnn_workload PUBLIC ../examples/demo PRIVATE ../tests)
target_link_libraries(opsnn_workload PUBLIC opsnn::opsnn opsnn_limits PRIVATE OpenMP::OpenMP_CXX)

# What only C can do for `opsnn bench`, which does all the timing and reporting.
if(OPSNN_BUILD_BENCHMARKS)
  add_executable(opsnn_allocations allocations.cc)
  target_link_libraries(opsnn_allocations PRIVATE opsnn_workload)
  add_library(opsnn_optimizer_steps MODULE optimizer_steps.cc)
  target_link_libraries(opsnn_optimizer_steps PRIVATE opsnn_workload)
  add_library(opsnn_demo_step MODULE demo_step.cc)
  target_link_libraries(opsnn_demo_step PRIVATE opsnn_demo_model)
  add_library(opsnn_small_operators MODULE small_operators.cc)
  target_link_libraries(opsnn_small_operators PRIVATE opsnn_demo_model)

  add_subdirectory(chains)

  add_custom_target(opsnn_benchmarks)
  add_dependencies(opsnn_benchmarks opsnn_allocations opsnn_optimizer_steps opsnn_demo_step
                   opsnn_small_operators opsnn_chains)
  configure_file(opsnn_bench.in opsnn_bench @ONLY USE_SOURCE_PERMISSIONS)
endif()
