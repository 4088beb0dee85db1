"""The axis `decisions`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from msgspec import Meta

from wmplan.agents.mpc import Mpc
from wmplan.core import progress
from wmplan.core.options import Whole
from wmplan.evaluation.axis import Axis, Context, Drawing, Table
from wmplan.evaluation.decisions import report
from wmplan.evaluation.decisions.results import DecisionScores
from wmplan.evaluation.decisions.scores import decision_scores
from wmplan.evaluation.decisions.trials import Programs, Trial, choose_states, play_trials
from wmplan.evaluation.forecaster import Start
from wmplan.evaluation.utility.scores import column

_STATES_AN_EPISODE = 2  # at most; more would hardly narrow an interval over episodes
_TIME_SHARE = 0.12  # of a run's time so far; compiling comes on top, and the sum stays under a fifth
_SHORTEST_TIME = 5.0  # seconds


@dataclass(frozen=True)
class Decisions(Axis[DecisionScores | None]):
    """The planner's own candidates, as the model values them and as they turn out in the real env."""

    name: ClassVar[str] = "decisions"
    rates: ClassVar[tuple[str, ...]] = ("missed_collisions", "invented_collisions")
    numbers: ClassVar[tuple[str, ...]] = (
        "rank_correlation",
        "regret",
        "relative_regret",
        "late_regret",
        "good_horizon",
    )

    states: Annotated[int, Meta(ge=1, le=400)] = 40
    candidates: Annotated[int, Meta(ge=4, le=256)] = 12  # of each state
    latest_step: Whole = 250  # env steps into an episode; each candidate replays them all

    def score(self, context: Context) -> DecisionScores | None:
        """None if there is no env, no goal or no reward, or if no state could be played again."""
        return self.score_each([context])[0]

    def score_each(self, contexts: Sequence[Context]) -> list[DecisionScores | None]:
        """For contexts that differ only in their weights and seeds, and so share compiled programs."""
        agent = contexts[0].runner.agent
        if not isinstance(agent, Mpc):
            return [None] * len(contexts)
        programs = Programs(agent, contexts[0].config.agent.horizon, self.candidates)
        return [self._score(context, programs) for context in contexts]

    def _score(self, context: Context, programs: Programs) -> DecisionScores | None:
        if not (context.has_task and context.rollouts.episodes):
            return None
        states = self._states(context)
        played = self._play(context, programs, states)
        if not (trials := [trial for trial in played if trial]):
            return None
        rows = context.rollouts.rows
        failed = {row["episode"] for row in rows if row["success"] == 0 or row["collision"]}
        has_collisions = bool(column(rows, "collision")) or any(trial.real.risk.any() for trial in trials)
        scores = decision_scores(trials, failed, float(context.params.scales.reward), has_collisions)
        return {**scores, "cut_short": len(played) < len(states)}

    def _states(self, context: Context) -> list[Start]:
        # Real progress is measured in a straight line, by which the way round to a far goal would be wrong.
        episodes = [e for e in context.rollouts.episodes if not (e.goal and e.goal.kind == "far")]
        horizon = context.config.agent.horizon
        repeat = context.config.env.action_repeat
        count = min(self.states, _STATES_AN_EPISODE * len(episodes))
        room = context.environment.spec.max_steps // repeat - horizon
        return choose_states(episodes, count, room, latest=self.latest_step // repeat)

    def _play(self, context: Context, programs: Programs, states: list[Start]) -> list[Trial | None]:
        """As part of a run, it stops early where the env or the model is too slow for all states."""
        played: list[Trial | None] = []
        deadline = None
        with progress.bar("Checking decisions", len(states), context.quiet) as advance:
            for trial in play_trials(context, programs, states):
                played.append(trial)
                advance()
                now = time.monotonic()
                if deadline is None and context.started is not None:  # time only after compiling
                    deadline = now + max(_TIME_SHARE * (now - context.started), _SHORTEST_TIME)
                if deadline is not None and now > deadline:
                    break
        return played

    def tables(self, result: DecisionScores | None) -> list[Table]:
        return [report.table(result)]

    def figures(self, result: DecisionScores | None) -> list[Drawing]:
        caption = "The planner's candidates, played in the real env. Bands are 95% intervals over episodes."
        return [Drawing("Decisions against horizon", caption, report.against_horizon(result))]

    def headline(self, result: DecisionScores | None) -> list[str]:
        return report.headline(result)
