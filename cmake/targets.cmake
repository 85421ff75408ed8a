# Defines qfuse's targets over the headers in `qfuse_include_dir`, for a build and for an installed
# package alike. A target exists only if its dependencies are found. `qfuse_missing` names what
# qfuse::qfuse lacks.
#
#   qfuse::engine       engine.hpp                     Boost
#   qfuse::qfuse        onnx.hpp, qfuse.hpp            onnx, protobuf
#   qfuse::onnxruntime  adapters/onnxruntime.hpp       ONNX Runtime
#   qfuse::samples      adapters/sample_files.hpp      libzip
#   qfuse::yaml         adapters/yaml.hpp              yaml-cpp
#   qfuse::eigen        adapters/eigen.hpp             Eigen 3.4 or later
#   qfuse::command      command/command.hpp            CLI11, libzip, yaml-cpp, Eigen; ONNX Runtime if found

function(qfuse_define name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "INCLUDE;LINK")
  if(NOT TARGET qfuse::${name} AND NOT "${ARGN}" MATCHES "-NOTFOUND")
    add_library(qfuse::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(qfuse::${name} INTERFACE ${arg_INCLUDE})
    target_link_libraries(qfuse::${name} INTERFACE ${arg_LINK})
  endif()
endfunction()

set_property(GLOBAL PROPERTY qfuse_include_dir "${qfuse_include_dir}")

# qfuse_add_library(NAME [UNITS unit...]) makes a static library of qfuse, in units that compile side
# by side. Whatever links it sees only declarations. A unit is a header of qfuse/units, or
# "onnxruntime_adapter". By default it has them all, and the adapter if ONNX Runtime was found.
function(qfuse_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "UNITS")
  get_property(headers GLOBAL PROPERTY qfuse_include_dir)
  if(NOT arg_UNITS)
    file(GLOB arg_UNITS RELATIVE "${headers}/qfuse/units" "${headers}/qfuse/units/*.hpp")
    list(TRANSFORM arg_UNITS REPLACE "\\.hpp$" "")
    list(APPEND arg_UNITS onnxruntime_adapter)
  endif()
  add_library(${name} STATIC EXCLUDE_FROM_ALL)
  target_link_libraries(${name} PUBLIC qfuse::qfuse)
  target_compile_definitions(${name} PUBLIC QFUSE_SEPARATE_COMPILATION)
  foreach(unit IN LISTS arg_UNITS)
    set(header "units/${unit}")
    if(unit STREQUAL "onnxruntime_adapter")
      if(NOT TARGET qfuse::onnxruntime)
        continue()
      endif()
      set(header "adapters/onnxruntime-inl")
      target_link_libraries(${name} PUBLIC qfuse::onnxruntime)
      target_compile_definitions(${name} PUBLIC QFUSE_SEPARATE_ONNXRUNTIME)
    endif()
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}-units/${unit}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include <qfuse/${header}.hpp>\n")
    target_sources(${name} PRIVATE "${source}")
  endforeach()
endfunction()

set(qfuse_missing "")
if(TARGET qfuse::qfuse)
  return()
endif()

find_path(QFUSE_BOOST_INCLUDE_DIR boost/graph/adjacency_list.hpp HINTS ${Boost_INCLUDE_DIRS})
if(NOT QFUSE_BOOST_INCLUDE_DIR)
  set(qfuse_missing "Boost's headers")
  return()
endif()
qfuse_define(engine INCLUDE "${qfuse_include_dir}" "${QFUSE_BOOST_INCLUDE_DIR}")
target_compile_features(qfuse::engine INTERFACE cxx_std_20)

find_package(Threads QUIET)
find_package(Protobuf CONFIG QUIET)
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf MODULE QUIET)
endif()
if(TARGET protobuf::libprotobuf AND NOT TARGET onnx)
  find_package(ONNX CONFIG QUIET)
endif()
if(TARGET ONNX::onnx)
  set(qfuse_onnx ONNX::onnx ONNX::onnx_proto)
elseif(TARGET onnx)
  set(qfuse_onnx onnx onnx_proto)
else()
  set(qfuse_missing "onnx and protobuf")
  return()
endif()
qfuse_define(qfuse LINK qfuse::engine ${qfuse_onnx} protobuf::libprotobuf Threads::Threads)

# conda-forge's libraries need their environment's libstdc++, which may be newer than the compiler's.
get_filename_component(qfuse_onnx_libraries "${ONNX_DIR}/../.." ABSOLUTE)
if(EXISTS "${qfuse_onnx_libraries}/../conda-meta" AND EXISTS "${qfuse_onnx_libraries}/libstdc++.so.6")
  target_link_libraries(qfuse::qfuse INTERFACE "${qfuse_onnx_libraries}/libstdc++.so.6")
endif()

# The Python package runs models with Python's onnxruntime.
if(NOT QFUSE_BUILD_PYTHON)
  find_path(QFUSE_ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h
            PATH_SUFFIXES onnxruntime onnxruntime/core/session)
  find_library(QFUSE_ONNXRUNTIME_LIBRARY onnxruntime)
  qfuse_define(onnxruntime INCLUDE "${QFUSE_ONNXRUNTIME_INCLUDE_DIR}"
               LINK qfuse::qfuse "${QFUSE_ONNXRUNTIME_LIBRARY}")
endif()
if(TARGET qfuse::onnxruntime)
  target_compile_definitions(qfuse::onnxruntime INTERFACE QFUSE_HAS_ONNXRUNTIME)
endif()

find_path(QFUSE_ZIP_INCLUDE_DIR zip.h)
find_library(QFUSE_ZIP_LIBRARY zip)
qfuse_define(samples INCLUDE "${QFUSE_ZIP_INCLUDE_DIR}" LINK qfuse::qfuse "${QFUSE_ZIP_LIBRARY}")

find_path(QFUSE_YAML_INCLUDE_DIR yaml-cpp/yaml.h)
find_library(QFUSE_YAML_LIBRARY yaml-cpp)
qfuse_define(yaml INCLUDE "${QFUSE_YAML_INCLUDE_DIR}" LINK qfuse::qfuse "${QFUSE_YAML_LIBRARY}")

find_path(QFUSE_EIGEN_INCLUDE_DIR Eigen/Cholesky PATH_SUFFIXES eigen3)
qfuse_define(eigen INCLUDE "${QFUSE_EIGEN_INCLUDE_DIR}" LINK qfuse::qfuse)

find_path(QFUSE_CLI11_INCLUDE_DIR CLI/CLI.hpp)
if(TARGET qfuse::samples AND TARGET qfuse::yaml AND TARGET qfuse::eigen)
  qfuse_define(command INCLUDE "${QFUSE_CLI11_INCLUDE_DIR}"
               LINK qfuse::samples qfuse::yaml qfuse::eigen
                    $<TARGET_NAME_IF_EXISTS:qfuse::onnxruntime>)
endif()
