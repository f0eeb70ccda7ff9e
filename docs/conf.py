"""The manual as a site, for `make docs`. Its reference is made from the docstrings of the names in api.md."""

import inspect
import pkgutil
import re
from importlib.metadata import version as installed
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx

from iclpde.report.markup import maths

DOCS = Path(__file__).parent
project, release = "iclpde", installed("iclpde")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc, include_patterns = "docs/contents", ["docs/*.md", "docs/*.rst", "proofs/*.md", "CHANGELOG.md"]
myst_enable_extensions, myst_heading_anchors, myst_dmath_double_inline = ["dollarmath"], 3, True
default_role, autodoc_member_order = "literal", "bysource"
html_theme, html_math_renderer, html_show_copyright = "furo", "mathml", False


def unlinked(markdown: str) -> str:
    return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", markdown)


def entry(name: str, meaning: str) -> str:
    value = pkgutil.resolve_name(":".join(name.rsplit(".", 1)))
    if inspect.isclass(value):
        return f".. autoclass:: {name}\n   :members:\n"
    return (
        f".. autofunction:: {name}\n" if callable(value) else f".. data:: {name}\n\n   {unlinked(meaning)}\n"
    )


def reference() -> str:
    parts = ["API reference\n=============\n"]
    for section in (DOCS / "api.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        package = section.split("`")[1]
        parts.append(f"{package}\n{'-' * len(package)}\n")
        for names, meaning in re.findall(r"(?m)^\| (`.*?) \| (.*) \|", section):
            parts += [entry(f"{package}.{name}", meaning) for name in re.findall("`(.*?)`", names)]
    return "\n".join(parts)


def setup(app: Sphinx) -> None:
    def typeset(writer, node):  # as in the report, so the site needs no script and no network
        writer.body.append(maths(node.astext(), display=isinstance(node, nodes.math_block)))
        raise nodes.SkipNode

    def as_typed(app, what, name, value, options, lines):
        """Docstrings are plain text, whose bars and stars are mathematics."""
        lines[:] = [
            re.sub(r"(`.*?`)|([|*]|(?<=\w)_\b)", lambda m: m[1] or f"\\{m[2]}", line) for line in lines
        ]

    app.add_html_math_renderer("mathml", (typeset, None), (typeset, None))
    app.connect("autodoc-process-docstring", as_typed, priority=100)
    (DOCS / "reference.rst").write_text(reference(), encoding="utf-8")
