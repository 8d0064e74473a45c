add_library(opsnn_build_options INTERFACE)
target_include_directories(opsnn_build_options INTERFACE
  "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include")
target_compile_options(opsnn_build_options INTERFACE
  -fno-math-errno -fno-semantic-interposition -fvisibility-inlines-hidden)
if(OPSNN_HOST_ISA_ONLY)
  target_compile_definitions(opsnn_build_options INTERFACE OPSNN_ONLY_ISA=${OPSNN_HOST_ISA})
endif()

# Everything but the kernels. Unit tests link these objects directly.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/backend/cpu/isa/[^/]*$")
list(FILTER sources EXCLUDE REGEX "/backend/cuda/[^/]*$|/families/cuda.cc$")  # See cmake/cuda.cmake.
list(FILTER sources EXCLUDE REGEX "/src/hccl/(gloo/)?[^/]*$")
# Eigen is slow to compile, so its users are built once, for the sanitized library too.
file(GLOB eigen_users backend/cpu/linalg/factors.cc backend/cpu/linalg/svd.cc)
list(REMOVE_ITEM sources ${eigen_users})
add_library(opsnn_factors STATIC ${eigen_users})
target_link_libraries(opsnn_factors PRIVATE opsnn_build_options opsnn_eigen)
target_compile_options(opsnn_factors PRIVATE -O2 -g0)
# The library holds the page of sim's report, so that a C program needs nothing else to write it.
set(ledger "${CMAKE_CURRENT_SOURCE_DIR}/backend/sim/ledger")
foreach(part css js html)
  file(READ "${ledger}/page.${part}" ${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${ledger}/page.${part}")
endforeach()
string(CONFIGURE "${html}" page @ONLY)
configure_file("${ledger}/page.cc.in" report_page.cc @ONLY)
add_library(opsnn_portable OBJECT ${sources} "${CMAKE_CURRENT_BINARY_DIR}/report_page.cc")
target_link_libraries(opsnn_portable INTERFACE opsnn_factors)
target_link_libraries(opsnn_portable PUBLIC opsnn_build_options OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
# They would defeat a compiler cache; cmake/development.cmake sets up both for ccache.
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(opsnn_portable PRIVATE <algorithm> <array> <atomic> <cmath> <memory>
                            <optional> <span> <string> <vector>)
endif()
# GCC would inline the tails' copies as `rep movs`, which is slower to start than a call to finish.
set_source_files_properties(backend/cpu/stream/piece.cc backend/cpu/stream/tiles.cc
  PROPERTIES COMPILE_OPTIONS -fno-builtin)
target_compile_definitions(opsnn_portable PRIVATE
  OPSNN_VERSION_MAJOR=${PROJECT_VERSION_MAJOR}
  OPSNN_VERSION_MINOR=${PROJECT_VERSION_MINOR}
  OPSNN_VERSION_PATCH=${PROJECT_VERSION_PATCH})

add_library(opsnn SHARED)
add_library(opsnn::opsnn ALIAS opsnn)
target_link_libraries(opsnn PRIVATE opsnn_portable)
target_include_directories(opsnn INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
  "$<BUILD_INTERFACE:${OPSNN_FORWARDING_HEADERS}>")
set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
target_link_options(opsnn PRIVATE "LINKER:--version-script=${exports}")
# Its threads would outlive its code after dlclose.
target_link_options(opsnn PRIVATE "LINKER:-z,nodelete")
set_target_properties(opsnn PROPERTIES LINK_DEPENDS "${exports}")

# The kernels, once per instruction set. Never with -march: that lets wide instructions into
# inline functions that the linker then shares with portable code.
file(GLOB kernels CONFIGURE_DEPENDS backend/cpu/isa/*.cc)
# Its many loops are short, and the copies that -O3 makes of each only double its time to compile.
set_source_files_properties(backend/cpu/isa/integers.cc
  PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")
file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ops/*/*.h)
foreach(header IN LISTS headers)
  file(STRINGS "${header}" line REGEX "^using [A-Za-z0-9]+Formulas =")
  if("${header} ${line}" MATCHES "^ops/([^/]+)/.* using ([A-Za-z0-9]+)")
    set(group "${CMAKE_MATCH_1}::${CMAKE_MATCH_2}")
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_MATCH_2}.cc")
    configure_file(backend/cpu/isa/formulas.cc.in "${source}" @ONLY)
    list(PREPEND kernels "${source}")
  endif()
endforeach()
function(opsnn_add_isa name)
  if(OPSNN_HOST_ISA_ONLY AND NOT name STREQUAL OPSNN_HOST_ISA)
    return()
  endif()
  add_library(opsnn_isa_${name} OBJECT ${kernels})
  target_link_libraries(opsnn_isa_${name} PRIVATE opsnn_build_options opsnn_highway)
  target_compile_definitions(opsnn_isa_${name} PRIVATE OPSNN_ISA=${name} ${ARGN})
  target_sources(opsnn PRIVATE $<TARGET_OBJECTS:opsnn_isa_${name}>)
endfunction()

set(native HWY_COMPILE_ONLY_STATIC OPSNN_NATIVE_FLOAT16=1)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  opsnn_add_isa(avx512 ${native} HWY_BASELINE_TARGETS=HWY_AVX3)
  opsnn_add_isa(avx2 ${native} HWY_BASELINE_TARGETS=HWY_AVX2)
  opsnn_add_isa(baseline HWY_COMPILE_ONLY_STATIC OPSNN_NO_FUSED_MULTIPLY_ADD)
else()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    opsnn_add_isa(neon ${native})
  endif()
  opsnn_add_isa(baseline HWY_COMPILE_ONLY_SCALAR OPSNN_NO_FUSED_MULTIPLY_ADD)
endif()
