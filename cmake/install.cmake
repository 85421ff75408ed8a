include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/qfuse")
configure_package_config_file(cmake/qfuseConfig.cmake.in qfuseConfig.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(qfuseConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(DIRECTORY include/qfuse TYPE INCLUDE)
install(FILES cmake/targets.cmake "${PROJECT_BINARY_DIR}/qfuseConfig.cmake"
              "${PROJECT_BINARY_DIR}/qfuseConfigVersion.cmake" DESTINATION "${package_dir}")
install(FILES LICENSE TYPE DOC)
if(TARGET qfuse-cli)
  set_target_properties(qfuse-cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS qfuse-cli)
endif()
