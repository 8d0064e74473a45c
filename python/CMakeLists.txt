# The extension opsnn._native. It reaches the library through the public C API alone.
cmake_minimum_required(VERSION 3.21)

if(CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  # `make python` starts here, to package a library that is already built.
  project(opsnn_extension LANGUAGES CXX)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  find_package(opsnn REQUIRED PATHS "${OPSNN_INSTALLED}" NO_DEFAULT_PATH)
  install(DIRECTORY "${OPSNN_INSTALLED}/" DESTINATION . USE_SOURCE_PERMISSIONS)
  add_subdirectory(../bench bench)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
# A small call is mostly calls into Python and the library.
target_compile_options(_native PRIVATE -fno-plt)
target_link_libraries(_native PRIVATE opsnn::opsnn opsnn_limits)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
# An RPATH, not a RUNPATH, which would hide the interpreter's own. Conda's leads to the C++ and
# OpenMP runtimes that its torch needs, and cannot load once the system's have taken their names.
target_link_options(_native PRIVATE "LINKER:--disable-new-dtags")
install(TARGETS _native LIBRARY DESTINATION .)
