if(TARGET opsnn_gloo)
  # It only moves bytes, so other processors would show nothing new.
  opsnn_add_test(hccl SOURCES collectives_test.cc failures_test.cc
                 LIBRARIES opsnn_hccl LABELS native)
  set_target_properties(hccl_test PROPERTIES UNITY_BUILD ON)
endif()
