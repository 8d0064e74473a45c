cmake_minimum_required(VERSION 3.21)
project(tutorial_swish LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)

if(PROJECT_IS_TOP_LEVEL)
  find_package(opsnn REQUIRED)
endif()

add_library(tutorial_swish MODULE tutorial_swish.cc)
target_link_libraries(tutorial_swish PRIVATE opsnn::opsnn)

add_executable(call_tutorial_swish main.c)
target_link_libraries(call_tutorial_swish PRIVATE opsnn::opsnn)

if(SKBUILD)
  install(TARGETS tutorial_swish LIBRARY DESTINATION opsnn_tutorial_swish)
elseif(PROJECT_IS_TOP_LEVEL)
  install(TARGETS tutorial_swish LIBRARY DESTINATION lib)
endif()
