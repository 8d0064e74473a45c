file(GLOB sources CONFIGURE_DEPENDS *.cc)
opsnn_add_test(graph SOURCES ${sources} LIBRARIES opsnn_test_support)
target_compile_options(graph_test PRIVATE -O0)
