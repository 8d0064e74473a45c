foreach(source adam_apply_one_with_decay.cc apply_adadelta.c apply_centered_rms_prop.cc
               fused_adam.cc graph.c)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE opsnn::opsnn)
  if(OPSNN_BUILD_TESTS)
    add_test(NAME example.${name} COMMAND example_${name})
  endif()
  if(OPSNN_BUILD_TESTS AND NOT name STREQUAL graph)  # sim has no matrix product.
    add_test(NAME example.${name}.sim COMMAND example_${name})
    set_tests_properties(example.${name}.sim PROPERTIES ENVIRONMENT OPSNN_DEVICE=sim)
  endif()
endforeach()

find_package(Threads REQUIRED)
target_link_libraries(example_graph PRIVATE Threads::Threads)

add_subdirectory(plugins)

add_library(opsnn_demo_model STATIC demo/gpt.cc demo/graph.cc demo/layers.cc)
target_include_directories(opsnn_demo_model PUBLIC demo)
target_link_libraries(opsnn_demo_model PUBLIC opsnn::opsnn)
# Their time is all spent in the library.
target_compile_options(opsnn_demo_model PUBLIC -O1)

add_executable(opsnn_demo demo/main.cc demo/speed.cc demo/text.cc demo/training.cc)
target_link_libraries(opsnn_demo PRIVATE opsnn_demo_model opsnn_workload)

if(OPSNN_BUILD_TESTS)
  # A test with PASS_REGULAR_EXPRESSION ignores the exit status, so sanitizer reports are matched.
  function(opsnn_demo_test name expected)
    add_test(NAME demo.${name} COMMAND opsnn_demo --train-only ${ARGN})
    set_tests_properties(demo.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}"
                         FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
  endfunction()
  opsnn_demo_test(learns "Held-out loss fell from [78]\\.[0-9]+ to [2-5]\\."
                  --steps 10 "${PROJECT_SOURCE_DIR}/LICENSE")
  opsnn_demo_test(refuses_a_missing_file "cannot read absent.txt: No such file" absent.txt)
  opsnn_demo_test(refuses_a_directory "Is a directory" "${CMAKE_CURRENT_SOURCE_DIR}")
  opsnn_demo_test(refuses_empty_text "the text has 0 bytes" /dev/null)
  opsnn_demo_test(refuses_a_bad_step_count "--steps needs a positive" --steps 1x /dev/null)
endif()
