# Every installed path is relative, so that the tree can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS opsnn EXPORT opsnn LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/ "${OPSNN_FORWARDING_HEADERS}/" DESTINATION include)
install(FILES cmake/setenv.bash DESTINATION bin)

# A wheel cannot hold links; there, `opsnn env` makes them.
if(NOT SKBUILD)
  install(SCRIPT cmake/toolkit.cmake)
endif()

install(EXPORT opsnn NAMESPACE opsnn:: FILE opsnnTargets.cmake DESTINATION lib/cmake/opsnn)
write_basic_package_version_file(opsnnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/opsnnConfig.cmake "${PROJECT_BINARY_DIR}/opsnnConfigVersion.cmake"
        DESTINATION lib/cmake/opsnn)

configure_file(cmake/opsnn.pc.in opsnn.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/opsnn.pc" DESTINATION lib/pkgconfig)
