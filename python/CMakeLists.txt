find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

option(QFUSE_PYTHON_STABLE_ABI "Serve every later Python too. The package then needs nanobind-backend" ON)
if(QFUSE_PYTHON_STABLE_ABI)
  set(backend BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${backend} binding/module.cpp)
target_link_libraries(_core PRIVATE qfuse-command-prebuilt)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Python's onnx and onnxruntime have their own copies of onnx's symbols, which must not meet these.
  file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/exports" "{ global: PyInit__core; local: *; };")
  target_link_options(_core PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports")
endif()
set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION qfuse)
  if(QFUSE_NOTICES)
    install(DIRECTORY "${QFUSE_NOTICES}/" DESTINATION "${SKBUILD_METADATA_DIR}/licenses/bundled")
  endif()
else()
  # The package then imports with the build's python/ folder on PYTHONPATH.
  set(package "${CMAKE_CURRENT_BINARY_DIR}/qfuse")
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  add_custom_target(qfuse-python ALL
    COMMAND "${CMAKE_COMMAND}" -E copy_directory "${CMAKE_CURRENT_SOURCE_DIR}/qfuse" "${package}")
  if(QFUSE_BUILD_TESTS)
    add_test(NAME python COMMAND "${Python_EXECUTABLE}" -B -m pytest "${PROJECT_SOURCE_DIR}/tests/python")
    set_tests_properties(python PROPERTIES ENVIRONMENT "PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}")
  endif()
endif()
