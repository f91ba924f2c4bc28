"""Pascal VOC labels: an XML file for each image."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from fishtrack.errors import InputError
from fishtrack_exporters.datasets.folder import Folder
from fishtrack_exporters.datasets.records import Box, Labels, number, stated_size

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def find(folder: Folder) -> list[Path]:
    return [file for file in folder.files(".xml") if folder.images_named(file.stem) or _starts_as_voc(file)]


def read(files: list[Path], folder: Folder) -> list[Labels]:
    found, orphans = [], []
    for file in files:
        with folder.reading(file):
            root, lines = _parse(file)
            boxes = []
            for element in root.findall("{*}object"):
                with folder.reading(file, where := f":{lines[element]}"):
                    xyxy = [number(_required(element, "bndbox", edge)) for edge in _EDGES]
                    boxes.append(Box(_required(element, "name"), xyxy, where))
            # The file's own name comes first, as <filename> goes stale when files are renamed.
            name = file.stem if folder.images_named(file.stem) else _text(root, "filename")
            if image := folder.image_for(file, name):
                size = stated_size(_text(root, "size", "width"), _text(root, "size", "height"))
                found.append(Labels(image, file, boxes, size))
            else:
                orphans.append(file)
    folder.note_some("Left out label files with no image", orphans)
    return found


def _starts_as_voc(file: Path) -> bool:
    with file.open("rb") as stream:
        return b"<filename>" in stream.read(1000)


def _parse(file: Path) -> tuple[Element, dict[Element, int]]:
    """The root, and the line on which each element starts."""
    parser: XMLPullParser[Element] = XMLPullParser(["start"])
    lines = {}
    try:
        for line_number, line in enumerate(file.read_bytes().splitlines(keepends=True), 1):
            parser.feed(line)
            lines.update({event[-1]: line_number for event in parser.read_events()})
        parser.close()
    except (ParseError, ValueError, LookupError) as error:  # the last two are for an unknown encoding
        raise InputError(f"is not valid XML: {error}.") from None
    root = next(iter(lines))
    assert isinstance(root, Element)
    if not root.tag.endswith("annotation"):
        raise InputError(f"starts with <{root.tag}>, where Pascal VOC has <annotation>.")
    return root, lines  # type: ignore[return-value]


def _text(element: Element, *tags: str) -> str:
    return element.findtext("/".join("{*}" + tag for tag in tags), "").strip()


def _required(element: Element, *tags: str) -> str:
    if text := _text(element, *tags):
        return text
    raise InputError(f"the object has no <{tags[-1]}>.")
