opsnn_add_test(graphs SOURCES graphs_test.cc LIBRARIES opsnn_test_support)
opsnn_add_test(llama_patterns SOURCES llama_patterns_test.cc LIBRARIES opsnn_test_support)
target_compile_options(graphs_test PRIVATE -O0)
target_compile_options(llama_patterns_test PRIVATE -O0)
