"""qfuse's headers and its CMake package: conan create packaging/conan"""

import re
from pathlib import Path
from typing import Any, ClassVar

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout
from conan.tools.files import copy

ROOT = Path(__file__).resolve().parents[2]
# By option: the NAME of QFUSE_WITH_NAME, and the package that it needs.
OPTIONAL = {
    "with_onnxruntime": ("ONNXRUNTIME", "onnxruntime/[>=1.24]"),
    "with_zip": ("ZIP", "libzip/[>=1.7]"),
    "with_yaml": ("YAML", "yaml-cpp/[>=0.7]"),
    "with_eigen": ("EIGEN", "eigen/[>=3.4]"),
    "with_cli11": ("CLI11", "cli11/[>=2.1]"),
}


class Qfuse(ConanFile):
    name = "qfuse"
    description = "A rule engine for quantizing ONNX models"
    license = "MIT"
    package_type = "header-library"
    settings = "os", "arch", "compiler", "build_type"
    options: Any = {option: [True, False] for option in OPTIONAL}  # noqa: RUF012
    default_options: ClassVar = dict.fromkeys(OPTIONAL, False)
    generators = "CMakeDeps"

    def set_version(self) -> None:
        header = (ROOT / "include/qfuse/support/version.hpp").read_text()
        self.version = re.findall(r'version = "(.*)"', header)[0]

    def export_sources(self) -> None:
        for pattern in "CMakeLists.txt", "LICENSE", "cmake/*", "include/*":
            copy(self, pattern, ROOT, self.export_sources_folder)

    def layout(self) -> None:
        cmake_layout(self)

    def requirements(self) -> None:
        for package in "boost/[>=1.74]", "onnx/[>=1.12]", "protobuf/[>=3.21]":
            self.requires(package)
        for option, (_, package) in OPTIONAL.items():
            if self.options.get_safe(option):
                self.requires(package)

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def package_id(self) -> None:
        self.info.settings.clear()
        self.info.requires.clear()

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables.update(QFUSE_BUILD_COMMAND=False, QFUSE_BUILD_TESTS=False)
        for option, (name, _) in OPTIONAL.items():
            toolchain.cache_variables[f"QFUSE_WITH_{name}"] = bool(self.options.get_safe(option))
        toolchain.generate()

    def build(self) -> None:
        CMake(self).configure()

    def package(self) -> None:
        CMake(self).install()

    def package_info(self) -> None:
        self.cpp_info.bindirs = self.cpp_info.libdirs = []
        # qfuse's own package has more than targets, such as qfuse_add_library.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["share/cmake/qfuse"]
