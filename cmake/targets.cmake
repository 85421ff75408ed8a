# Defines qfuse's targets over the headers in `qfuse_include_dir`, for a build and for an installed
# package alike. A target exists only if its dependencies are found. `qfuse_missing` names a
# dependency that is required and was not.
#
#   qfuse::engine       engine.hpp                     Boost
#   qfuse::qfuse        onnx.hpp, qfuse.hpp            onnx, protobuf
#   qfuse::onnxruntime  adapters/onnxruntime.hpp       ONNX Runtime
#   qfuse::samples      adapters/sample_files.hpp      libzip
#   qfuse::yaml         adapters/yaml.hpp              yaml-cpp
#   qfuse::eigen        adapters/eigen.hpp             Eigen 3.4 or later
#   qfuse::command      command/command.hpp            CLI11, libzip, yaml-cpp, Eigen; ONNX Runtime if found
#
# QFUSE_WITH_<NAME> says of each optional dependency whether it is required (ON), left alone (OFF), or
# used if it is found (AUTO).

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

list(GET qfuse_onnx 0 qfuse_onnx_type)
get_target_property(qfuse_onnx_type ${qfuse_onnx_type} TYPE)
if(NOT qfuse_onnx_type STREQUAL "SHARED_LIBRARY")
  target_compile_definitions(qfuse::qfuse INTERFACE QFUSE_REGISTER_SCHEMAS)
endif()

# conda-forge's libraries need their environment's libstdc++, which may be newer than the compiler's.
get_filename_component(qfuse_onnx_libraries "${ONNX_DIR}/../.." ABSOLUTE)
if(EXISTS "${qfuse_onnx_libraries}/../conda-meta" AND EXISTS "${qfuse_onnx_libraries}/libstdc++.so.6")
  target_link_libraries(qfuse::qfuse INTERFACE "${qfuse_onnx_libraries}/libstdc++.so.6")
endif()

# Sets QFUSE_<NAME>_INCLUDE_DIR, and `qfuse_<NAME>` to the arguments of `qfuse_define`.
function(qfuse_find name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;LIBRARY;PACKAGE;TARGET" "FOLDERS")
  set(qfuse_${name} ${name}-NOTFOUND PARENT_SCOPE)
  if(NOT QFUSE_WITH_${name})
    return()
  endif()
  find_path(QFUSE_${name}_INCLUDE_DIR ${arg_HEADER} PATH_SUFFIXES ${arg_FOLDERS})
  set(found INCLUDE "${QFUSE_${name}_INCLUDE_DIR}")
  if(arg_LIBRARY)
    # vcpkg's and Conan's libraries are static, and only their packages say what those need. Elsewhere
    # packages are not asked: Debian's of libzip stops CMake unless its tools are installed.
    if(VCPKG_TOOLCHAIN OR CMAKE_FIND_PACKAGE_PREFER_CONFIG)
      find_package(${arg_PACKAGE} CONFIG QUIET NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
    endif()
    if(TARGET ${arg_TARGET})
      list(APPEND found LINK ${arg_TARGET})
    else()
      find_library(QFUSE_${name}_LIBRARY ${arg_LIBRARY})
      list(APPEND found LINK "${QFUSE_${name}_LIBRARY}")
    endif()
  endif()
  set(qfuse_${name} ${found} PARENT_SCOPE)
  if("${found}" MATCHES "-NOTFOUND" AND NOT QFUSE_WITH_${name} STREQUAL "AUTO")
    set(qfuse_missing "${arg_HEADER}, since QFUSE_WITH_${name} is ${QFUSE_WITH_${name}}" PARENT_SCOPE)
  endif()
endfunction()

qfuse_find(ONNXRUNTIME HEADER onnxruntime_cxx_api.h FOLDERS onnxruntime onnxruntime/core/session
           LIBRARY onnxruntime PACKAGE onnxruntime TARGET onnxruntime::onnxruntime)
qfuse_find(ZIP HEADER zip.h LIBRARY zip PACKAGE libzip TARGET libzip::zip)
qfuse_find(YAML HEADER yaml-cpp/yaml.h LIBRARY yaml-cpp PACKAGE yaml-cpp TARGET yaml-cpp::yaml-cpp)
qfuse_find(EIGEN HEADER Eigen/Cholesky FOLDERS eigen3)
qfuse_find(CLI11 HEADER CLI/CLI.hpp)

qfuse_define(onnxruntime ${qfuse_ONNXRUNTIME} LINK qfuse::qfuse)
if(TARGET qfuse::onnxruntime)
  target_compile_definitions(qfuse::onnxruntime INTERFACE QFUSE_HAS_ONNXRUNTIME)
endif()
qfuse_define(samples ${qfuse_ZIP} LINK qfuse::qfuse)
qfuse_define(yaml ${qfuse_YAML} LINK qfuse::qfuse)
qfuse_define(eigen ${qfuse_EIGEN} LINK qfuse::qfuse)
if(TARGET qfuse::samples AND TARGET qfuse::yaml AND TARGET qfuse::eigen)
  qfuse_define(command ${qfuse_CLI11}
               LINK qfuse::samples qfuse::yaml qfuse::eigen $<TARGET_NAME_IF_EXISTS:qfuse::onnxruntime>)
endif()
