# The peer is compiled as the library's kernels are, for the processor that builds.
set(kernels opsnn_isa_${OPSNN_HOST_ISA})
add_library(opsnn_chains MODULE chains.cc loops.cc)
target_compile_definitions(opsnn_chains PRIVATE $<TARGET_PROPERTY:${kernels},COMPILE_DEFINITIONS>)
target_link_libraries(opsnn_chains PRIVATE
                      opsnn_workload opsnn_build_options opsnn_highway OpenMP::OpenMP_CXX)
set_target_properties(opsnn_chains PROPERTIES LIBRARY_OUTPUT_DIRECTORY ..)
