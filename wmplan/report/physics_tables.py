"""Tables of plausibility, reasoning, shift and qualification, and of the three axes side by side."""

from typing import Any

from wmplan.report.cells import NOT_MEASURED, Table, cell, percent, two

HEADLINE_HORIZON = 10


def _title(name: str) -> str:
    return name.replace("_", " ")


def applicable(entries: dict[str, Any] | None) -> dict[str, Any]:
    return {name: entry for name, entry in (entries or {}).items() if "not_applicable" not in entry}


def _not_applicable(entries: dict[str, Any]) -> str:
    names: dict[str, list[str]] = {}
    for name, entry in entries.items():
        if "not_applicable" in entry:
            names.setdefault(entry["not_applicable"], []).append(_title(name))
    return "".join(
        f"\n{', '.join(found)}: not applicable, since {reason}." for reason, found in names.items()
    )


def headline_error(fidelity: dict[str, Any], horizon: int = HEADLINE_HORIZON) -> tuple[int, float]:
    horizon = min(horizon, fidelity["horizon"][-1])
    return horizon, fidelity["rmse"][horizon - 1]


def fidelity_sets(fidelity: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The curves of each set of starts that was scored, by its title."""
    others = {"random actions": fidelity.get("random"), "around contacts": fidelity.get("contacts")}
    return {"held-out episodes": fidelity} | {name: curves for name, curves in others.items() if curves}


def side_by_side(result: dict[str, Any]) -> Table:
    """One figure or a few for each axis. They are never added up."""
    fidelity, figures = result["fidelity"], next(iter(result["utility"].values()))
    kinds, error = applicable(result["plausibility"]), [NOT_MEASURED]
    if fidelity:
        error = [
            *(
                "RMSE at horizon {}, {name}: {:.3g}".format(*headline_error(curves), name=name)
                for name, curves in fidelity_sets(fidelity).items()
            ),
            f"tolerance horizon: {'at least ' * fidelity['censored']}{fidelity['tolerance_horizon']}",
        ]
    rates = [name for name in ("safe_success", "success", "collision") if figures[name]]
    columns = [
        error,
        [f"{_title(kind)} AUROC: {v['abs_auroc']:.2f}" for kind, v in kinds.items()] or [NOT_MEASURED],
        [
            *(f"{_title(n)}: {percent(figures[n]['mean'])}" for n in rates),
            f"return: {cell(figures['return'] and figures['return']['mean'])}",
        ],
    ]
    return Table(
        "The three axes", ["", "fidelity", "plausibility", "utility"], [["", *map("\n".join, columns)]]
    )


def plausibility(kinds: dict[str, Any] | None) -> list[Table]:
    if kinds is None:
        return [Table("Plausibility", [], [], "Not measured. `wmplan evaluate` measures it.")]
    scored = applicable(kinds)

    def brief(scores: dict[str, Any] | None) -> str:
        return f"{scores['pairwise_acc']:.2f} / {scores['abs_auroc']:.2f}" if scores else "none"

    def twins(values: dict[str, float]) -> str:
        return f"{cell(values['possible'])} / {cell(values['impossible'])}"

    main = [
        [
            _title(kind),
            str(v["pairs"]),
            *(cell(v["intervals"][name], two) for name in ("pairwise_acc", "abs_auroc", "gap")),
            cell(v["intervals"]["mean_margin"]),
            twins(v["max_surprise"]),
            twins(v["mean_surprise"]),
        ]
        for kind, v in scored.items()
    ]
    header = ["", "pairs", "pair accuracy", "AUROC", "gap", "mean margin", "max surprise", "mean surprise"]
    note = (
        "A clip is scored by its maximum surprise. Chance is 0.5 and ties count half; 95% intervals are over "
        "scenes. Surprises are of possible / impossible clips."
    )
    rows = {
        "model": lambda v: v,
        "model, subtle cases": lambda v: v["subtle"],
        "model, gross cases": lambda v: v["gross"],
        "model, by mean surprise": lambda v: v["by_mean_surprise"],
        "untrained model": lambda v: v["controls"]["untrained"],
        "persistence": lambda v: v["controls"]["persistence"],
        "constant velocity": lambda v: v["controls"]["constant_velocity"],
    }
    controls = Table(
        "Plausibility beside the controls",
        ["", *map(_title, scored)],
        [[name, *(brief(part(v)) for v in scored.values())] for name, part in rows.items()],
        "Pair accuracy / AUROC. The last three rows know no physics, and show what the test gives away.",
    )
    return [Table("Plausibility", header, main, note + _not_applicable(kinds)), *[controls] * bool(scored)]


def reasoning(result: dict[str, Any]) -> list[Table]:
    if "not_applicable" in result:
        return [Table("Reasoning", [], [], _not_applicable({"reasoning": result}).strip())]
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
            note + _not_applicable(tests),
        )
    ]


def shift(result: dict[str, Any]) -> list[Table]:
    points = [(name, point) for name, v in applicable(result).items() for point in v["points"]]
    kinds = list(dict.fromkeys(kind for _, point in points for kind in applicable(point["plausibility"])))
    horizon = common_horizon(result)
    rows = [
        [
            f"{name} {point['size']:g}",
            cell(point["fidelity"] and headline_error(point["fidelity"], horizon)[1]),
            *(cell(point["plausibility"][kind].get("abs_auroc"), two) for kind in kinds),
            *(cell(figures[rate], percent) for rate in ("safe_success", "collision")),
            cell(figures["return"]),
        ]
        for name, point in points
        for figures in point["utility"].values()
    ]
    header = [
        "",
        f"RMSE at {horizon}",
        *(f"{_title(kind)} AUROC" for kind in kinds),
        "safe success",
        "collision",
        "return",
    ]
    note = "Mass, friction and layout are factors. Noise is in training standard deviations."
    return [Table("Shift", header, rows, note + _not_applicable(result))]


def common_horizon(result: dict[str, Any]) -> int:
    """One that the episodes of every point of a shift reach."""
    points = [point for v in applicable(result).values() for point in v["points"] if point["fidelity"]]
    return min([HEADLINE_HORIZON, *(point["fidelity"]["horizon"][-1] for point in points)])


def qualification(result: dict[str, Any]) -> list[Table]:
    rows = [
        [
            c["figure"],
            f"{_title(c['bound'])} {c['threshold']:g}",
            cell(c["value"]),
            "passed" if c["passed"] else "FAILED",
        ]
        for c in result["checks"]
    ]
    note = f"Not checked, since their axes were not scored: {', '.join(result['unchecked'])}."
    return [Table("Qualification", ["", "needs", "has", ""], rows, note * bool(result["unchecked"]))]
