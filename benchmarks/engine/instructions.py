#!/usr/bin/env python3
"""Runs qfuse-instructions under callgrind, and prints each count beside its baseline."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path


def counts(program: Path) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--tool=callgrind", "--quiet", f"--callgrind-out-file={folder}/dump"]
        subprocess.run(["valgrind", *options, str(program)], check=True)
        dumps = sorted(Path(folder).glob("dump.*"), key=lambda path: int(path.suffix[1:]))
        pattern = re.compile(r"Client Request: ([^\n]+).*?summary: (\d+)", re.DOTALL)
        found = [pattern.search(dump.read_text()) for dump in dumps]
        return {match[1]: int(match[2]) for match in found if match}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    measured = counts(parser.parse_args().program)
    print("| Work | Instructions | Baseline | Ratio |\n|---|--:|--:|--:|")
    for name in [key.removesuffix(":subject") for key in measured if key.endswith(":subject")]:
        subject, baseline = measured[f"{name}:subject"], measured[f"{name}:baseline"]
        print(f"| {name} | {subject:,} | {baseline:,} | {subject / baseline:.2f} |")


if __name__ == "__main__":
    main()
