add_library(opsnn_random_calls STATIC arguments.cc random_call.cc trial.cc)
target_link_libraries(opsnn_random_calls PUBLIC opsnn_test_support
                      PRIVATE nlohmann_json::nlohmann_json)

opsnn_add_test(hostile OPTIMISED SOURCES hostile_test.cc LIBRARIES opsnn_random_calls)
opsnn_add_test(concurrency OPTIMISED SOURCES concurrency_test.cc LIBRARIES opsnn_random_calls)
opsnn_add_test(shortage OPTIMISED SOURCES shortage_test.cc heap.cc LIBRARIES opsnn_random_calls)
# A sanitizer holds freed memory back, and under an emulator the calls take too long.
if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  opsnn_add_test(long_life OPTIMISED SOURCES long_life_test.cc heap.cc LIBRARIES opsnn_random_calls
                 LABELS native)
endif()

# Archer tells ThreadSanitizer how libomp orders its threads.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  cmake_path(GET OpenMP_omp_LIBRARY PARENT_PATH beside_libomp)
  find_library(OPSNN_ARCHER archer HINTS "${beside_libomp}" REQUIRED)
  set_property(TEST concurrency PROPERTY ENVIRONMENT "OMP_TOOL_LIBRARIES=${OPSNN_ARCHER}"
               TSAN_OPTIONS=ignore_noninstrumented_modules=1)
endif()

if(OPSNN_BUILD_FUZZER)
  add_executable(fuzz_operators fuzz_operators.cc)
  target_link_libraries(fuzz_operators PRIVATE opsnn_random_calls -fsanitize=fuzzer)
  # Checks, planners and drivers guide it. Counters in the vector loops would only slow it.
  target_compile_options(opsnn_portable PRIVATE -fsanitize=fuzzer-no-link)
  foreach(isa avx512 avx2 neon baseline)
    if(TARGET opsnn_isa_${isa})
      target_compile_options(opsnn_isa_${isa} PRIVATE -fno-sanitize-address-use-after-scope
                             -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)
    endif()
  endforeach()
endif()
