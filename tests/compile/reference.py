#!/usr/bin/env python3
"""Fails if a public name is in neither api.md nor language.md of docs/reference.

Usage: reference.py CLANG_FOLDER COMPILER_FLAGS...

A name counts as documented if it stands between backticks. That of a member must do so in a
section that also names its type, since words such as `name` are on every page.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["docs/reference/api.md", "docs/reference/language.md"]
TYPES = {"CXXRecordDecl", "EnumDecl"}
TEMPLATES = {"ClassTemplateDecl", "FunctionTemplateDecl", "VarTemplateDecl"}
OTHERS = {
    *("FunctionDecl", "CXXMethodDecl", "CXXConversionDecl", "VarDecl", "FieldDecl"),
    *("EnumConstantDecl", "ConceptDecl", "TypeAliasDecl", "TypeAliasTemplateDecl", "TypedefDecl"),
    "UsingDecl",
}

Declaration = dict[str, Any]
# The type that a name is a member of, or "", and the name.
Name = tuple[str, str]


def declarations(clang: Path, flags: list[str]) -> Iterator[Declaration]:
    """Each block of the namespace qfuse, in the headers that users may include."""
    install = (ROOT / "docs/install.md").read_text()
    headers = dict.fromkeys(["qfuse/qfuse.hpp", *re.findall(r"`(qfuse/\S+\.hpp)`", install)])
    compiled = subprocess.run(
        [
            *(f"{clang}/bin/clang", "-xc++", "-fsyntax-only", "-w", *flags),
            *("-DQFUSE_SEPARATE_COMPILATION", "-Xclang", "-skip-function-bodies"),
            *("-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=qfuse", "-"),
        ],
        input="".join(f"#include <{header}>\n" for header in headers),
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if compiled.returncode != 0:
        sys.exit("clang cannot parse the headers with these flags.")
    dump = compiled.stdout
    # The dump is one document for each block.
    decoder = json.JSONDecoder()
    start = dump.find("{")
    while start >= 0:
        block, end = decoder.raw_decode(dump, start)
        if block["kind"] == "NamespaceDecl":
            yield block
        start = dump.find("{", end)


def public_members(scope: Declaration) -> Iterator[Declaration]:
    access = "private" if scope.get("tagUsed") == "class" else "public"
    for member in scope.get("inner", []):
        if member["kind"] == "AccessSpecDecl":
            access = member["access"]
        elif access == "public" and not member.get("isImplicit"):
            yield (
                member["inner"][0]
                if member["kind"] == "FriendDecl" and "inner" in member
                else member
            )


def names_in(found: Declaration, owner: str = "", *, is_pattern: bool = False) -> Iterator[Name]:
    kind, name = found["kind"], found.get("name", "")
    if kind == "NamespaceDecl":
        for member in [] if name == "detail" else public_members(found):
            # A member that is defined outside its class has been seen in it.
            if "parentDeclContextId" not in member:
                yield from names_in(member, is_pattern=name in {"pattern", "builtin"})
    elif kind in TEMPLATES:
        declared = next(
            part
            for part in found["inner"]
            if not part["kind"].endswith("ParmDecl") and part["kind"].endswith("Decl")
        )
        yield from names_in(declared, owner, is_pattern=is_pattern)
    elif kind in TYPES:
        yield owner, name
        # Users only name patterns and stock actions. Their members are for the engine.
        for member in [] if is_pattern else public_members(found):
            yield from names_in(member, name)
    elif kind in OTHERS and not found.get("explicitlyDeleted") and name != "operator=":
        # Only a using-declaration has a qualified name. In a class, it inherits constructors.
        *scopes, last = name.split("::")
        if not (owner and scopes):
            yield owner, last.replace(" ", "")


def sections() -> list[set[str]]:
    """The words in code type under each heading."""
    found = []
    for page in PAGES:
        text = re.sub(r"```.*?```", "", (ROOT / page).read_text(), flags=re.DOTALL)
        for section in re.split(r"^#+ ", text, flags=re.MULTILINE):
            code = " ".join(re.findall(r"`([^`]+)`", section)).replace("\\|", "|")
            words = re.findall(r'operator(?: bool|""\w+|\(\)|[^\w\s(]+)|\w+', code)
            found.append({word.replace(" ", "") for word in words})
    return found


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    blocks = declarations(Path(sys.argv[1]), sys.argv[2:])
    names = {name for block in blocks for name in names_in(block)}
    if ("Graph", "nodes") not in names:
        sys.exit("clang's dump lacks Graph::nodes, so its format may have changed.")
    documented = sections()
    missing = sorted(
        f"{owner}::{name}" if owner else name
        for owner, name in names
        if not any({owner or name, name} <= words for words in documented)
    )
    if missing:
        sys.exit("\n  ".join([f"These public names are missing from {PAGES[0]}:", *missing]))
    print(f"All {len(names)} public names are documented.")


if __name__ == "__main__":
    main()
