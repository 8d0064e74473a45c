opsnn_add_test(steps SOURCES steps_test.cc LIBRARIES opsnn_test_support)
