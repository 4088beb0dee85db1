"""The table of the reasoning tests."""

from wmplan.evaluation.axis import NotApplicable
from wmplan.evaluation.reasoning.results import PuzzleScores, QuestionScores, ReasoningScores
from wmplan.report.cells import Table, applicable, cell, not_applicable_note, percent


def tables(result: ReasoningScores | NotApplicable) -> list[Table]:
    if "not_applicable" in result:
        return [Table("Reasoning", [], [], not_applicable_note({"reasoning": result}).strip())]
    contact = {"Physion-style contact": result["physion_style"]}
    puzzles = {f"PHYRE-style, {split} templates": own for split, own in result["phyre_style"].items()}
    questions = {f"CLEVRER-style, {kind}": own for kind, own in result["clevrer_style"].items()}
    rows = [
        *(_question_row(*test) for test in applicable(contact).items()),
        *(_puzzle_row(*test) for test in applicable(puzzles).items()),
        *(_question_row(*test) for test in applicable(questions).items()),
    ]
    header = ["", "cases", "score", "model", "chance or random"]
    note = "On our own scenes, so none compares with its namesake's scores. We have no human ceiling."
    return [Table("Reasoning", header, rows, note + not_applicable_note({**contact, **puzzles, **questions}))]


def _question_row(name: str, scores: QuestionScores) -> list[str]:
    accuracy = cell(scores["accuracy"], percent)
    return [name, str(scores["questions"]), "accuracy", accuracy, percent(scores["chance"])]


def _puzzle_row(name: str, scores: PuzzleScores) -> list[str]:
    auccess = cell(scores["auccess"], percent)
    return [name, str(scores["puzzles"]), "AUCCESS", auccess, cell(scores["random"], percent)]
