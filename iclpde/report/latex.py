"""Markdown, labels, numbers and tables as LaTeX. Text is escaped, and formulas pass as they are."""

import re
from collections.abc import Sequence
from functools import cache
from numbers import Real
from typing import Any

from markdown_it.tree import SyntaxTreeNode as Node
from pylatexenc.latexencode import UnicodeToLatexEncoder

from iclpde.report import markup
from proofs import references

STATEMENT = re.compile(r"(Theorem|Lemma|Corollary|Proposition)(?: \d+)?(?: \((.*)\))?")
END_OF_PROOF = "\N{END OF PROOF}"
WRAPPED = 24  # characters in a cell, beyond which its column breaks lines
_escaped = UnicodeToLatexEncoder(unknown_char_policy="unihex", unknown_char_warning=False).unicode_to_latex
_AROUND = {
    "paragraph": "{}\n\n",
    "em": "\\emph{{{}}}",
    "strong": "\\textbf{{{}}}",
    "bullet_list": "\\begin{{itemize}}\n{}\\end{{itemize}}\n\n",
    "ordered_list": "\\begin{{enumerate}}\n{}\\end{{enumerate}}\n\n",
    "list_item": "\\item{{}} {}",
    "blockquote": "\\begin{{quote}}\n{}\\end{{quote}}\n\n",
    "heading": "\\paragraph{{{}}}\n",
    "softbreak": "\n",
    "hardbreak": "\\newline\n",
}
_FROM_HTML = {
    "</?span[^>]*>": "",
    "&thinsp;&times;&thinsp;": r"\\times",
    "<sup>(.*?)</sup>": r"^{\1}",
    " ?(not a number|to|yes|no) ?": r"\\text{\g<0>}",
    ",": "{,}",
    markup.MINUS: "-",
    "±": r"\\pm",
    "≥": r"\\ge",
    "≤": r"\\le",
    "∞": r"\\infty",
}


@cache
def bibliography() -> dict[str, str]:
    """The BibTeX entry of each work, by the words that name it."""
    entries = re.findall(r"(?ms)^@.*?^}\n", references())
    return {re.findall(r"keywords = \{(.*)\}", entry)[0]: entry for entry in entries}


def citation(entry: str) -> str:
    return "\\cite{" + re.findall(r"\{(\w+),", entry)[0] + "}"


def _text(text: str) -> str:
    text = _escaped(
        re.sub('"([^"]*)"', "\N{LEFT DOUBLE QUOTATION MARK}\\1\N{RIGHT DOUBLE QUOTATION MARK}", text)
    )
    for words, entry in bibliography().items():
        text = text.replace(words, f"{words}~{citation(entry)}", 1)
    return text


def number(html: str) -> str:
    """A number as `markup` rounds and writes it."""
    tex = str(html)
    for pattern, replacement in _FROM_HTML.items():
        tex = re.sub(pattern, replacement, tex)
    return f"${tex}$" if tex else ""


def label(value: Any) -> str:
    """A number, or plain text with $maths$."""
    if isinstance(value, Real):
        return number(markup.number(value, 4))
    return "".join(
        f"${part}$" if i % 2 else _escaped(part) for i, part in enumerate(markup.split_maths(value))
    )


def tabular(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A booktabs table of cells that are LaTeX already."""
    count = max(map(len, [header, *rows]))
    lines = [[*cells, *[""] * (count - len(cells))] for cells in [header, *rows]]
    widths = [
        max(len(re.sub(r"\\[A-Za-z]+|[${}^_]", "", cell)) for cell in column)
        for column in zip(*lines, strict=True)
    ]
    columns = "".join(r">{\raggedright\arraybackslash}X" if width > WRAPPED else "l" for width in widths)
    begin, end = (r"{tabularx}{\linewidth}", "{tabularx}") if "X" in columns else ("{tabular}", "{tabular}")
    head, *body = (re.sub(r"^([\[*])", r"{}\1", " & ".join(cells)) + " \\\\\n" for cells in lines)
    return (
        f"\\begin{begin}{{{columns}}}\n\\toprule\n{head}\\midrule\n{''.join(body)}\\bottomrule\n\\end{end}\n"
    )


def markdown(text: str) -> str:
    return _latex(Node(markup.markdown_parser().parse(text))).strip()


def _latex(node: Node) -> str:
    match node.type:
        case "text":
            return _text(node.content.replace(END_OF_PROOF, ""))
        case "code_inline":
            return f"\\texttt{{{_escaped(node.content)}}}"
        case "fence" | "code_block":
            lines = "\\\\\n".join(
                f"\\mbox{{{_escaped(line).replace(' ', '~')}}}" for line in node.content.splitlines()
            )
            return f"\\begin{{flushleft}}\\ttfamily\n{lines}\n\\end{{flushleft}}\n\n"
        case "math_inline":
            return f"${node.content}$"
        case "math_block" | "math_inline_double":
            return f"\\[ {node.content.strip()} \\]\n"
        case "table":
            header, *rows = (
                [_latex(cell) for cell in row.children] for part in node.children for row in part.children
            )
            return f"\\begin{{center}}\\small\n{tabular(header, rows)}\\end{{center}}\n\n"
    return _AROUND.get(node.type, "{}").format("".join(map(_latex, node.children)))


def page(text: str) -> str:
    """A proof page as a section, whose theorems and proofs are amsthm environments. Each ends at the next heading."""
    parts: list[str] = []
    opened = ""

    def begin(environment: str = "", note: str = "") -> None:
        nonlocal opened
        if opened:
            parts[-1] = f"{parts[-1].rstrip()}\n\\end{{{opened}}}\n\n"
        if opened := environment:
            parts.append(f"\\begin{{{environment}}}" + (f"[{{{note}}}]\n" if note else "\n"))

    for block in Node(markup.markdown_parser().parse(text)).children:
        tex = _latex(block)
        if block.type != "heading":
            if tex.startswith("\\emph{Proof.}"):
                begin("proof")
            parts.append(tex.removeprefix("\\emph{Proof.}"))
        elif statement := STATEMENT.fullmatch(title := _latex(block.children[0])):
            begin(statement[1].lower(), statement[2])
        elif title.split()[:1] == ["Proof"]:
            begin("proof", title if title != "Proof" else "")
        else:
            begin()
            parts.append(f"\\{'section' if block.tag == 'h1' else 'subsection*'}{{{title}}}\n\n")
    begin()
    return re.sub(r"\n+(\\\[)", r"\n\1", "".join(parts))
