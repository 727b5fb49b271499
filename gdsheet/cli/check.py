"""`gdsheet check`."""

from pathlib import Path
from typing import Annotated

import typer

from .console import reporting_errors, say, say_json
from .flags import Json


def check(
    workbook: Annotated[Path, typer.Argument(help="The workbook to check.", show_default=False)],
    engine: Annotated[str, typer.Option(help="ironcalc (built in) or libreoffice.")] = "ironcalc",
    as_json: Json = False,
) -> None:
    """Recalculate a workbook, and compare every formula with its stored value.

    Exits with 1, naming the first cell, if any differs. The file is not changed.

    \b
    Examples:
      gdsheet check run.xlsx
      gdsheet check run.xlsx --engine libreoffice --json
    """
    from ..check import check as check_workbook

    with reporting_errors(as_json):
        result = check_workbook(workbook, engine.lower())
    if as_json:
        say_json(result.to_json())
    elif result.ok:
        say(f"{workbook}: all {result.formulas:,} formulas give their stored values ({engine}).")
        if result.sensitive:
            say("The run magnifies rounding, so each step was judged from the stored step before it.")
    else:
        differ = f"{result.mismatches:,} of {result.formulas:,} formulas differ"
        say(f"{workbook}: {differ} from their stored values ({engine}).")
        say(f"The first: {result.first[0].message}\n  {result.first[0].formula}")
    raise typer.Exit(int(not result.ok))
