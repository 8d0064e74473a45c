# Defines opsnn_highway: Google Highway's headers, from 1.0 on. We link none of its libraries.
include("${CMAKE_CURRENT_LIST_DIR}/header_library.cmake")
opsnn_obtain_headers(Highway FOLDER hwy MARKER per_target.h PACKAGE libhwy-dev VERSION 1.0.3
  URL "https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz"
  SHA256 566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)

add_library(opsnn_highway INTERFACE)
target_include_directories(opsnn_highway SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/highway/include")
# Highway's debug checks would need its library; AES is not a feature we test the processor for.
target_compile_definitions(opsnn_highway INTERFACE HWY_IS_DEBUG_BUILD=0 HWY_DISABLE_PCLMUL_AES)
