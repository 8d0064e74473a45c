# Clients include an operator as aclnnop/aclnn_x.h or aclnn_x.h. Both forward to the family header
# that names aclnn_x.h in a "Header:" comment. A comment may go on to name level2/aclnn_x.h.
set(OPSNN_FORWARDING_HEADERS "${PROJECT_BINARY_DIR}/include")

file(GLOB families CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/opsnn/*.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${families})
foreach(family IN LISTS families)
  cmake_path(GET family FILENAME family_name)
  file(STRINGS "${family}" comments REGEX "Header: aclnn_")
  string(REGEX MATCHALL "(level2/)?aclnn_[a-z0-9_]+\\.h" headers "${comments}")
  foreach(header IN LISTS headers)
    foreach(path "${header}" "aclnnop/${header}")
      file(CONFIGURE OUTPUT "${OPSNN_FORWARDING_HEADERS}/${path}"
           CONTENT "#include \"opsnn/${family_name}\"\n")
    endforeach()
  endforeach()
endforeach()
