"""Reads `nvidia-smi -q -x`, as far as it goes. No entity is expanded and no DTD is fetched."""

import re
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import create_parser

from trainsleuth.model.gpu_evidence import Capture
from trainsleuth.platforms.gpu.sheet import Sheet
from trainsleuth.platforms.gpu.smi_fields import Block, Field, Query, capture_of

_START = re.compile(r"\s*+<(?:\?xml |!DOCTYPE nvidia_smi_log|nvidia_smi_log>)")
_ROOT = "nvidia_smi_log"
_DEEPEST = 12


class _Handler(ContentHandler):
    def __init__(self, sheet: Sheet) -> None:
        super().__init__()
        self.query = Query()
        self.line = 0
        self.is_ours = False
        self._sheet = sheet
        self._path: list[str] = []
        self._text: list[str] = []

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self._path.append(name)
        self._text.clear()
        self.is_ours = self._path[0] == _ROOT
        if self._path == [_ROOT, "gpu"]:
            self.query.blocks.append(Block(attrs.get("id", ""), f'<gpu id="{attrs.get("id", "")}">', self.line))

    def characters(self, content: str) -> None:
        self._text.append(content)

    def endElement(self, name: str) -> None:
        value = "".join(self._text).strip()
        text = f"<{name}>{value}</{name}>"
        if self._path == [_ROOT, "timestamp"]:
            self.query.time = self._sheet.clock.read(value)
        elif self._path == [_ROOT, "attached_gpus"]:
            self.query.note_attached(value, text, self.line)
        elif value and self._path[:2] == [_ROOT, "gpu"] and len(self._path) < _DEEPEST:
            self.query.blocks[-1].fields.append(Field("/".join(self._path[2:]), value, text, self.line))
        self._path.pop()
        self._text.clear()
        self.query.has_end = not self._path


def read_xml(sheet: Sheet) -> list[Capture]:
    return [capture for number, _ in sheet.find(_START) if (capture := _read_document(sheet, number))]


def _read_document(sheet: Sheet, start: int) -> Capture | None:
    # The DOCTYPE names a DTD file, which the parser passes over: loading external entities is off by default.
    parser, handler = create_parser(forbid_external=False), _Handler(sheet)
    parser.setContentHandler(handler)
    try:
        for handler.line in range(start, len(sheet.lines) + 1):
            parser.feed(sheet.take(handler.line) + "\n")
            if handler.query.has_end:
                break
        else:
            parser.close()
    except DefusedXmlException:
        sheet.report("gpu_xml_entities")
        sheet.lines[start:] = [""] * (len(sheet.lines) - start)
        return None
    except (SAXParseException, ValueError, LookupError):
        handler.query.cut_short = not handler.query.has_end
    if not handler.is_ours:
        return None
    if handler.query.cut_short:
        # The fields after the damage are not a log.
        for number in range(handler.line, len(sheet.lines) + 1):
            if _START.match(sheet.lines[number - 1]):
                break
            if sheet.lines[number - 1].lstrip().startswith("<"):
                sheet.take(number)
    return capture_of(handler.query, sheet)
