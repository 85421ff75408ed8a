#!/usr/bin/env python3
"""Fails if a link in the docs leads to no file, or to no heading in it."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links():
    names = subprocess.check_output(["git", "-C", ROOT, "ls-files", "*.md"], text=True).split()
    for page in (ROOT / name for name in names):
        for path, anchor in re.findall(
            r"(?<!\[)\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)
        ):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page.relative_to(ROOT)}: {path}#{anchor} leads nowhere"


if __name__ == "__main__":
    sys.exit("\n".join(broken_links()) or 0)
