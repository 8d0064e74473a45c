# Defines opsnn_highway: Google Highway's headers. We link none of its libraries.
# Tried in order: an installed copy, the system's package unpacked here, a pinned download.
set(unpacked "${PROJECT_BINARY_DIR}/highway")

# Releases before 1.0 are too old, and have no hwy/per_target.h.
macro(opsnn_look_for_highway)
  find_path(OPSNN_HIGHWAY_DIR hwy/per_target.h ${ARGN} DOC "The folder that holds hwy/highway.h")
endmacro()

opsnn_look_for_highway()

find_program(OPSNN_APT_GET apt-get)
if(NOT OPSNN_HIGHWAY_DIR AND OPSNN_APT_GET)
  message(STATUS "Highway is not installed: unpacking libhwy-dev into the build folder")
  # Private package lists need no root, and work where the system's were never fetched.
  file(MAKE_DIRECTORY "${unpacked}/lists/partial")
  set(apt "${OPSNN_APT_GET}" -qq -o "Dir::State::lists=${unpacked}/lists"
          -o "Dir::Cache=${unpacked}" -o Debug::NoLocking=1)
  execute_process(COMMAND ${apt} update OUTPUT_QUIET ERROR_QUIET)
  execute_process(COMMAND ${apt} download libhwy-dev WORKING_DIRECTORY "${unpacked}"
                  OUTPUT_QUIET ERROR_QUIET)
  file(GLOB packages "${unpacked}/libhwy-dev*.deb")
  foreach(package IN LISTS packages)
    execute_process(COMMAND dpkg-deb --extract "${package}" "${unpacked}")
  endforeach()
  opsnn_look_for_highway(PATHS "${unpacked}/usr/include" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endif()

if(NOT OPSNN_HIGHWAY_DIR)
  set(OPSNN_HIGHWAY_URL "https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz"
      CACHE STRING "Where to get Highway 1.0.3 when it is not installed")
  message(STATUS "Highway is not installed: downloading ${OPSNN_HIGHWAY_URL}")
  file(DOWNLOAD "${OPSNN_HIGHWAY_URL}" "${unpacked}/highway.tar.gz" STATUS outcome TLS_VERIFY ON)
  list(GET outcome 0 failed)
  if(failed)
    message(FATAL_ERROR "Could not download Highway (${outcome}). Install its headers, or pass "
                        "-DOPSNN_HIGHWAY_DIR=<the folder that holds hwy/highway.h>.")
  endif()
  file(SHA256 "${unpacked}/highway.tar.gz" hash)
  if(NOT hash STREQUAL "566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e")
    message(FATAL_ERROR "${OPSNN_HIGHWAY_URL} is not Highway 1.0.3: its SHA-256 is ${hash}")
  endif()
  file(ARCHIVE_EXTRACT INPUT "${unpacked}/highway.tar.gz" DESTINATION "${unpacked}")
  opsnn_look_for_highway(PATHS "${unpacked}/highway-1.0.3" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endif()

# Reached through a link, because the folder may be /usr/include, which a cross compiler must not
# search.
file(MAKE_DIRECTORY "${unpacked}/include")
file(CREATE_LINK "${OPSNN_HIGHWAY_DIR}/hwy" "${unpacked}/include/hwy" SYMBOLIC)
add_library(opsnn_highway INTERFACE)
target_include_directories(opsnn_highway SYSTEM INTERFACE "${unpacked}/include")
# Highway's debug checks would need its library; AES is not a feature we test the processor for.
target_compile_definitions(opsnn_highway INTERFACE HWY_IS_DEBUG_BUILD=0 HWY_DISABLE_PCLMUL_AES)
