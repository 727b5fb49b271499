"""Regenerates the gallery's pictures: python docs/make_pictures.py [TEMPLATE ...]

Needs LibreOffice, poppler's pdftoppm, and Pillow (which comes with gdsheet[plot]).
"""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageChops, ImageOps

import gdsheet
from gdsheet import xlsx
from gdsheet.check.office import convert
from gdsheet.lesson import load_lesson
from gdsheet.sheets.model import Book

PICTURES = Path(__file__).parent / "images" / "templates"
FIRST_PAGE = 'pdf:calc_pdf_Export:{"PageRange":{"type":"string","value":"1"}}'
WIDTH, COLOURS = 1000, 256
FOOTER = 0.065  # of a page's height
SHOWN = {"backprop": "Inspect"}  # where the first sheet is not the one to see


def book_of(name: str) -> Book:
    """The template's workbook, opening on the sheet to show, with a page break under its first charts."""
    book = (gdsheet.compare if load_lesson(name, {}).vary else gdsheet.trace)(name).book()
    sheets = sorted(book.sheets, key=lambda sheet: sheet.name != SHOWN.get(name))
    if charts := sheets[0].charts[:3]:
        sheets[0].breaks.append(max(chart.area.bottom for chart in charts))
    return replace(book, sheets=sheets)


def save_picture(pdf: Path, target: Path) -> None:
    subprocess.run(["pdftoppm", "-r", "220", "-png", "-singlefile", pdf, pdf.with_suffix("")], check=True)
    with Image.open(pdf.with_suffix(".png")) as opened:
        page = opened.convert("RGB").crop((0, 0, opened.width, round(opened.height * (1 - FOOTER))))
    page = ImageOps.expand(page.crop(ImageChops.invert(page).getbbox()), 20, "white")
    page = page.resize((WIDTH, round(page.height * WIDTH / page.width)), Image.Resampling.LANCZOS)
    page.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=4, dither=Image.Dither.NONE).save(
        target, optimize=True
    )


def main(names: list[str]) -> None:
    if not shutil.which("pdftoppm"):
        sys.exit("pdftoppm was not found. Install poppler.")
    PICTURES.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.xlsx") for name in names]
        for name, path in zip(names, paths, strict=True):
            xlsx.write(book_of(name), path)
        for pdf in convert(paths, FIRST_PAGE, folder):
            save_picture(pdf, target := PICTURES / f"{pdf.stem}.png")
            print(target)


if __name__ == "__main__":
    main(sys.argv[1:] or list(gdsheet.templates()))
