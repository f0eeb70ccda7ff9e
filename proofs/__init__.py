"""One page per theorem, and the SymPy checks of its algebra."""

from importlib.resources import files


def pages() -> dict[str, str]:
    """The Markdown of every page, by stem."""
    found = sorted((page for page in files(__name__).iterdir() if page.name.endswith(".md")), key=str)
    return {page.name.removesuffix(".md"): page.read_text(encoding="utf-8") for page in found}


def references() -> str:
    """The BibTeX entries of the works that the claims and the pages cite."""
    return files(__name__).joinpath("references.bib").read_text(encoding="utf-8")
