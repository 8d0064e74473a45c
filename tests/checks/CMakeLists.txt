# Checks of the sources and of what the build makes from them.
function(opsnn_add_check name script)
  add_test(NAME ${name} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${ARGN}
           COMMAND_EXPAND_LISTS)
endfunction()

add_library(opsnn_constants OBJECT constants.c)
target_link_libraries(opsnn_constants PRIVATE opsnn::opsnn)

set(public "${PROJECT_SOURCE_DIR}/include")
opsnn_add_check(layers layers.sh "${PROJECT_SOURCE_DIR}/src")
opsnn_add_check(headers headers.sh "${CMAKE_C_COMPILER}" "${CMAKE_CXX_COMPILER}" "${public}"
                "${OPSNN_FORWARDING_HEADERS}")
opsnn_add_check(exports exports.sh "${CMAKE_NM}" "$<TARGET_FILE:opsnn>")

# A sanitizer adds initialisers of its own, and programs built without it cannot load the library.
if(CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

opsnn_add_check(install install.sh "${CMAKE_COMMAND}" "${CMAKE_GENERATOR}" "${CMAKE_C_COMPILER}"
                "${PROJECT_BINARY_DIR}")

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" OR OPSNN_HOST_ISA_ONLY)
  return()
endif()

foreach(isa avx2 avx512)
  opsnn_add_check(symbols_${isa} isa_symbols.sh "${CMAKE_NM}" "${CMAKE_OBJDUMP}" ${isa}
                  "$<TARGET_OBJECTS:opsnn_isa_${isa}>")
endforeach()

# The quick part of the emulated tests, which every run has.
if(OPSNN_QEMU_X86_64)
  add_test(NAME known_values_without_avx
           COMMAND "${OPSNN_QEMU_X86_64}" -cpu Nehalem "$<TARGET_FILE:known_values_test>")
  add_test(NAME settings_without_avx
           COMMAND "${OPSNN_QEMU_X86_64}" -cpu Nehalem "$<TARGET_FILE:process_test>"
                   --gtest_filter=Settings.*)
else()
  message(STATUS "qemu-x86_64 is not installed: the tests on a processor without AVX are left out")
endif()
