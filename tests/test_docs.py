from testkit.places import ROOT
from testkit.reference import pages


def test_the_reference_pages_say_what_the_code_does():
    """`python -m validation.reference` writes them again."""
    for name, text in pages().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, name
