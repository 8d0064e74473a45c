# The peer is compiled as the library's kernels are, for the processor that builds. It is a target
# of its own, since the demo's model lowers the optimisation of whatever links it.
add_library(opsnn_chain_loops OBJECT loops.cc)
target_compile_definitions(opsnn_chain_loops PRIVATE
                           $<TARGET_PROPERTY:opsnn_isa_${OPSNN_HOST_ISA},COMPILE_DEFINITIONS>)
target_link_libraries(opsnn_chain_loops PUBLIC opsnn_build_options PRIVATE opsnn_highway)
target_include_directories(opsnn_chain_loops PUBLIC ..)

add_library(opsnn_chains MODULE chains.cc)
target_link_libraries(opsnn_chains PRIVATE opsnn_chain_loops opsnn_demo_model OpenMP::OpenMP_CXX)
set_target_properties(opsnn_chains PROPERTIES LIBRARY_OUTPUT_DIRECTORY ..)
