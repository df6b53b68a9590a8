"""HTML as a tree, so that no name can ever become markup."""

from xml.etree.ElementTree import Element

from precomp.text.formatting import printable


def element(tag: str, *children: Element | str, **attributes: str) -> Element:
    """Strings are text. `kind` is the attribute `class`, and `_` in a name is `-`."""
    names = {"kind": "class"}
    made = Element(
        tag, {names.get(k, k.replace("_", "-")): printable(v) for k, v in attributes.items()}
    )
    for child in children:
        if not isinstance(child, str):
            made.append(child)
        elif len(made):
            made[-1].tail = (made[-1].tail or "") + _lines(child)
        else:
            made.text = (made.text or "") + _lines(child)
    return made


def _lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
