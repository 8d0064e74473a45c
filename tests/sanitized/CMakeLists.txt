# A second libopsnn.so, under ASan and UBSan. `make sanitize` has the ordinary test programs load it
# in place of the first, which spares building them again. Of the kernels, only those that this
# processor runs by default are instrumented; `make sanitize-all` covers the rest.
if(CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

include("${PROJECT_SOURCE_DIR}/cmake/join.cmake")
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
# A formula reaches memory only through the loop around it, so one header's loops stand for all.
set(formulas "Formulas\\.cc")
set(arithmetic "/Arithmetic${formulas}")

function(opsnn_add_sanitized original)
  set(copy ${original}_sanitized)
  get_target_property(sources ${original} SOURCES)
  set(kept ${sources})
  list(FILTER kept INCLUDE REGEX "${arithmetic}")
  list(FILTER sources EXCLUDE REGEX "${formulas}")
  add_library(${copy} OBJECT EXCLUDE_FROM_ALL ${kept} ${sources})
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_LIBRARIES
                   INTERFACE_LINK_LIBRARIES)
    get_property(value TARGET ${original} PROPERTY ${property})
    set_property(TARGET ${copy} APPEND PROPERTY ${property} "${value}")
  endforeach()
  target_compile_options(${copy} PRIVATE ${sanitizers} -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS ${ARGN})
  set_target_properties(${copy} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  opsnn_join_sources(${copy})
endfunction()

set(isa ${OPSNN_HOST_ISA})
opsnn_add_sanitized(opsnn_portable -O0)
# The checks left out here would force every vector into memory, and take most of the build's time.
opsnn_add_sanitized(opsnn_isa_${isa} -O1 -fno-sanitize-address-use-after-scope
                    -fno-sanitize=alignment,null,object-size,pointer-overflow,vptr)

get_target_property(objects opsnn SOURCES)
list(TRANSFORM objects REPLACE ":opsnn_isa_${isa}>" ":opsnn_isa_${isa}_sanitized>")
set(plain "$<FILTER:$<TARGET_OBJECTS:opsnn_isa_${isa}>,INCLUDE,${formulas}>")
add_library(opsnn_sanitized SHARED EXCLUDE_FROM_ALL ${objects}
            "$<FILTER:${plain},EXCLUDE,${arithmetic}>")
get_target_property(libraries opsnn LINK_LIBRARIES)
list(TRANSFORM libraries REPLACE "^opsnn_portable$" opsnn_portable_sanitized)
target_link_libraries(opsnn_sanitized PRIVATE ${libraries})
get_target_property(options opsnn LINK_OPTIONS)
target_link_options(opsnn_sanitized PRIVATE ${options} ${sanitizers})
set_target_properties(opsnn_sanitized PROPERTIES OUTPUT_NAME opsnn)
