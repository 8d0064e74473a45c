opsnn_add_test(elementwise SOURCES elementwise_test.cc LIBRARIES opsnn_test_support)

opsnn_add_test(elementary SOURCES elementary_test.cc LIBRARIES opsnn_test_support)
target_compile_options(elementary_test PRIVATE -O1)
