cmake_minimum_required(VERSION 3.21)
project(tutorial_add LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)

if(PROJECT_IS_TOP_LEVEL)
  find_package(opsnn REQUIRED)
endif()

add_library(tutorial_add SHARED tutorial_add.cc)
target_link_libraries(tutorial_add PUBLIC opsnn::opsnn)

if(SKBUILD)
  install(TARGETS tutorial_add LIBRARY DESTINATION opsnn_tutorial_add)
  install(FILES tutorial_add.h DESTINATION opsnn_tutorial_add)
  return()
endif()

add_library(broken_add MODULE broken_add.cc)
target_link_libraries(broken_add PRIVATE opsnn::opsnn)

add_executable(call_tutorial_add main.c)
target_link_libraries(call_tutorial_add PRIVATE tutorial_add)

if(PROJECT_IS_TOP_LEVEL)
  set_target_properties(tutorial_add PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tutorial_add LIBRARY DESTINATION lib)
  install(FILES tutorial_add.h DESTINATION include)
endif()
