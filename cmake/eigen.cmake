# Defines opsnn_eigen: Eigen's headers, from 3.4 on. src/backend/cpu/linalg/eigen.h configures them.
include("${CMAKE_CURRENT_LIST_DIR}/header_library.cmake")
opsnn_obtain_headers(Eigen FOLDER Eigen MARKER src/Core/StlIterators.h SUFFIX eigen3
  PACKAGE libeigen3-dev VERSION 3.4.0
  URL "https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz"
  SHA256 8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)

add_library(opsnn_eigen INTERFACE)
target_include_directories(opsnn_eigen SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/eigen/include")
