opsnn_add_test(convolution SOURCES convolution_test.cc LIBRARIES opsnn_test_support)
target_compile_options(convolution_test PRIVATE -O0)
