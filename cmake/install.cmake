include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(left_out "")
foreach(name IN LISTS qfuse_optional)
  if(NOT QFUSE_WITH_${name})
    list(APPEND left_out ${name})
  endif()
endforeach()
set(dependency_paths "")
if(QFUSE_INSTALL_DEPENDENCY_PATHS)
  set(dependency_paths "${CMAKE_PREFIX_PATH}")
endif()

set(QFUSE_INSTALL_CMAKEDIR "${CMAKE_INSTALL_DATADIR}/cmake/qfuse" CACHE STRING "Where the CMake package goes")
configure_package_config_file(cmake/qfuseConfig.cmake.in qfuseConfig.cmake
  INSTALL_DESTINATION "${QFUSE_INSTALL_CMAKEDIR}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(qfuseConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(DIRECTORY include/qfuse TYPE INCLUDE)
install(FILES cmake/targets.cmake "${PROJECT_BINARY_DIR}/qfuseConfig.cmake"
              "${PROJECT_BINARY_DIR}/qfuseConfigVersion.cmake" DESTINATION "${QFUSE_INSTALL_CMAKEDIR}")
install(FILES LICENSE TYPE DOC)
if(TARGET qfuse-cli)
  set_target_properties(qfuse-cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ${QFUSE_INSTALL_DEPENDENCY_PATHS})
  install(TARGETS qfuse-cli COMPONENT command)
endif()
