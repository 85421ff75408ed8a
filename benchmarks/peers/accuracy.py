"""Print a Markdown table of the accuracy of qfuse, ONNX Runtime's quantizer and ModelOpt.

Cells are kept in the work folder. The table shows all that are current, whichever were chosen.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

from cells import Figures, Row, Setting
from feeds import ModelFiles

HERE = Path(__file__).resolve().parent
TARGETS = ("onnxruntime", "tensorrt")
TOOLS = ("qfuse-fast", "qfuse-best", "onnxruntime", "modelopt")
ROWS = {
    "fashion": "Demo CNN: accuracy, SQNR",
    "resnet18": "ResNet-18: SQNR, top-1 agreement",
    "resnet50": "ResNet-50: SQNR, top-1 agreement",
    "vit_b16": "ViT-B/16: SQNR, top-1 agreement",
    "minilm": "all-MiniLM-L6-v2: cosine",
}
ONNXRUNTIME_SETTINGS = {
    "plain": (),
    "reduce-range": ("--reduce-range",),
    "linear-only": ("--reduce-range", "--linear-only"),
}


@dataclass(frozen=True)
class Column:
    """One quantizer for one target. Its cell in a row is the best of its settings."""

    title: str
    tool: str
    target: str
    settings: list[Setting]


def qfuse_column(program: Path, target: str, effort: str) -> Column:
    setting = Setting(f"qfuse-{effort}-{target}", target, program, ("--effort", effort))
    settings = [setting] if program.is_file() else []
    return Column(f"qfuse {effort}", f"qfuse-{effort}", target, settings)


def peer_column(target: str) -> Column:
    if target == "tensorrt":
        script = HERE / "quantize_modelopt.py"
        setting = Setting("modelopt", target, script, package="nvidia-modelopt")
        return Column("ModelOpt", "modelopt", target, [setting])
    script = HERE / "quantize_onnxruntime.py"
    settings = [
        Setting(f"onnxruntime-{name}", target, script, options, package="onnxruntime")
        for name, options in ONNXRUNTIME_SETTINGS.items()
    ]
    return Column("ONNX Runtime", "onnxruntime", target, settings)


def all_columns(program: Path) -> list[Column]:
    columns = []
    for target in TARGETS:
        columns += [qfuse_column(program, target, effort) for effort in ("fast", "best")]
        columns.append(peer_column(target))
    return columns


def describe(figures: Figures) -> str:
    if figures.accuracy is not None:
        text = f"{figures.accuracy:.2%}, {figures.sqnr:.1f} dB"
    elif figures.cosine is not None:
        text = f"{figures.cosine:.4f}"
    else:
        text = f"{figures.sqnr:.1f} dB, {figures.agreement:.0%}"
    return f"{text} ({figures.layers})"


def cell_text(row: Row, column: Column) -> str:
    """The best setting's figures, once every setting has been tried."""
    if not column.settings or not all(row.tried(setting) for setting in column.settings):
        return "not measured"
    results = [figures for setting in column.settings if (figures := row.recall(setting))]
    return describe(max(results, key=lambda figures: figures.headline)) if results else "fails"


def table(rows: list[Row], columns: list[Column]) -> str:
    lines = [["Model", *(f"{column.title}, `{column.target}`" for column in columns)]]
    lines.append(["---"] * len(lines[0]))
    notes = ["In brackets: Conv, ConvTranspose, Gemm and MatMul nodes with both operands in INT8."]
    for row in rows:
        lines.append([ROWS[row.files.name], *(cell_text(row, column) for column in columns)])
        if row.files.labels.exists():
            notes.append(f"The float demo model's accuracy is {row.float_accuracy():.2%}.")
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", *notes])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="folder that models.py has filled")
    parser.add_argument("work", type=Path, help="folder for quantized models, logs and figures")
    parser.add_argument("--qfuse", type=Path, default=HERE.parents[1] / "build" / "bin" / "qfuse")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--tools", nargs="*", choices=TOOLS, default=TOOLS, help="none: only print")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    arguments = parser.parse_args()
    if any(tool.startswith("qfuse") for tool in arguments.tools) and not arguments.qfuse.is_file():
        parser.error(f"{arguments.qfuse} is missing: run scripts/build, or pass --qfuse")
    for name in arguments.rows:
        if not (model := ModelFiles(arguments.models, name).model).exists():
            parser.error(f"{model} is missing: export it with models.py")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    columns = all_columns(arguments.qfuse.resolve())
    rows = [Row(ModelFiles(arguments.models, name), arguments.work) for name in ROWS]
    rows = [row for row in rows if row.files.model.exists()]
    chosen = [c for c in columns if c.tool in arguments.tools and c.target in arguments.targets]
    succeeded = True
    for row in (row for row in rows if row.files.name in arguments.rows):
        for setting in (setting for column in chosen for setting in column.settings):
            if not row.recall(setting):
                print(f"{row.files.name}: {setting.name}", file=sys.stderr)
                succeeded &= row.measure(setting)
    print(table(rows, columns))
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
