"""COPA (Roemmele et al. 2011), as SuperGLUE's JSON lines or the original XML."""

from pathlib import Path

from data_prep.reading import Row, one_of, parse_rows, read_jsonl, read_xml, text
from minicoco.items import ASKS, Item, copa_item


def _item(row: Row, labels: list[str]) -> Item:
    """SuperGLUE counts the choices from 0, and the XML from 1. Hugging Face marks no label with -1."""
    unlabelled = row.get("label") in (None, "", -1)
    label = None if unlabelled else str(1 + labels.index(one_of(row["label"], labels, "label")))
    choices = [text(row[key], key) for key in ("choice1", "choice2")]
    return copa_item(
        text(row["premise"], "premise"), one_of(row["question"], ASKS, "question"), choices, label
    )


def read(path: Path) -> list[Item]:
    if path.suffix.lower() != ".xml":
        return list(read_jsonl(path, lambda row: _item(row, ["0", "1"])))
    rows = (
        {"premise": item.findtext("p"), "choice1": item.findtext("a1"), "choice2": item.findtext("a2")}
        | {"question": item.get("asks-for"), "label": item.get("most-plausible-alternative")}
        for item in read_xml(path).iter("item")
    )
    return list(parse_rows(path, enumerate(rows, 1), lambda row: _item(row, ["1", "2"]), unit="item"))
