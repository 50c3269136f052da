"""`report`: redraw the HTML report of a saved result."""

from __future__ import annotations

import argparse
from pathlib import Path

from sim.api.result import load_result
from sim.base.errors import InputError
from sim.base.files import write_atomically
from sim.base.text import printable
from sim.cli import common


def main(argv: list[str]) -> int:
    parser = common.parser(
        "report",
        "Redraw the HTML report of a result that --out saved or --json printed. Runs nothing.",
        "example:\n  python -m sim report out/result.json",
    )
    parser.add_argument("result", metavar="RESULT.json", help="the file, or its directory")
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="write report.html in DIR, or to a file named *.html (default: beside the result)",
    )
    common.add_plugin(parser)
    args = parser.parse_args(argv)
    common.load_plugins(argparse.Namespace(plugin=args.plugin))  # this --out may be a file

    source = Path(args.result)
    result = load_result(source)
    try:
        page = result.to_html()
    except InputError as error:
        raise InputError(error.cause, error.file or args.result) from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # load_result checks the fixed fields; a page reads many more, which a model may extend.
        cause = f"the result is damaged: cannot draw it ({type(error).__name__}: {error})"
        raise InputError(cause, args.result) from None

    target = Path(args.out) if args.out else source if source.is_dir() else source.parent
    if target.suffix.lower() != ".html" or target.is_dir():
        target /= "report.html"
    if target.exists() and target.samefile(source):
        raise InputError("the report would replace the result; choose another --out", args.result)
    write_atomically(target, page)
    print(printable(target))
    return 0
