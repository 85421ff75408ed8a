"""Time what `qfuse autotune` finds against float, qfuse's rules and ONNX Runtime's quantizer."""

import argparse
from pathlib import Path

import scores
from feeds import ModelFiles, read_feeds
from latency import latencies, peer_models, qfuse


def tune(program: Path, files: ModelFiles, folder: Path, *words: str | Path) -> tuple[Path, int]:
    """The tuned model and the number of measurements. A state in the folder is resumed."""
    qfuse(program, "autotune", files, "--mode", "quick", "--output-dir", folder, *words)
    state = (folder / "autotuner_state.yaml").read_text()
    return folder / "optimized_final.onnx", state.count("verdict: ")


def row(program: Path, files: ModelFiles, folder: Path) -> str:
    tuned, measurements = tune(program, files, folder)
    rules = folder / "rules.onnx"
    qfuse(program, "quantize", files, "-o", rules, "--quantize-mode", "int8")
    feeds = read_feeds(files.evaluation)
    models = [tuned, files.model, rules, *peer_models(files, folder)]
    tuned_ms, float_ms, rules_ms, *peer_ms = latencies(models, feeds[0])
    others = float_ms, rules_ms, min(peer_ms)
    reference = scores.run(files.model, feeds, optimized=True)
    db = [scores.sqnr(reference, scores.run(m, feeds, optimized=True)) for m in (rules, tuned)]
    cells = [
        files.name,
        *(f"{ms:.2f}" for ms in (*others, tuned_ms)),
        f"{tuned_ms / min(others):.3f}",
        f"{scores.quantized_layers(rules)}, {scores.quantized_layers(tuned)}",
        f"{db[0]:.1f}, {db[1]:.1f}",
        str(measurements),
    ]
    return "| " + " | ".join(cells) + " |"


def reuse(program: Path, source: ModelFiles, files: ModelFiles, work: Path) -> str:
    tune(program, source, work / source.name)
    cache = work / source.name / "autotuner_state_pattern_cache.yaml"
    cold, cold_count = tune(program, files, work / files.name)
    warm, warm_count = tune(program, files, work / f"{files.name}-warm", "--pattern-cache", cache)
    cold_ms, warm_ms = latencies([cold, warm], read_feeds(files.evaluation)[0])
    return (
        f"{files.name}: {cold_count} measurements and {cold_ms:.2f} ms; "
        f"with the cache of {source.name}, {warm_count} and {warm_ms:.2f} ms"
    )


def model_files(text: str) -> ModelFiles:
    path = Path(text).resolve()
    return ModelFiles(path.parent, path.stem)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for states and models")
    parser.add_argument("models", type=model_files, nargs="*", help="each beside its feeds")
    parser.add_argument("--reuse", type=model_files, nargs=2, metavar=("FIRST", "SECOND"))
    parser.add_argument("--qfuse", type=Path, default=Path("build/bin/qfuse"))
    arguments = parser.parse_args()
    program, work = arguments.qfuse.resolve(), arguments.work.resolve()
    print(
        "| Model | Float | Rules | ONNX Runtime's quantizer | Tuned | Tuned / best other "
        "| Layers: rules, tuned | SQNR: rules, tuned | Measurements |\n" + "|---" * 9 + "|"
    )
    for files in arguments.models:
        print(row(program, files, work / files.name), flush=True)
    if arguments.reuse:
        source, files = arguments.reuse
        print("\n" + reuse(program, source, files, work))


if __name__ == "__main__":
    main()
