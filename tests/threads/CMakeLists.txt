# They reach beneath the C API, which does not show who runs a part.
file(GLOB threads CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/backend/cpu/threads/*.cc")
opsnn_add_test(threads SOURCES allowance_test.cc regions_test.cc ${threads}
               ../../src/backend/cpu/threads.cc ../../src/core/client.cc ../../src/core/fork.cc
               ../../src/core/parse.cc
               LIBRARIES opsnn_build_options OpenMP::OpenMP_CXX LABELS native)
if(OPSNN_ARCHER)  # See ../fuzz.
  set_property(TEST threads PROPERTY ENVIRONMENT "OMP_TOOL_LIBRARIES=${OPSNN_ARCHER}"
               TSAN_OPTIONS=ignore_noninstrumented_modules=1)
endif()
