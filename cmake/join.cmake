# Compiles a target's sources several to a translation unit, which halves a build from nothing and
# slows one after an edit. scripts/join.py chooses the groups.
include_guard()
find_program(OPSNN_PYTHON3 python3 REQUIRED)

function(opsnn_join_sources target)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(TRANSFORM sources PREPEND "${folder}/" REGEX "^[^/]")
  # Turning the CUDA back end on must leave the groups as they are.
  list(FILTER sources EXCLUDE REGEX "(/backend/cuda/.*|cuda\\.cc)$")
  execute_process(COMMAND "${OPSNN_PYTHON3}" -B "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../scripts/join.py"
                          ${sources} OUTPUT_VARIABLE groups COMMAND_ERROR_IS_FATAL ANY)
  foreach(source group IN ZIP_LISTS sources groups)
    if(NOT group STREQUAL "alone")
      set_source_files_properties("${source}" TARGET_DIRECTORY ${target}
                                  PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  target_compile_options(${target} PRIVATE -w)  # The files get their warnings where they are alone.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
