"""COPA (Roemmele et al. 2011), as SuperGLUE's JSON lines or the original XML."""

from pathlib import Path
from xml.etree.ElementTree import Element

from data_prep.reading import Row, one_of, parse_rows, read_jsonl, read_xml, text
from minicoco.items import ASKS, CHOICES, Item, copa_item

XML_TAGS = {"premise": "p", "choice1": "a1", "choice2": "a2"}


def _item(row: Row, labels: list[str]) -> Item:
    """`labels` are the file's names for the two choices: SuperGLUE counts from 0, and the XML from 1."""
    label = None
    if row.get("label") not in (None, "", -1):  # Hugging Face marks a missing label with -1
        label = CHOICES[labels.index(one_of(row["label"], labels, "label"))]
    premise = text(row["premise"], "premise")
    question = one_of(row["question"], ASKS, "question")
    choices = [text(row[key], key) for key in ("choice1", "choice2")]
    return copa_item(premise, question, choices, label)


def _xml_item(item: Element) -> Item:
    row = {"question": item.get("asks-for"), "label": item.get("most-plausible-alternative")}
    for line_break in item.iter("br"):
        line_break.text = " "
    for field, tag in XML_TAGS.items():
        elements = item.findall(tag)
        if len(elements) != 1:
            raise ValueError(f"expected one <{tag}>, and found {len(elements)}")
        # An element's own text stops at the first markup inside it, such as <i>.
        row[field] = "".join(elements[0].itertext())
    return _item(row, ["1", "2"])


def read(path: Path) -> list[Item]:
    if path.suffix.lower() == ".xml":
        items = enumerate(read_xml(path).iter("item"), 1)
        return list(parse_rows(path, items, _xml_item, unit="item"))
    return list(read_jsonl(path, lambda row: _item(row, ["0", "1"])))
