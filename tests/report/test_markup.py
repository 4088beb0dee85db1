import html
import re

from markdown_it import MarkdownIt

from wmplan.report.cells import Table
from wmplan.report.markup import as_latex, as_markdown
from wmplan.report.sections import Section

TEXTS = [
    r"<img src=x onerror=alert(1)> &amp; a|b \| `c` *d* __e__ ~~f~~ ![g](h) <https://i.example> \ ",
    "# 1. not a list",
    "1. nor this",
    "- nor this",
    "+97.5 (-1.0 to 2.0)",
]


def test_markdown_renders_each_text_as_it_was():
    for text in map(str.strip, TEXTS):
        table = Table(text, [text, "n"], [[text, "a\nb"]], text)
        page = MarkdownIt("js-default", {"html": True}).render(
            as_markdown([Section(text, text, [], [table], [])])
        )
        found = re.findall(r"<(h1|h2|p|th|td)>(.*)</\1>", page)
        assert [html.unescape(inner) for _, inner in found] == [*[text] * 4, "n", text, "a<br>b", text]
        assert set(re.findall(r"<(\w+)", page)) == {
            "h1",
            "h2",
            "p",
            "br",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }


def test_latex_runs_nothing_from_a_cell():
    text = r"[1] \input{x} 5% a_b & $c^2$ #~ --set"
    escaped = (
        r"{[}1{]} \textbackslash{}input\{x\} 5\% a\_b \& \$c\textasciicircum{}2\$ \#\textasciitilde{} -{}-set"
    )
    table = Table(text, [text, "n"], [[text], ["a\n\nb", "1"]], text)
    verdict = {"label": "undecided", "reasons": [text]}
    source = as_latex([Section(text, text, [text], [table], [], verdict=verdict)])
    assert source.count(escaped) == 8
    assert r"\input" not in source
    assert f"{escaped} &  \\\\\n" in source
    assert r"{@{}l@{}}a \\ b\end{tabular} & 1 \\" in source
