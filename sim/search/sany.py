"""Asking SANY, the TLA+ parser, what a module defines and what it replaces."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from sim.base.errors import InputError, NoVerdict, unknown
from sim.base.files import read_text
from sim.search.tlc import LIBRARY
from sim.search.toolchain import toolchain

#: By name: the module that defines an operator, its line there, and its arity.
_Operators = dict[str, tuple[str, int, int]]


def overrides(module: Path, beside: str, library: Sequence[Path] = ()) -> dict[str, str]:
    """What a user's module replaces in the spec `beside`: `M_Op` in module M stands for `Op`.

    Anything that looks like a replacement and would not take effect is bad input, since the
    check would then pass the rule that it was meant to replace.
    """
    known = _operators(module, read_text(module), beside, tuple(library))
    theirs = {name: each for name, each in known.items() if each[0] != module.stem}
    found = {}
    for name, (_, line, arity) in (pair for pair in known.items() if pair[0] not in theirs):
        prefix, _, operator = name.rpartition("_")
        cause = ""
        if prefix != module.stem:
            if prefix and operator in theirs:
                cause = f"{name} replaces nothing; call it {module.stem}_{operator}"
        elif operator not in theirs:
            cause = f"{name} replaces nothing: {unknown('operator', operator, theirs)[:200]}"
        elif arity != theirs[operator][2]:
            cause = f"{name} must take as many arguments as {operator}: {theirs[operator][2]}"
        else:
            found[operator] = name
        if cause:
            raise InputError(cause, str(module), line)
    if not found:
        cause = f"the module overrides nothing; define an operator such as {module.stem}_PassOver"
        raise InputError(cause, str(module))
    return found


@cache
def _operators(module: Path, text: str, beside: str, library: tuple[Path, ...]) -> _Operators:
    if not re.fullmatch(r"[A-Za-z_]\w*", module.stem, re.ASCII):
        raise InputError("a module's name has only ASCII letters, digits and _", str(module))
    if any((folder / module.name).exists() for folder in LIBRARY if folder != module.parent):
        raise InputError("notifysim has a module of this name; rename the class", str(module))
    tools = toolchain()
    with tempfile.TemporaryDirectory(prefix="notifysim-sany-") as scratch:
        root = f"---- MODULE Run ----\nEXTENDS {beside}, {module.stem}\n====\n"
        Path(scratch, "Run.tla").write_text(root, encoding="utf-8")
        folders = (scratch, *LIBRARY, module.parent, *library)
        command = [tools.java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        command += [f"-Djava.io.tmpdir={scratch}", "-cp", tools.class_path]
        command += ["tla2sany.xml.XMLExporter", "-o", *(f for d in folders for f in ("-I", str(d)))]
        ran = subprocess.run([*command, "Run.tla"], cwd=scratch, capture_output=True, check=False)
    said = (ran.stdout[:2000] + ran.stderr).decode(errors="replace")
    if complaint := re.search(r"(\*\*\* ?(Parse Error|Errors|Abort)|Lexical error).*", said, re.S):
        cause = " ".join(complaint[0].partition("Exception in thread")[0].split())[:400]
        line = re.search(r"line (\d+)", cause)
        raise InputError(f"SANY cannot read it: {cause}", str(module), line and int(line[1]))
    if ran.returncode or b"<modules" not in ran.stdout:
        raise NoVerdict(f"SANY failed: {' '.join(said.split())[:200]}. Check TLA2TOOLS_JAR")
    tree = ElementTree.fromstring(ran.stdout[ran.stdout.index(b"<modules") :])
    # Definitions inside a LET are exported too, but no module lists them.
    listed = {uid.text for uid in tree.iterfind(".//ModuleNode/UserDefinedOpKindRef/UID")}
    return {
        node.findtext("uniquename", ""): (
            node.findtext("location/filename", ""),
            int(node.findtext("location/line/begin", "0")),
            int(node.findtext("arity", "0")),
        )
        for entry in tree.iterfind("context/entry")
        for node in entry.iterfind("UserDefinedOpKind")
        if entry.findtext("UID") in listed
    }
