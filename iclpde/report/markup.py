"""Markdown, labels and numbers as HTML. Text is always escaped: nothing in it becomes a tag or a request."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin

from iclpde.evidence import Figure
from iclpde.report.maths import GarbledMaths, mathml

MINUS = "\N{MINUS SIGN}"


def quoted(text: str) -> str:
    """Users' text inside Markdown, shown as typed."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


@dataclass
class Typesetter:
    """`links` maps a claim's id, or a proof page's file name, to its anchor.

    A formula that cannot be typeset is shown as its source, and is listed in `garbled`.
    """

    links: Mapping[str, str] = field(default_factory=dict)
    garbled: list[str] = field(default_factory=list)

    def markdown(self, markdown: str, heading_level: int = 3) -> Markup:
        """`heading_level` is where the text's first-level headings sit in the page."""
        tokens = self._parser.parse(markdown)
        for token in tokens:
            if token.type.startswith("heading_"):
                token.tag = f"h{min(6, int(token.tag[1]) + heading_level - 1)}"
        return Markup(self._parser.renderer.render(tokens, self._parser.options, {}))

    def inline(self, markdown: str) -> Markup:
        return Markup(self._parser.renderInline(markdown))

    def label(self, text: str) -> Markup:
        """Plain text with $maths$, as in a plot's labels, where \\$ is a dollar sign."""
        parts = re.split(r"(?<!\\)\$", text)
        if len(parts) % 2 == 0:
            parts = [text]
        return Markup("").join(
            self.maths(part) if index % 2 else part.replace(r"\$", "$") for index, part in enumerate(parts)
        )

    def table_entry(self, value: Any) -> Markup:
        return number(value, 4) if isinstance(value, Real) else self.label(str(value))

    def maths(self, tex: str, display: bool = False) -> Markup:
        try:
            return Markup(mathml(tex.strip(), display))
        except GarbledMaths as error:
            self.garbled.append(str(error))
            return Markup("<code>{}</code>").format(tex)

    @cached_property
    def _parser(self) -> MarkdownIt:
        parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
        parser.use(dollarmath_plugin, allow_labels=False, double_inline=True)

        def rule(name: str, render: Any) -> None:
            parser.add_render_rule(name, lambda _, tokens, index, options, env: str(render(tokens[index])))

        def display(token: Any) -> Markup:
            return Markup('<span class="display">{}</span>').format(self.maths(token.content, display=True))

        rule("math_inline", lambda token: self.maths(token.content))
        rule("math_inline_double", display)
        rule("math_block", display)
        rule("code_inline", lambda token: self._code(token.content))
        rule("link_open", lambda token: self._link(token.attrs["href"]))
        return parser

    def _code(self, text: str) -> Markup:
        code = Markup("<code>{}</code>").format(text)
        return Markup('<a href="#{}">{}</a>').format(self.links[text], code) if text in self.links else code

    def _link(self, target: str) -> Markup:
        page = target.partition("#")[0]
        if page in self.links:
            return Markup('<a href="#{}">').format(self.links[page])
        return Markup('<a href="{}">').format(target) if target.startswith("https://") else Markup("<a>")


def number(value: Any, digits: int = 3) -> Markup:
    if isinstance(value, bool):
        return Markup("yes" if value else "no")
    if not math.isfinite(value):
        return Markup("not a number" if math.isnan(value) else f"{MINUS * int(value < 0)}∞")
    if isinstance(value, Integral) or (abs(value) < 1e5 and float(value).is_integer()):
        return Markup(f"{int(value):,}".replace("-", MINUS))
    if 1e-3 <= abs(value) < 1e5:
        rounded = float(f"{value:.{digits}g}")
        return Markup(f"{rounded:,.15g}".replace("-", MINUS))
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    factor = f"{float(mantissa):.15g}&thinsp;&times;&thinsp;".removeprefix("1&thinsp;&times;&thinsp;")
    return Markup(f"{factor}10<sup>{int(exponent)}</sup>".replace("-", MINUS))


def measured(figure: Figure) -> Markup:
    """The value, down to the first digit of its uncertainty."""
    digits = _telling_digits(figure)
    if not figure.uncertainty:
        return number(figure.measured, digits)
    if 1 < abs(figure.measured / figure.uncertainty) < math.inf:
        known = math.floor(math.log10(abs(figure.measured))) - math.floor(math.log10(abs(figure.uncertainty)))
        digits = max(digits, min(known + 1, 7))
    spread = number(figure.uncertainty, 2)
    return Markup('{} <span class="soft">± {}</span>').format(number(figure.measured, digits), spread)


def tolerance(figure: Figure) -> Markup:
    digits = max(4, _telling_digits(figure))
    match figure.at_least, figure.at_most:
        case None, None:
            return escape("")
        case low, None:
            return "≥ " + number(low, digits)
        case None, high:
            return "≤ " + number(high, digits)
        case low, high if low == high:
            return "= " + number(low, digits)
    return number(figure.at_least, digits) + " to " + number(figure.at_most, digits)


def _telling_digits(figure: Figure) -> int:
    """Enough digits that a limit such as 1 + 1e-9 does not print as the measured 1."""
    values = {value for value in (figure.measured, figure.at_least, figure.at_most) if value is not None}
    distinct = (digits for digits in range(3, 15) if len({number(v, digits) for v in values}) == len(values))
    return next(distinct, 3)
