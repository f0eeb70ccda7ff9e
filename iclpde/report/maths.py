"""LaTeX to the MathML that every current browser sets without scripts (MathML Core)."""

import html
import re
import unicodedata
from contextlib import suppress
from functools import cache
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

ARITY = {"mfrac": 2, "mroot": 2, "msub": 2, "msup": 2, "mover": 2, "munder": 2, "msubsup": 3, "munderover": 3}
ATTRIBUTES = {
    *("accent", "columnalign", "display", "displaystyle", "form", "linethickness", "lspace", "mathvariant"),
    *("maxsize", "minsize", "movablelimits", "rspace", "scriptlevel", "stretchy", "width"),
}
SCRIPTED = ("msub", "msup", "msubsup", "munder", "munderover")
LIMITS = ("lim", "max", "min", "sup", "inf")
UNSPACED = ("|", "‖", "/", "\N{DOWN TACK}", "\N{DOUBLE VERTICAL LINE}", "∇", "∂", "∞", "…", "!", ".")
ENDS_AN_OPERAND = tuple(")]}⟩|‖!∞…\N{DOWN TACK}")
SIZED_FENCES = {r"\|": "‖", r"\{": "{", r"\}": "}", r"\langle": "⟨", r"\rangle": "⟩"}
ACCENTS = {"^": "\N{MODIFIER LETTER CIRCUMFLEX ACCENT}", "~": "\N{SMALL TILDE}"}
RELATIONS = "⪯⪰≺≻≲≳≍≪≫≈≃≡∝⊂⊆∈∉∘⊗⊙±→←↦≠"
UPRIGHT = "ΓΔΘΛΞΠΣΦΨΩ∇"
THIN = "0.167em"


class GarbledMaths(ValueError):
    """A formula that would not be shown as its author meant it."""


@cache
def mathml(tex: str, display: bool = False) -> str:
    unescaped = re.sub(r"\\.", "", tex)
    if unescaped.count("{") != unescaped.count("}"):
        raise GarbledMaths(f"The braces of ${tex}$ do not match.")
    try:
        source = tex.replace("{aligned}", "{align*}")
        root = convert_to_element(source, display="block" if display else "inline")
    except Exception as error:  # the converter's errors have no common base
        raise GarbledMaths(f"Cannot typeset ${tex}$: {type(error).__name__}.") from None
    for node in root.iter():
        _clean(node)
        if re.search(r"\\|&", node.text or "") and node.tag != "mtext":
            raise GarbledMaths(f"Cannot typeset {node.text} in ${tex}$.")
        if len(node) != ARITY.get(node.tag, len(node)) or re.search(r"\\[A-Za-z]", node.text or ""):
            raise GarbledMaths(f"A command in ${tex}$ lacks an argument, or is inside \\text.")
    for node in list(root.iter()):
        _space(node, display)
    return tostring(root, encoding="unicode", short_empty_elements=False)


def _clean(node: Element) -> None:
    """Keep only what browsers act on, and spell alphabets such as script capitals as their own characters."""
    node.attrib = {name: value for name, value in node.attrib.items() if name in ATTRIBUTES}
    if node.text:
        node.text = SIZED_FENCES.get(node.text, html.unescape(node.text))
        if node.get("mathvariant", "normal") != "normal":
            variant = node.attrib.pop("mathvariant")
            node.text = "".join(_in_alphabet(letter, variant) for letter in node.text)
    if node.tag == "mi" and node.text in tuple(RELATIONS):
        node.tag = "mo"
    elif node.tag == "mi" and node.text in tuple(UPRIGHT):
        node.set("mathvariant", "normal")
    if node.tag == "msup" and html.unescape(node[-1].text or "") in ("\N{PRIME}", "\N{DOUBLE PRIME}"):
        node.tag = "mrow"  # a prime's glyph is raised already
    if node.tag == "mover" and len(node) == 2 and node[1].tag == "mo":
        node.set("accent", "true")
        mark = html.unescape(node[1].text or "")
        node[1].text = ACCENTS.get(mark, mark)
    if node.tag == "mo" and node.get("minsize"):
        node.set("stretchy", "true")
    elif node.text and node.text in "|‖⟨⟩{}⌊⌋⌈⌉" and node.tag == "mo":
        node.attrib.setdefault("stretchy", "false")


def _in_alphabet(letter: str, variant: str) -> str:
    plain = re.sub("LATIN |GREEK |LETTER ", "", unicodedata.name(letter, ""))
    style = variant.upper().replace("BOLD-", "BOLD ")
    for name in (f"MATHEMATICAL {style} {plain}", f"{style} {plain}"):
        with suppress(KeyError):
            return unicodedata.lookup(name)
    return letter


def _space(row: Element, display: bool) -> None:
    """TeX's spacing, where a browser's own differs: around bars, signs and names such as log."""
    bases = [child[0] if child.tag in SCRIPTED else child for child in row]
    for position, (child, base) in enumerate(zip(row, bases, strict=True)):
        before = bases[position - 1] if position else None
        after = bases[position + 1] if position + 1 < len(bases) else None
        text = base.text or ""
        if base.tag == "mo" and text in UNSPACED:
            base.attrib |= {"lspace": "0", "rspace": "0"}
        elif row.tag in ARITY:
            continue
        elif base.tag in ("mi", "mo") and re.fullmatch("[A-Za-z]{2,}", text):
            base.tag = "mo"
            spaced = before is None or before.tag == "mspace" or _awaits_operand(before)
            bracket = after is None or after.tag == "mspace" or "".join(after.itertext())[:1] in "([=<>≤≥,)"
            base.attrib = {"lspace": "0" if spaced else THIN, "rspace": "0" if bracket else THIN}
            if display and text in LIMITS and child.tag == "msub":
                child.tag = "munder"
        elif text in ("\N{MINUS SIGN}", "+", "±") and before is not None and _awaits_operand(before):
            base.set("form", "prefix")


def _awaits_operand(node: Element) -> bool:
    return node.tag == "mo" and node.text not in ENDS_AN_OPERAND
