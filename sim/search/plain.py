"""A model as files for TLC without notifysim."""

from __future__ import annotations

import re
from dataclasses import replace

from sim.base.files import read_text
from sim.core.mechanism import Model
from sim.search.by_tlc import spec_of
from sim.search.tlc import LIBRARY


def model_files(model: Model) -> dict[str, str]:
    """A module and its configuration, which names every property and stops at the first failure."""
    spec = spec_of(model)
    module, lines = spec.plain
    name = re.sub(r"\W", "_", f"MC_{model.protocol.name}_{model.situation.name}", flags=re.ASCII)
    heading = "\\* Written by `python -m sim check --write-tla`.\n"
    root = replace(spec, extends=(module, *spec.extends[1:])).root()
    return {
        f"{name}.tla": heading + root.replace("MODULE Run", f"MODULE {name}", 1),
        f"{name}.cfg": heading + spec.config("VIEW view", "CHECK_DEADLOCK FALSE", *lines),
    }


def library_files(model: Model) -> dict[str, str]:
    """The modules that those may need, to put beside them."""
    found = (
        file for folder in (*spec_of(model).library, *LIBRARY) for file in folder.glob("*.tla")
    )
    return {file.name: read_text(file) for file in found if not file.name.startswith("MC_")}
