# What makes a development build quick: ccache, precompiled system headers and joined sources. The
# dev preset and `make python` include this after project().
include("${CMAKE_CURRENT_LIST_DIR}/join.cmake")

function(opsnn_targets_under folder result)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    opsnn_targets_under("${child}" more)
    list(APPEND targets ${more})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

function(opsnn_precompile)
  set(standard <algorithm> <array> <atomic> <cmath> <memory> <optional> <span> <string> <vector>)
  opsnn_targets_under("${PROJECT_SOURCE_DIR}" targets)
  foreach(target IN LISTS targets)
    get_target_property(options ${target} COMPILE_OPTIONS)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    # Not the kernels: GCC would forget the pragmas with which Highway silences false warnings.
    if(target MATCHES "^opsnn_portable|^_native$")
      target_precompile_headers(${target} PRIVATE ${standard})
    elseif(NOT "-O0" IN_LIST options OR NOT libraries STREQUAL "opsnn_test_support;GTest::gtest_main")
      # Not one of the tests that share their flags.
    elseif(first_test)
      target_precompile_headers(${target} REUSE_FROM ${first_test})
    else()
      target_precompile_headers(${target} PRIVATE <gtest/gtest.h> ${standard})
      set(first_test ${target})
    endif()
  endforeach()
endfunction()

# A build for all instruction sets is mostly made from nothing, so it joins what it can. This
# processor's own kernels are still compiled file by file, as in a release.
function(opsnn_join_for_all_isas)
  foreach(target opsnn_portable _native)
    if(TARGET ${target} AND "$ENV{ALL_ISAS}")
      opsnn_join_sources(${target})
    endif()
  endforeach()
  foreach(isa avx512 avx2 baseline)
    if(TARGET opsnn_isa_${isa} AND NOT isa STREQUAL OPSNN_HOST_ISA)
      opsnn_join_sources(opsnn_isa_${isa})
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL opsnn_join_for_all_isas)

# Precompiled headers would defeat any other compiler cache, and ccache unless it is told of them.
find_program(OPSNN_CCACHE ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER OR CMAKE_CXX_COMPILER_LAUNCHER MATCHES "^(.*/)?ccache$")
  if(OPSNN_CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${OPSNN_CCACHE}")
    add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
  endif()
  cmake_language(DEFER CALL opsnn_precompile)
endif()
