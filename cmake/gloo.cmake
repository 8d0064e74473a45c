# Defines opsnn_gloo if Gloo can be had: an installed copy, or else the system's packages, unpacked
# here. The libraries of those go into OPSNN_GLOO_BUNDLE, a folder that is installed beside ours.
# Without Gloo everything still builds, and the collectives say what to install.
include("${CMAKE_CURRENT_LIST_DIR}/header_library.cmake")

function(opsnn_bundle_gloo unpacked bundle)
  file(GLOB libraries "${unpacked}/usr/lib/lib*.so.*" "${unpacked}/usr/lib/*-gnu/lib*.so.*"
                      "${unpacked}/lib/*-gnu/lib*.so.*")
  file(MAKE_DIRECTORY "${bundle}")
  # A link has the name by which its library is loaded, and a wheel cannot hold links.
  foreach(library IN LISTS libraries)
    if(IS_SYMLINK "${library}" AND EXISTS "${library}")
      cmake_path(GET library FILENAME name)
      file(COPY_FILE "${library}" "${bundle}/${name}" ONLY_IF_DIFFERENT)
    endif()
  endforeach()
  file(GLOB notices "${unpacked}/usr/share/doc/*/copyright")
  foreach(notice IN LISTS notices)
    string(REGEX REPLACE ".*/([^/]+)/copyright$" "\\1" package "${notice}")
    file(COPY_FILE "${notice}" "${bundle}/${package}.copyright" ONLY_IF_DIFFERENT)
  endforeach()
endfunction()

function(opsnn_find_gloo)
  set(unpacked "${PROJECT_BINARY_DIR}/gloo")
  set(header OPSNN_GLOO_DIR gloo/transport/tcp/device.h DOC "The folder that holds gloo/")
  set(library OPSNN_GLOO_LIBRARY libgloo.so DOC "Gloo's shared library")
  if(NOT CMAKE_CROSSCOMPILING)  # It would find the host's. Set both variables by hand.
    find_path(${header})
    find_library(${library})
    if((NOT OPSNN_GLOO_DIR OR NOT OPSNN_GLOO_LIBRARY) AND OPSNN_APT_GET)
      message(STATUS "Gloo is not installed: unpacking libgloo-dev into the build folder")
      opsnn_unpack_packages("${unpacked}" libgloo-dev WITH_NEEDS_OF libgloo0)
      unset(OPSNN_GLOO_DIR CACHE)
      unset(OPSNN_GLOO_LIBRARY CACHE)
      find_path(${header} PATHS "${unpacked}/usr/include" NO_DEFAULT_PATH)
      find_library(${library} PATHS "${unpacked}/usr/lib" NO_DEFAULT_PATH
                   PATH_SUFFIXES "${CMAKE_LIBRARY_ARCHITECTURE}")
    endif()
  endif()
  if(NOT OPSNN_GLOO_DIR OR NOT OPSNN_GLOO_LIBRARY)
    message(STATUS "Gloo was not found: building without collectives")
    return()
  endif()

  # Reached through a link, because the folder may be /usr/include.
  file(MAKE_DIRECTORY "${unpacked}/include")
  file(CREATE_LINK "${OPSNN_GLOO_DIR}/gloo" "${unpacked}/include/gloo" SYMBOLIC)
  # Gloo's interface changes without notice. That should stop a developer, and not a user.
  if(NOT OPSNN_BUILD_TESTS AND NOT OPSNN_GLOO_FITS)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    file(GLOB sources "${PROJECT_SOURCE_DIR}/src/hccl/gloo/*.cc")
    set(folders "${unpacked}/include;${PROJECT_SOURCE_DIR}/src;${PROJECT_SOURCE_DIR}/include")
    try_compile(OPSNN_GLOO_FITS "${unpacked}/trial" SOURCES ${sources}
                CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${folders}" -DCMAKE_UNITY_BUILD=ON)
    if(NOT OPSNN_GLOO_FITS)
      message(WARNING "The Gloo in ${OPSNN_GLOO_DIR} does not fit: building without collectives")
      return()
    endif()
  endif()

  add_library(opsnn_gloo INTERFACE)
  target_include_directories(opsnn_gloo SYSTEM INTERFACE "${unpacked}/include")
  target_link_libraries(opsnn_gloo INTERFACE "${OPSNN_GLOO_LIBRARY}")
  cmake_path(IS_PREFIX unpacked "${OPSNN_GLOO_LIBRARY}" is_unpacked)
  if(is_unpacked)
    set(bundle "${PROJECT_BINARY_DIR}/src/hccl/opsnn_gloo")
    opsnn_bundle_gloo("${unpacked}" "${bundle}")
    set(OPSNN_GLOO_BUNDLE "${bundle}" PARENT_SCOPE)
  endif()
endfunction()

if(OPSNN_GLOO)
  opsnn_find_gloo()
endif()
