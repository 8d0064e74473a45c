cmake_minimum_required(VERSION 3.21)
project(tutorial_sum LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

if(PROJECT_IS_TOP_LEVEL)
  find_package(opsnn REQUIRED)
endif()

add_library(tutorial_sum MODULE tutorial_sum.cc)
target_link_libraries(tutorial_sum PRIVATE opsnn::opsnn)

if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS tutorial_sum LIBRARY DESTINATION lib)
endif()
