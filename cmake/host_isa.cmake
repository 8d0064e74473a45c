# Sets OPSNN_HOST_ISA to the best instruction set of the processor that builds.
set(OPSNN_HOST_ISA baseline)
if(NOT CMAKE_CROSSCOMPILING)
  file(STRINGS /proc/cpuinfo features REGEX "^(flags|Features)" LIMIT_COUNT 1)
  if(features MATCHES " avx512vl")
    set(OPSNN_HOST_ISA avx512)
  elseif(features MATCHES " avx2")
    set(OPSNN_HOST_ISA avx2)
  elseif(features MATCHES " asimd")
    set(OPSNN_HOST_ISA neon)
  endif()
endif()

# The dev preset sets this from ALL_ISAS in the environment.
if(OPSNN_ALL_ISAS)
  set(OPSNN_HOST_ISA_ONLY OFF)
endif()
