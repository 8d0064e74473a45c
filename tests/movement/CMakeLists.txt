opsnn_add_test(movement SOURCES movement_test.cc LIBRARIES opsnn_test_support)
target_compile_options(movement_test PRIVATE -O0)
