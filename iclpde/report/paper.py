"""The report as LaTeX: a file for each table and each proof, the works cited, and a document that holds them all."""

from collections.abc import Iterator, Mapping, Sequence

from iclpde.evidence import Evidence
from iclpde.files.recognisers import LATEX_SIGNATURE
from iclpde.report import latex, markup
from iclpde.results import Result

PREAMBLE = r"""\usepackage[T1]{fontenc}
\usepackage{lmodern, textcomp, amsmath, amssymb, amsthm, booktabs, tabularx, graphicx}
\newtheorem{theorem}{Theorem}[section]
\newtheorem{lemma}{Lemma}[section]
\newtheorem{corollary}{Corollary}[section]
\newtheorem{proposition}{Proposition}[section]
"""
OPENING = r"""\documentclass{article}
\usepackage[margin=2.2cm]{geometry}
\input{preamble}
\sloppy
\title{Verification report}\author{}\date{}
\begin{document}
\maketitle
"""


def latex_files(
    results: Sequence[Result], sweeps: Mapping[str, Evidence], proofs: Mapping[str, str]
) -> dict[str, bytes]:
    """By their paths in the report's folder."""
    files, body = {"preamble.tex": PREAMBLE}, []

    def include(name: str, tex: str) -> None:
        files[f"{name}.tex"] = tex
        body.append(f"\\input{{{name}.tex}}\n")

    def show(name: str, evidence: Evidence, drawn: bool = True) -> None:
        for stem, tex in _tables(name, evidence):
            include(f"tables/{stem}", tex)
        for plot in evidence.plots if drawn else ():
            picture = f"\\includegraphics{{../plots/{name}/{plot.name}.pdf}}\n"
            body.append(_float("figure", picture + _caption(plot.title, f"fig:{name}:{plot.name}")))
        body.append(f"{latex.markdown(evidence.method)}\n\\clearpage\n")

    for result in results:
        claim = result.claim
        body.append(f"\\section*{{{latex.label(result.title)}: {result.finding}}}\n")
        texts = (claim.statement, f"*Source:* {claim.source}", claim.counterexample or "")
        body += [f"{latex.markdown(text)}\n\n" for text in texts]
        show(result.name, result.evidence or Evidence([]), drawn=bool(result.pictures))
    for id, evidence in sweeps.items():
        body.append(f"\\section*{{The sweep of {latex.label(id)}}}\n")
        show(id, evidence)
    for stem, text in proofs.items():
        include(f"proofs/{stem}", latex.page(text))

    everything = "".join([*body, *files.values()])
    cited = [entry for entry in latex.bibliography().values() if latex.citation(entry) in everything]
    body += ["\\bibliographystyle{plain}\n\\bibliography{references}\n"] if cited else []
    files |= {"references.bib": "\n".join(cited), "main.tex": f"{OPENING}{''.join(body)}\\end{{document}}\n"}
    return {f"latex/{name}": f"{LATEX_SIGNATURE}\n{tex}".encode() for name, tex in files.items()}


def _tables(name: str, evidence: Evidence) -> Iterator[tuple[str, str]]:
    """The stem and the LaTeX of the table of figures, and of each other table."""
    if evidence.figures:
        header = ["Quantity", "Measured", "Predicted", "Must be", "Check"]
        rows = [
            [
                latex.label(figure.name),
                latex.number(markup.measured(figure)),
                "" if figure.predicted is None else latex.label(figure.predicted),
                latex.number(markup.tolerance(figure)),
                figure.verdict or "",
            ]
            for figure in evidence.figures
        ]
        yield (
            name,
            _float("table", _caption(f"Figures of {name}", f"tab:{name}") + latex.tabular(header, rows)),
        )
    for number, table in enumerate(evidence.tables, start=1):
        header, *rows = ([latex.label(cell) for cell in row] for row in [table.header, *table.rows])
        caption = _caption(table.title, f"tab:{name}:{number}")
        yield f"{name}.table-{number}", _float("table", caption + latex.tabular(header, rows))


def _caption(title: str, key: str) -> str:
    return f"\\caption{{{latex.label(title)}}}\\label{{{key}}}\n"


def _float(kind: str, content: str) -> str:
    return f"\\begin{{{kind}}}[htbp]\n\\centering\\small\n{content}\\end{{{kind}}}\n"
