"""The tables of a report as LaTeX and as Markdown. Whatever a cell holds stays text."""

import re
from collections.abc import Sequence

from wmplan.report.cells import Table
from wmplan.report.sections import Section

FORMAT = 1
_LATEX = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # `\\` would read [ or * as its argument
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}
# Inline markup, what GitHub turns into a link or an emoji, and the starts of a list or a heading.
_MARKDOWN = re.compile(
    r"[\\`*_\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.|^[-+=](?![\d.])|(?<=\d)[.)](?=\s|$)", re.IGNORECASE
)


def _lines(text: str) -> list[str]:
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in text.splitlines())
    return [line.strip() for line in printable if line.strip()]


def _all_tables(section: Section) -> list[Table]:
    """The conclusion and the verdict come first, as tables that have only a note."""
    texts = []
    if section.conclusion:
        texts.append(Table("Conclusion", [], [], "\n".join(section.conclusion)))
    if verdict := section.verdict:
        texts.append(Table(f"Verdict: {verdict['label']}", [], [], "\n".join(verdict["reasons"])))
    return texts + section.tables


def _grid(table: Table) -> list[list[str]]:
    """The header and the rows, all of one width. A user's axis may give ragged ones."""
    rows = [table.header, *table.rows]
    return [[*row, *[""] * (max(map(len, rows)) - len(row))] for row in rows]


def _markdown(text: str, separator: str = "<br>") -> str:
    return separator.join(_MARKDOWN.sub(r"\\\g<0>", line) for line in _lines(text))


def as_markdown(sections: Sequence[Section]) -> str:
    blocks = [f"<!-- wmplan tables, format {FORMAT} -->"]
    for section in sections:
        blocks += [f"# {_markdown(section.title, ' ')}", _markdown(section.lead)]
        blocks += [f"Warning: {_markdown(warning)}" for warning in section.warnings]
        for table in _all_tables(section):
            header, *rows = ([_markdown(text) for text in row] for row in _grid(table))
            lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
            blocks += [f"## {_markdown(table.title, ' ')}", "\n".join(lines) if rows else ""]
            blocks.append(_markdown(table.note, "\n\n"))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _latex(text: str, separator: str = " ") -> str:
    lines = ("".join(_LATEX.get(character, character) for character in line) for line in _lines(text))
    return re.sub(r"-(?=-)", "-{}", separator.join(lines))  # the two hyphens of a flag are not a dash


def _latex_row(cells: Sequence[str]) -> str:
    def one(text: str) -> str:
        lines = _latex(text, r" \\ ")
        return rf"\begin{{tabular}}[t]{{@{{}}l@{{}}}}{lines}\end{{tabular}}" if _lines(text)[1:] else lines

    # The braces keep a rule from reading a first cell in parentheses as its argument.
    return "{}" + " & ".join(map(one, cells)) + r" \\"


def _latex_table(table: Table) -> str:
    header, *rows = _grid(table)
    caption = " ".join(filter(None, [f"{_latex(table.title)}.", _latex(table.note)]))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{caption}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(header)}}}",
        r"\toprule",
        *([_latex_row(header), r"\midrule"] if any(header) else []),
        *map(_latex_row, rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def as_latex(sections: Sequence[Section]) -> str:
    blocks = [f"% wmplan tables, format {FORMAT}. They need \\usepackage{{booktabs,graphicx}}."]
    for section in sections:
        blocks += [rf"\section*{{{_latex(section.title)}}}", _latex(section.lead)]
        blocks += [f"Warning: {_latex(warning)}" for warning in section.warnings]
        for table in _all_tables(section):
            as_text = rf"\paragraph{{{_latex(table.title)}.}} {_latex(table.note)}"
            blocks.append(_latex_table(table) if table.rows else as_text)
        blocks.append(r"\clearpage")  # LaTeX can hold back only so many floats
    return "\n\n".join(filter(None, blocks)) + "\n"
