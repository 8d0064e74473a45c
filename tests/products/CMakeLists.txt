opsnn_add_test(products SOURCES products_test.cc LIBRARIES opsnn_test_support)
target_compile_options(products_test PRIVATE -O0)
