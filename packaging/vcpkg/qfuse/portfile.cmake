# An overlay port of this checkout: vcpkg install qfuse --overlay-ports=packaging/vcpkg
get_filename_component(SOURCE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(VCPKG_BUILD_TYPE release)

vcpkg_check_features(OUT_FEATURE_OPTIONS features FEATURES
  cli11 QFUSE_WITH_CLI11
  eigen QFUSE_WITH_EIGEN
  onnxruntime QFUSE_WITH_ONNXRUNTIME
  yaml QFUSE_WITH_YAML
  zip QFUSE_WITH_ZIP)
vcpkg_cmake_configure(SOURCE_PATH "${SOURCE_PATH}" OPTIONS ${features}
  -DQFUSE_BUILD_COMMAND=OFF -DQFUSE_BUILD_TESTS=OFF -DQFUSE_INSTALL_CMAKEDIR=share/qfuse)
vcpkg_cmake_install()

file(REMOVE_RECURSE "${CURRENT_PACKAGES_DIR}/share/doc")
vcpkg_install_copyright(FILE_LIST "${SOURCE_PATH}/LICENSE")
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/usage" DESTINATION "${CURRENT_PACKAGES_DIR}/share/qfuse")
