"""The table of the reasoning tests."""

from typing import Any

from wmplan.report.cells import (
    Table,
    applicable,
    cell,
    not_applicable_note,
    percent,
)


def tables(result: dict[str, Any]) -> list[Table]:
    if "not_applicable" in result:
        return [Table("Reasoning", [], [], not_applicable_note({"reasoning": result}).strip())]
    tests = {"Physion-style contact": result["physion_style"]}
    tests |= {f"PHYRE-style, {split} templates": v for split, v in result["phyre_style"].items()}
    tests |= {f"CLEVRER-style, {kind}": v for kind, v in result["clevrer_style"].items()}
    rows = [
        [name, str(v["puzzles"]), "AUCCESS", cell(v["auccess"], percent), cell(v["random"], percent)]
        if "auccess" in v
        else [name, str(v["questions"]), "accuracy", cell(v["accuracy"], percent), percent(v["chance"])]
        for name, v in applicable(tests).items()
    ]
    note = "On our own scenes, so none compares with its namesake's scores. We have no human ceiling."
    return [
        Table(
            "Reasoning",
            ["", "cases", "score", "model", "chance or random"],
            rows,
            note + not_applicable_note(tests),
        )
    ]
