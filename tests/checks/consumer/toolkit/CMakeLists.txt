# A build that knows nothing of opsnn, only a toolkit's layout and the variable that names its root.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

set(CMAKE_SKIP_RPATH ON)
set(root "$ENV{ASCEND_HOME_PATH}")
add_executable(consumer ../main.c)
target_include_directories(consumer PRIVATE "${root}/include")
target_link_libraries(consumer PRIVATE "${root}/lib64/libascendcl.so" "${root}/lib64/libnnopbase.so"
                      "${root}/lib64/libopapi.so")
