"""What a comparison found, in a few sentences. Each rests on paired differences in the result."""

from collections.abc import Mapping, Sequence

from wmplan.evaluation.comparison import lines
from wmplan.evaluation.comparison.paired import PairedDifference
from wmplan.evaluation.comparison.results import Comparison, Effect
from wmplan.evaluation.utility.scores import RATES, FigureName, UtilityFigures
from wmplan.report.cells import cell, number, percent, title, two

_MOST_NAMED = 3
_OPEN = "What is not established may still differ: more episodes or seeds could show it."


def conclude(result: Comparison) -> list[str]:
    utility = result["utility"]
    if len(utility) > 1:
        scope = f"Of the {len(utility)} {_noun(result)}, {_evidence(result)}"
        sentences = _ranking(scope, utility, result["paired"])
    else:
        ((name, figures),) = utility.items()
        figure = next(own for own in lines.HEADLINES if figures[own])
        value = cell(figures[figure], percent if figure in RATES else number)
        sentences = [f"The {title(figure)} of {name} is {value}, {_evidence(result)}."]
    sentences += _model_quality(result)
    for effect in result.get("effects", []):
        sentences += _effect(result, effect)
    effects = [own for effect in result.get("effects", []) for own in effect["paired"]]
    differences = [*result["paired"], *effects]
    is_open = bool(differences) and not any(own["established"] for own in differences)
    return sentences + [_OPEN] * is_open


def _noun(result: Comparison) -> str:
    rows = result["utility"].keys()
    if rows == result.get("models", {}).keys():
        return "checkpoints" if "checkpoints" in result else "models"
    return "planners" if "models" not in result and rows == result["planners"].keys() else "agents"


def _evidence(result: Comparison) -> str:
    if len(result["runs"]) > 1:
        return f"over {len(result['runs'])} training seeds"
    count = next(iter(result["utility"].values()))["episodes"]
    return f"on {count} {result['split']} episode{'s' * (count > 1)}"


def _ranking(
    scope: str, utility: Mapping[str, UtilityFigures], differences: Sequence[PairedDifference]
) -> list[str]:
    """Who is best. All the intervals hold together, so the figure and the pair may be chosen by them."""
    figure = lines.headline(utility.values(), differences)
    established = [own for own in differences if own["established"]]
    in_figure = [own for own in established if own["figure"] == figure]
    if not in_figure:
        measured = [title(name) for name in lines.HEADLINES if all(own[name] for own in utility.values())]
        found = [f"{scope}, none is established to be better in {_listed(measured, 'or')}."]
        return found + [f"But {_is_better(own)}." for own in established[:1]]
    means = _means(utility, figure)
    returns = _means(utility, "return")  # rates often tie at 100%
    leader, *others = sorted(means, key=lambda name: (means[name], returns[name]), reverse=True)
    wins = {_loser(own): own for own in in_figure if own["better"] == leader}
    if not wins:
        largest = max(in_figure, key=lambda own: abs(own["mean"]))
        return [f"{scope}, no best is established, though {_is_better(largest)}."]
    value = (percent if figure in RATES else number)(means[leader])
    if unbeaten := [name for name in others if name not in wins]:
        beaten = [name for name in others if name in wins]
        sentence = (
            f"{scope}, no single best is established. In {title(figure)}, {_named(leader)} leads with "
            f"{value}: it beats {_listed(beaten)}, but is not shown to beat {_listed(unbeaten, 'or')}."
        )
    else:
        sentence = (
            f"{scope}, {_named(leader)} is best: its {title(figure)} of {value} is above that of "
            f"{_named(others[0])}{', the next,' * (len(others) > 1)} by {_size(wins[others[0]])}."
        )
    losses = [own for own in established if _loser(own) == leader]
    other_wins = [own for own in established if own["better"] == leader and _loser(own) in unbeaten]
    return [sentence, *(f"But {_is_better(own)}." for own in (losses or other_wins)[:1])]


def _means(utility: Mapping[str, UtilityFigures], figure: FigureName) -> dict[str, float]:
    return {name: interval["mean"] for name, own in utility.items() if (interval := own[figure])}


def _effect(result: Comparison, effect: Effect) -> list[str]:
    setting = effect["setting"]
    line = lines.along(result, effect["row"], setting)
    fixed = lines.held_fixed(result, next(iter(line.values())), setting)
    return _ranking(
        f"Of {len(line)} {setting}s for {_named(effect['row'])} at {fixed}", line, effect["paired"]
    )


def _model_quality(result: Comparison) -> list[str]:
    """What utility does between the worst and the best model, by rollout error and by decisions."""
    leads = {model["lead"] for model in result.get("models", {}).values()}
    points = [point for point in lines.model_points(result) if point.row in leads]
    errors = {point.row: point.rmse for point in points if point.rmse is not None}
    decisions = {point.row: own["mean"] for point in points if (own := point.rank_correlation)}
    changes: dict[tuple[str, str], list[str]] = {}  # by the worst row and the best
    if len(set(errors.values())) > 1:
        best, *_, worst = sorted(errors, key=errors.__getitem__)
        values = f"RMSE {number(errors[worst])} to {number(errors[best])}"
        change = f"model error goes from its largest to its smallest ({values})"
        changes[worst, best] = [change]
    if len(set(decisions.values())) > 1:
        worst, *_, best = sorted(decisions, key=decisions.__getitem__)
        values = f"{two(decisions[worst])} to {two(decisions[best])}"
        change = f"the rank correlation of decisions goes from its lowest to its highest ({values})"
        changes.setdefault((worst, best), []).append(change)
    return [
        f"From {_named(worst)} to {_named(best)}, {', '.join(found)}, {_utility_change(result, worst, best)}."
        for (worst, best), found in changes.items()
    ]


def _utility_change(result: Comparison, start: str, end: str) -> str:
    between = [own for own in result["paired"] if {own["a"], own["b"]} == {start, end}]
    by_figure = {own["figure"]: own for own in between if own["established"]}
    figure: FigureName | None = next((name for name in lines.HEADLINES if name in by_figure), None)
    if figure is None:
        measured = [title(name) for name in lines.HEADLINES if any(own["figure"] == name for own in between)]
        change = f"but no change in {_listed(measured, 'or')} is established"
    elif by_figure[figure]["better"] == end:
        change = f"and {title(figure)} rises by {_size(by_figure[figure])}"
    else:
        change = f"but {title(figure)} falls by {_size(by_figure[figure])}"
    for harm in ("collision", "cost"):
        if harm in by_figure:
            direction = "falls" if by_figure[harm]["better"] == end else "rises"
            return f"{change}; {harm} {direction} by {_size(by_figure[harm])}"
    return change


def _loser(difference: PairedDifference) -> str:
    return difference["b"] if difference["better"] == difference["a"] else difference["a"]


def _is_better(difference: PairedDifference) -> str:
    better = difference["better"]
    figure = title(difference["figure"])
    return f"{_named(better)} is better than {_named(_loser(difference))} in {figure}, by {_size(difference)}"


def _size(difference: PairedDifference) -> str:
    """Of an established difference, without its sign."""
    assert difference["low"] is not None and difference["high"] is not None
    mean = abs(difference["mean"])
    low, high = sorted([abs(difference["low"]), abs(difference["high"])])
    if difference["figure"] in RATES:
        return f"{100 * mean:.1f} points ({100 * low:.1f} to {100 * high:.1f})"
    return f"{number(mean)} ({number(low)} to {number(high)})"


def _named(row: str | None) -> str:
    """A comma in a name would read as the sentence's own."""
    return f"'{row}'" if row and "," in row else str(row)


def _listed(names: Sequence[str], conjunction: str = "and") -> str:
    names = list(map(_named, names))
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} others"]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]
