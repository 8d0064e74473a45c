# Each folder is also a project of its own, to be copied as a starting point.
add_subdirectory(tutorial_add)
add_subdirectory(tutorial_gemm)
add_subdirectory(tutorial_sum)
add_subdirectory(tutorial_swish)

if(OPSNN_BUILD_TESTS)
  function(opsnn_plugin_test name expected)
    foreach(device cpu sim)
      add_test(NAME example.${name}.${device} COMMAND call_${name} ${ARGN})
      set_tests_properties(example.${name}.${device} PROPERTIES ENVIRONMENT OPSNN_DEVICE=${device}
                           PASS_REGULAR_EXPRESSION "${expected}"
                           FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
    endforeach()
  endfunction()
  opsnn_plugin_test(tutorial_add "z = 11 22 33")
  opsnn_plugin_test(tutorial_swish "y = -0.1192 0.8808" "$<TARGET_FILE:tutorial_swish>")
endif()
