if(CMAKE_CROSSCOMPILING)
  # The installed libraries are the host's, but Debian ships the sources beside them.
  set(OPSNN_GOOGLETEST_DIR /usr/src/googletest CACHE PATH "GoogleTest's sources")
  set(BUILD_GMOCK OFF CACHE BOOL "")
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory("${OPSNN_GOOGLETEST_DIR}" googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()
find_package(nlohmann_json REQUIRED)

# It faults on any instruction that the chosen processor lacks.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  find_program(OPSNN_QEMU_X86_64 qemu-x86_64)
endif()

# opsnn_add_test(NAME [OPTIMISED] SOURCES file... [LIBRARIES target...] [LABELS label...])
# Builds the GoogleTest program NAME_test and runs it as the test NAME. One without labels
# also runs on two emulated processors. Most have their loops in the libraries, so optimising them
# would only lengthen the build.
function(opsnn_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg OPTIMISED "" "SOURCES;LIBRARIES;LABELS")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE $<$<NOT:$<BOOL:${arg_OPTIMISED}>>:-O0>)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  # With that option ASan lets an impossible allocation fail, as it does without ASan.
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT 900
                       ENVIRONMENT ASAN_OPTIONS=allocator_may_return_null=1)
  if(NOT OPSNN_QEMU_X86_64 OR OPSNN_HOST_ISA_ONLY OR arg_LABELS)
    return()
  endif()
  foreach(processor Nehalem Haswell)  # No AVX; AVX2 but no AVX-512.
    add_test(NAME ${name}_on_${processor} COMMAND "${OPSNN_QEMU_X86_64}" -cpu ${processor}
                                                  "$<TARGET_FILE:${name}_test>" --gtest_brief=1)
    set_tests_properties(${name}_on_${processor} PROPERTIES LABELS emulated TIMEOUT 3600)
  endforeach()
  # Unlike a processor, qemu 7.2 flushes float16 subnormals along with fp32's. The tests that turn
  # flushing on are left to Nehalem, which converts in software, and to OPSNN_ISA=avx2 on real ones.
  set_property(TEST ${name}_on_Haswell PROPERTY ENVIRONMENT OPSNN_DISABLE=flush_subnormals
    "GTEST_FILTER=-*WithSubnormalsFlushed:*WithEachOptimisationDisabled/*_fp16*")
endfunction()

add_library(opsnn_test_support STATIC support/call.cc support/launch.cc support/number.cc
            support/operators.cc support/settings.cc support/tensor.cc)
target_include_directories(opsnn_test_support PUBLIC .)
target_link_libraries(opsnn_test_support PUBLIC opsnn::opsnn GTest::gtest)
if(OPSNN_HOST_ISA_ONLY)
  set_property(SOURCE support/settings.cc PROPERTY COMPILE_DEFINITIONS ONLY_ISA="${OPSNN_HOST_ISA}")
endif()

foreach(name executors first_use kernels known_values process refusals rounding runtime unaligned streamed)
  opsnn_add_test(${name} SOURCES api/${name}_test.cc LIBRARIES opsnn_test_support)
endforeach()

target_sources(runtime_test PRIVATE api/chip_test.cc api/virtual_memory_test.cc)
target_link_libraries(runtime_test PRIVATE ${CMAKE_DL_LIBS})

opsnn_add_test(misuse SOURCES api/bounds_test.cc api/handles_test.cc LIBRARIES opsnn_test_support)

# It counts comparisons, which the C API does not show.
opsnn_add_test(interleaving OPTIMISED SOURCES api/interleaving_test.cc ../src/core/interleaving.cc
               ../src/core/tensor.cc LIBRARIES opsnn_build_options)

if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  # The locks of a sanitizer or an emulator do not survive a fork beside busy threads.
  opsnn_add_test(fork SOURCES api/fork_test.cc LIBRARIES opsnn_test_support LABELS native)
  opsnn_add_test(large OPTIMISED SOURCES api/large_test.cc LIBRARIES opsnn_test_support
                 LABELS large)
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
