file(GLOB sources CONFIGURE_DEPENDS *.cc)
opsnn_add_test(graph SOURCES ${sources} LIBRARIES opsnn_random_calls)
