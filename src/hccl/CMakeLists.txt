# libhccl.so, and the module through which it uses Gloo. Clients link the first whether or not they
# communicate, so it loads the second only when they do.
find_package(Threads REQUIRED)

function(opsnn_add_hccl_library name type folder)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cc")
  add_library(${name} ${type} ${sources})
  target_link_libraries(${name} PRIVATE opsnn_build_options Threads::Threads ${CMAKE_DL_LIBS})
  # Its threads would outlive its code after dlclose.
  target_link_options(${name} PRIVATE "LINKER:--version-script=${folder}/exports.map,-z,nodelete")
  set_target_properties(${name} PROPERTIES LINK_DEPENDS "${folder}/exports.map")
  # At run time the sockets take the time, so this code is compiled for a quick build.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${name} PRIVATE -O1)
  # A build of the target opsnn alone can be installed too.
  install(TARGETS ${name} LIBRARY DESTINATION lib OPTIONAL)
endfunction()

opsnn_add_hccl_library(opsnn_hccl SHARED "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(opsnn_hccl PUBLIC opsnn)
set_target_properties(opsnn_hccl PROPERTIES INSTALL_RPATH "$ORIGIN")
set_source_files_properties(fold.cc PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize"
                                               SKIP_UNITY_BUILD_INCLUSION ON)

if(NOT TARGET opsnn_gloo)
  target_compile_definitions(opsnn_hccl PRIVATE OPSNN_WITHOUT_GLOO)
  return()
endif()

opsnn_add_hccl_library(opsnn_hccl_gloo MODULE "${CMAKE_CURRENT_SOURCE_DIR}/gloo")
target_link_libraries(opsnn_hccl_gloo PRIVATE opsnn_gloo)
add_dependencies(opsnn_hccl opsnn_hccl_gloo)
if(OPSNN_GLOO_BUNDLE)
  # An RPATH, unlike a RUNPATH, also serves the libraries that Gloo needs.
  target_link_options(opsnn_hccl_gloo PRIVATE "LINKER:--disable-new-dtags")
  set_target_properties(opsnn_hccl_gloo PROPERTIES INSTALL_RPATH "$ORIGIN/opsnn_gloo"
                                                   BUILD_WITH_INSTALL_RPATH ON)
  install(DIRECTORY "${OPSNN_GLOO_BUNDLE}" DESTINATION lib)
endif()
