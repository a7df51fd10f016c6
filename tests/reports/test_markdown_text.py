import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from substrate_pipeline.reports.markdown_text import code, prose, table

PARSER = MarkdownIt().enable(["table", "strikethrough"])
PIECES = [*"`|\\*_~<>[]()!#-+=&@$:. \na1", "<b>", "&lt;", "www.", "http://", "``", "1. ", "    "]
markup = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)


def inline_of(markdown):
    return [token.children for token in PARSER.parse(markdown) if token.type == "inline"]


def visible(text):
    return "".join(text.replace("`", "").split())


@settings(max_examples=300)
@given(markup, st.sampled_from([prose, code]))
def test_any_text_stays_text_in_one_cell(text, escape):
    _, _, cell, neighbour = inline_of("\n".join(table(["a", "b"], [[escape(text), "next"]])))
    assert {token.type for token in cell} <= {"text", "code_inline"}
    assert visible("".join(t.content for t in cell)) == visible(text.replace("\n", "\\n"))
    assert neighbour[0].content == "next"


@pytest.mark.parametrize(
    "text", ["# a", "- a", "+ a", "1. a", "2) a", "> a", "    a", "---", "```"]
)
def test_text_cannot_start_a_block(text):
    assert [t.type for t in PARSER.parse(prose(text))][:2] == ["paragraph_open", "inline"]


@pytest.mark.parametrize(
    "word", ["@team", "a@b.example", "https://b.example", "www.b.example", "#12", "GH-12", ":x:"]
)
def test_what_github_would_bring_alive_is_code(word):
    assert prose(f"see {word} now") == f"see `{word}` now"


def test_our_own_messages_are_left_as_they_are():
    message = "version v3: `parameters.json` lost `x`, which fed gate `y`; see give_up (1.5%)"
    assert prose(message) == message
