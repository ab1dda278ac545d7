"""The least that makes an Excel workbook."""

import zipfile
from xml.sax.saxutils import escape

_SCHEMAS = "http://schemas.openxmlformats.org"
_RELATION = f"{_SCHEMAS}/officeDocument/2006/relationships"


def write_workbook(path, sheets):
    """`sheets` has each sheet's rows by its name."""
    numbered = list(enumerate(sheets, start=1))
    listed = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in numbered)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", _relations([("r0", "officeDocument", "xl/workbook.xml")]))
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{_RELATION}"><sheets>{listed}</sheets></workbook>')
        parts = [(f"r{n}", "worksheet", f"worksheets/sheet{n}.xml") for n, _ in numbered]
        book.writestr("xl/_rels/workbook.xml.rels", _relations(parts))
        for n, name in numbered:
            rows = "".join(f"<row>{''.join(map(_cell, row))}</row>" for row in sheets[name])
            book.writestr(f"xl/worksheets/sheet{n}.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
    return path


def _relations(parts):
    links = (f'<Relationship Id="{key}" Type="{_RELATION}/{kind}" Target="{target}"/>' for key, kind, target in parts)
    return f"<Relationships>{''.join(links)}</Relationships>"


def _cell(value):
    return (
        f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"
    )
