cmake_minimum_required(VERSION 3.21)
project(opsnn VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Neural-network operators with the aclnn C API, for ordinary hardware")

option(OPSNN_BUILD_TESTS "Build the tests" OFF)
option(OPSNN_BUILD_EXAMPLES "Build the examples and the demo" OFF)
option(OPSNN_BUILD_BENCHMARKS "Build the benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Fusing is explicit, so that a result does not depend on what the optimiser saw.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)

find_package(OpenMP REQUIRED COMPONENTS CXX)
include(cmake/highway.cmake)
include(cmake/headers.cmake)

add_subdirectory(src)
include(cmake/install.cmake)

if(OPSNN_BUILD_TESTS)
  enable_testing()
endif()
add_subdirectory(bench)
if(OPSNN_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(OPSNN_BUILD_TESTS)
  add_subdirectory(tests)
endif()
