find_program(OPSNN_APT_GET apt-get)

# Unpacks the system's packages into a folder, and those that the system lacks for installing the
# one after WITH_NEEDS_OF. The caller finds out whether that worked.
function(opsnn_unpack_packages folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" WITH_NEEDS_OF "")
  # Private package lists need no root, and work where the system's were never fetched.
  file(MAKE_DIRECTORY "${folder}/lists/partial")
  set(apt "${OPSNN_APT_GET}" -qq -o "Dir::State::lists=${folder}/lists" -o "Dir::Cache=${folder}"
          -o Debug::NoLocking=1)
  execute_process(COMMAND ${apt} update OUTPUT_QUIET ERROR_QUIET)
  set(names ${arg_UNPARSED_ARGUMENTS} ${arg_WITH_NEEDS_OF})
  if(arg_WITH_NEEDS_OF)
    execute_process(COMMAND ${apt} --simulate --no-install-recommends install ${arg_WITH_NEEDS_OF}
                    OUTPUT_VARIABLE plan ERROR_QUIET)
    # An upgrade has the installed version, in brackets, before the parenthesis.
    string(REGEX MATCHALL "Inst lib[^ ]+ \\(" lacking "${plan}")
    list(TRANSFORM lacking REPLACE "^Inst ([^ ]+) .$" "\\1")
    list(APPEND names ${lacking})
    list(REMOVE_DUPLICATES names)
  endif()
  execute_process(COMMAND ${apt} download ${names} WORKING_DIRECTORY "${folder}"
                  OUTPUT_QUIET ERROR_QUIET)
  file(GLOB packages "${folder}/*.deb")
  foreach(package IN LISTS packages)
    execute_process(COMMAND dpkg-deb --extract "${package}" "${folder}")
  endforeach()
endfunction()

# Sets OPSNN_<NAME>_DIR to the folder that holds a library's headers, and links its FOLDER into
# <build>/<name>/include. MARKER is a file in FOLDER that releases which are too old lack.
# Tried in order: an installed copy, the system's PACKAGE unpacked here, a pinned download.
function(opsnn_obtain_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "FOLDER;MARKER;SUFFIX;PACKAGE;VERSION;URL;SHA256" "")
  string(TOUPPER "OPSNN_${name}" prefix)
  string(TOLOWER "${name}" lower)
  set(unpacked "${PROJECT_BINARY_DIR}/${lower}")
  set(search ${prefix}_DIR "${_FOLDER}/${_MARKER}" PATH_SUFFIXES ${_SUFFIX}
             DOC "The folder that holds ${name}'s ${_FOLDER}/")
  set(only NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)

  find_path(${search})

  if(NOT ${prefix}_DIR AND OPSNN_APT_GET)
    message(STATUS "${name} is not installed: unpacking ${_PACKAGE} into the build folder")
    opsnn_unpack_packages("${unpacked}" ${_PACKAGE})
    find_path(${search} PATHS "${unpacked}/usr/include" ${only})
  endif()

  if(NOT ${prefix}_DIR)
    set(${prefix}_URL "${_URL}" CACHE STRING "Where to get ${name} ${_VERSION} when it is not installed")
    set(archive "${unpacked}/${lower}.tar.gz")
    message(STATUS "${name} is not installed: downloading ${${prefix}_URL}")
    file(DOWNLOAD "${${prefix}_URL}" "${archive}" STATUS outcome TLS_VERIFY ON)
    list(GET outcome 0 failed)
    if(failed)
      message(FATAL_ERROR "Could not download ${name} (${outcome}). Install its headers, or pass "
                          "-D${prefix}_DIR=<the folder that holds ${_FOLDER}/>.")
    endif()
    file(SHA256 "${archive}" hash)
    if(NOT hash STREQUAL _SHA256)
      message(FATAL_ERROR "${${prefix}_URL} is not ${name} ${_VERSION}: its SHA-256 is ${hash}")
    endif()
    file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${unpacked}")
    find_path(${search} PATHS "${unpacked}/${lower}-${_VERSION}" ${only})
  endif()

  # Reached through a link, because the folder may be /usr/include, which a cross compiler must not
  # search.
  file(MAKE_DIRECTORY "${unpacked}/include")
  file(CREATE_LINK "${${prefix}_DIR}/${_FOLDER}" "${unpacked}/include/${_FOLDER}" SYMBOLIC)
endfunction()
