"""The examples of the docs that import TensorFlow."""

import pytest

from tests.docs import blocks, pages_with_examples, run_examples


@pytest.mark.parametrize(
    "page", pages_with_examples(needing_tensorflow=True), ids=lambda page: page.name
)
def test_examples_print_what_the_page_shows(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)
    assert capsys.readouterr().out == "".join(blocks(page, "text"))
