"""`python -m tools.studies NAME`: each module here that has a `main` or a `run` is a study."""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from importlib import import_module
from pkgutil import iter_modules

from sim.cli import guarded
from tools import studies


def main(argv: list[str]) -> int:
    modules = {
        each.name.replace("_", "-"): f"tools.studies.{each.name}"
        for each in iter_modules(studies.__path__)
        if each.name not in ("__main__", "markdown")
    }
    parser = ArgumentParser("python -m tools.studies", description=studies.__doc__)
    parser.add_argument("name", choices=modules)
    name = parser.parse_args(argv[:1]).name
    study = import_module(modules[name])
    if hasattr(study, "main"):
        return int(study.main(argv[1:]) or 0)
    parser = studies.parser_of(name, study.__doc__)
    folder = parser.parse_args(argv[1:]).results
    as_claimed = study.run(folder)
    print(f"Wrote {name} in {folder}" + ("" if as_claimed else ", with failures"))
    return 0 if as_claimed else 1


if __name__ == "__main__":
    sys.exit(guarded(lambda: main(sys.argv[1:]), own_process=True))
