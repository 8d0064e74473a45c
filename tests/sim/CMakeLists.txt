add_library(opsnn_sim_fixtures STATIC fixtures.cc)
target_link_libraries(opsnn_sim_fixtures PUBLIC opsnn_test_support nlohmann_json::nlohmann_json)
target_compile_options(opsnn_sim_fixtures PUBLIC -O0)

# The plug-ins under test are the examples.
if(NOT TARGET tutorial_add)
  add_subdirectory("${PROJECT_SOURCE_DIR}/examples/plugins" plugins)
endif()
add_dependencies(opsnn_sim_fixtures tutorial_add broken_add tutorial_swish tutorial_gemm broken_gemm
                 tutorial_sum)
target_compile_definitions(opsnn_sim_fixtures INTERFACE
  TUTORIAL_ADD="$<TARGET_FILE:tutorial_add>" BROKEN_ADD="$<TARGET_FILE:broken_add>"
  TUTORIAL_GEMM="$<TARGET_FILE:tutorial_gemm>" BROKEN_GEMM="$<TARGET_FILE:broken_gemm>"
  TUTORIAL_SUM="$<TARGET_FILE:tutorial_sum>"
  TUTORIAL_SWISH="$<TARGET_FILE:tutorial_swish>" OPSNN_LIBRARY="$<TARGET_FILE:opsnn>")

# Separate programs, because a registered operator stays for the life of its process.
foreach(name agreement findings matrix_plugins plans plugins streams trace)
  opsnn_add_test(sim_${name} SOURCES ${name}_test.cc LIBRARIES opsnn_sim_fixtures)
endforeach()
