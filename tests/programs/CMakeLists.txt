# They share the graph's test program, and read the list of formulas from its header.
target_sources(graph_test PRIVATE programs_test.cc)
target_include_directories(graph_test PRIVATE "${PROJECT_SOURCE_DIR}/src")
