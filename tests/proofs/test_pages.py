"""The pages, the claims and the symbolic checks name one another correctly, and the maths typesets."""

import re

import pytest

from iclpde.claims import all_claims
from iclpde.report.markup import Typesetter
from proofs import pages
from proofs.checks import CHECKS

PAGES = pages()
each_page = pytest.mark.parametrize("stem", PAGES)


def named(stem, label):
    """The names in code type on the page's line of that label."""
    return set(re.findall(r"`([^`]+)`", "".join(re.findall(rf"^- {label}: .*", PAGES[stem], re.MULTILINE))))


@each_page
def test_page_has_a_title_and_its_links_lead_to_pages(stem):
    assert PAGES[stem].startswith("# ")
    assert set(re.findall(r"\]\(([\w-]+)\.md\)", PAGES[stem])) <= set(PAGES)


@each_page
def test_maths_typesets(stem):
    page = Typesetter({}).markdown(PAGES[stem])
    assert 'class="garbled"' not in page
    assert not {"$", "\\"} & set(page.striptags())


@pytest.mark.parametrize("stem", sorted(set(PAGES) - {"notation"}))
def test_page_names_claims_that_exist(stem):
    assert set() < named(stem, "Claims") <= {claim.id for claim in all_claims()}


def test_a_claims_proof_is_a_page_that_names_it():
    cited = [claim for claim in all_claims() if claim.proof]
    assert {claim.proof for claim in cited} <= set(PAGES)
    assert [(claim.proof, claim.id) for claim in cited if claim.id not in named(claim.proof, "Claims")] == []


def test_pages_name_exactly_the_symbolic_checks():
    assert set().union(*(named(stem, "Symbolic") for stem in PAGES)) == set(CHECKS)
