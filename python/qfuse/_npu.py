"""Qualcomm's compiler and emulator, from the package onnxruntime-qnn."""

import importlib
import importlib.util
import platform
from typing import Any

# A chip of each architecture. Without one, the emulator lacks the kernels of float16.
CHIPS = {68: 37, 69: 36, 73: 43, 75: 57, 79: 69, 81: 87}


def is_installed() -> bool:
    return importlib.util.find_spec("onnxruntime_qnn") is not None


def backend() -> str:
    return "emulator of" if platform.machine() in ("x86_64", "AMD64") else "NPU"


def add_provider(options: Any, architecture: int) -> None:  # noqa: ANN401
    ort, qnn = map(importlib.import_module, ("onnxruntime", "onnxruntime_qnn"))
    if all(device.ep_name != qnn.EP_NAME for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    device = next(device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME)
    settings = {
        "backend_path": qnn.get_qnn_htp_path(),
        "htp_arch": str(architecture),
        "soc_model": str(CHIPS[architecture]),
        "offload_graph_io_quantization": "0",
    }
    options.add_provider_for_devices([device], settings)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")


def nodes_on_cpu(session: Any) -> list[str]:  # noqa: ANN401
    """Q and DQ are listed only if nothing else is, since they follow their node."""
    parts = session.get_provider_graph_assignment_info()
    on_cpu = [part for part in parts if part.ep_name == "CPUExecutionProvider"]
    nodes = [node for part in on_cpu for node in part.get_nodes()]
    others = [node for node in nodes if not node.op_type.lower().endswith("quantizelinear")]
    return [f"{node.op_type} {node.name}".strip() for node in others or nodes]
