cmake_minimum_required(VERSION 3.21)
project(tutorial_gemm LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

if(PROJECT_IS_TOP_LEVEL)
  find_package(opsnn REQUIRED)
endif()

add_library(tutorial_gemm MODULE tutorial_gemm.cc)
target_link_libraries(tutorial_gemm PRIVATE opsnn::opsnn)

if(SKBUILD)
  install(TARGETS tutorial_gemm LIBRARY DESTINATION opsnn_tutorial_gemm)
  return()
endif()

add_library(broken_gemm MODULE broken_gemm.cc)
target_link_libraries(broken_gemm PRIVATE opsnn::opsnn)

if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS tutorial_gemm LIBRARY DESTINATION lib)
endif()
