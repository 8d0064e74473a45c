# What find_package(opsnn) reads.
include("${CMAKE_CURRENT_LIST_DIR}/opsnnTargets.cmake")

# A plug-in's loops are compiled in its own library, and CMake optimises nothing unless it is given
# a build type. Programs, and projects that choose a level themselves, are left alone.
if(NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
  set_property(TARGET opsnn::opsnn PROPERTY INTERFACE_COMPILE_OPTIONS
    "$<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:CXX>,$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>>:-O3>")
endif()
