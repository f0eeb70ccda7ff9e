"""Markdown, labels and numbers as HTML. Text is always escaped: nothing in it becomes a tag or a request."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from mdit_py_plugins.dollarmath import dollarmath_plugin

from iclpde.evidence import Figure
from iclpde.report.maths import GarbledMaths, mathml

MINUS = "\N{MINUS SIGN}"


def quoted(text: str) -> str:
    """Users' text inside Markdown, shown as typed."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def maths(tex: str, display: bool = False) -> Markup:
    """A formula that cannot be typeset is shown as its source, with the reason as its tooltip."""
    try:
        return Markup(mathml(tex.strip(), display))
    except GarbledMaths as error:
        return Markup('<code class="garbled" title="{}">{}</code>').format(error, tex)


def label(value: Any) -> Markup:
    """A number, or plain text with $maths$ as in a plot's labels, where \\$ is a dollar sign."""
    if isinstance(value, Real):
        return number(value, 4)
    return Markup().join(maths(part) if i % 2 else part for i, part in enumerate(split_maths(value)))


def split_maths(text: Any) -> list[str]:
    """A label's text and formulas, in turn."""
    parts = re.split(r"(?<!\\)\$", str(text))
    if len(parts) % 2 == 0:  # an unmatched dollar sign
        parts = [str(text)]
    return [part if i % 2 else part.replace(r"\$", "$") for i, part in enumerate(parts)]


def markdown_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    return parser.use(dollarmath_plugin, allow_labels=False, double_inline=True)


class Typesetter:
    """Markdown as HTML. `links` maps a claim's id, or a proof page's file name, to its anchor."""

    def __init__(self, links: Mapping[str, str]) -> None:
        self.links = links
        self.parser = markdown_parser()
        for kind in ("math_inline", "math_inline_double", "math_block", "code_inline", "link_open"):
            self.parser.add_render_rule(kind, lambda _, tokens, index, *rest: str(self._html(tokens[index])))

    def markdown(self, markdown: str, heading_level: int = 3) -> Markup:
        """`heading_level` is where the text's first-level headings sit in the page."""
        tokens = self.parser.parse(str(markdown))
        for token in tokens:
            if token.type.startswith("heading_"):
                token.tag = f"h{min(6, int(token.tag[1]) + heading_level - 1)}"
        return Markup(self.parser.renderer.render(tokens, self.parser.options, {}))

    def inline(self, markdown: str) -> Markup:
        return Markup(self.parser.renderInline(markdown))

    def _html(self, token: Token) -> Markup:
        text, target = token.content, str(token.attrs.get("href", ""))
        match token.type:
            case "math_inline":
                return maths(text)
            case "code_inline" if text in self.links:
                return Markup('<a href="#{}"><code>{}</code></a>').format(self.links[text], text)
            case "code_inline":
                return Markup("<code>{}</code>").format(text)
            case "link_open" if anchor := self.links.get(target.partition("#")[0]):
                return Markup('<a href="#{}">').format(anchor)
            case "link_open":
                return Markup('<a href="{}">' if target.startswith("https://") else "<a>").format(target)
        return Markup('<span class="display">{}</span>').format(maths(text, display=True))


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
    if figure.uncertainty and 1 < abs(figure.measured / figure.uncertainty) < math.inf:
        known = math.floor(math.log10(abs(figure.measured))) - math.floor(math.log10(abs(figure.uncertainty)))
        digits = max(digits, min(known + 1, 7))
    spread = Markup(' <span class="soft">± {}</span>').format(number(figure.uncertainty, 2))
    return number(figure.measured, digits) + (spread if figure.uncertainty else "")


def tolerance(figure: Figure) -> Markup:
    digits = max(4, _telling_digits(figure))
    limits = [number(limit, digits) for limit in (figure.at_least, figure.at_most) if limit is not None]
    if len(limits) == 1:
        return ("≥ " if figure.at_most is None else "≤ ") + limits[0]
    return "= " + limits[0] if limits and figure.at_least == figure.at_most else Markup(" to ").join(limits)


def _telling_digits(figure: Figure) -> int:
    """Enough digits that a limit such as 1 + 1e-9 does not print as the measured 1."""
    values = {value for value in (figure.measured, figure.at_least, figure.at_most) if value is not None}
    distinct = (digits for digits in range(3, 15) if len({number(v, digits) for v in values}) == len(values))
    return next(distinct, 3)
