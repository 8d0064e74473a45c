# Run at install time. Clients look for a toolkit's libraries in lib64, under many names. Links make
# them all the one library, however they are loaded.
set(root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
file(MAKE_DIRECTORY "${root}/lib64")
# torch_npu only checks that these exist.
file(MAKE_DIRECTORY "${root}/compiler" "${root}/opp" "${root}/runtime")
foreach(name ascendcl nnopbase opapi acl_op_compiler acl_tdt_channel ge_runner graph mspti)
  file(CREATE_LINK libopsnn.so "${root}/lib64/lib${name}.so" SYMBOLIC)
endforeach()
foreach(name hccl hcomm)
  file(CREATE_LINK ../lib/libopsnn_hccl.so "${root}/lib64/lib${name}.so" SYMBOLIC)
endforeach()

# On some systems lib64 is itself a link to lib.
file(REAL_PATH "${root}/lib" lib)
file(REAL_PATH "${root}/lib64" lib64)
if(NOT lib STREQUAL lib64)
  file(CREATE_LINK "../lib/libopsnn.so" "${root}/lib64/libopsnn.so" SYMBOLIC)
endif()
