opsnn_add_test(products SOURCES products_test.cc attention_test.cc LIBRARIES opsnn_test_support)
