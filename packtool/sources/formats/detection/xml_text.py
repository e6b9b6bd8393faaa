"""A label file as XML. Entities are never expanded."""

import re
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from packtool.sources.files.text import Malformed, read_text
from packtool.sources.formats.detection.annotation import Reading


def read_xml(reading: Reading, root_tag: str) -> Element:
    """With its tags in lower case, and without their namespaces."""
    text = re.sub(r"^\s*<\?xml[^>]*>", "", read_text(reading.file, reading.limit_bytes))  # it is decoded already
    try:
        root: Element = ElementTree.fromstring(text)
    except ParseError as error:
        raise Malformed(f"line {error.position[0]:,}", f"it is not XML ({str(error).partition(':')[0]})") from None
    except UnicodeError:
        raise Malformed("", "it is not text in UTF-8, UTF-16 or Windows-1252") from None
    except DefusedXmlException:
        raise Malformed("", "it declares XML entities, and those are never expanded") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != root_tag:
        raise Malformed("", f"its root is not <{root_tag}>")
    return root
