find_package(nlohmann_json REQUIRED)

opsnn_add_test(hostile SOURCES hostile_test.cc random_call.cc
               LIBRARIES opsnn_test_support nlohmann_json::nlohmann_json)
target_compile_options(hostile_test PRIVATE -O0)
