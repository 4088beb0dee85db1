"""Whether the model adds anything to the alarm rule, in one sentence."""

from wmplan import metrics
from wmplan.monitoring.results import DetectorScores, LeadTime, ModelWorth

_F1_GAIN, _FAULTS_GAIN, _ROWS_GAIN = 0.02, 0.1, 20  # the least that counts
_NOTHING = "The model adds nothing on this data"


def _f1(scores: DetectorScores, lead: LeadTime) -> float:
    """An early warning is not counted as false."""
    healthy = (scores["fp"] or 0) + (scores["tn"] or 0)
    false = round((lead["healthy_rows_in_alarm"] or 0) * healthy)
    return metrics.alarm_rates(scores["tp"] or 0, false, scores["fn"] or 0, 0)["f1"] or 0


def _summary(scores: DetectorScores, lead: LeadTime) -> str:
    ahead = lead["median_lead"]
    timing = "" if not ahead else f", {abs(ahead):,.0f} {lead['unit']} {'early' if ahead > 0 else 'late'}"
    return f"F1 {scores['f1'] or 0:.3f}, {lead['detected']} of {lead['faults']} faults{timing}"


def worth(own: DetectorScores, raw: DetectorScores, rows: int, differing: int, step: float) -> ModelWorth:
    """`raw` is the same rule without a model. `differing` of the `rows` are in alarm for only one of them.

    `step` is a row in the unit of the lead time.
    """
    if not differing:
        return {"adds": False, "text": f"{_NOTHING}: the same rule without it raises the same alarms."}
    lead, raw_lead = own["lead_time"], raw["lead_time"]
    if not lead or not raw_lead or not lead["faults"]:
        shares = own["alarm_rows"] / rows, raw["alarm_rows"] / rows
        text = "Without labelled faults, nothing shows whether the model helps: {:.1%} of rows are in alarm"
        return {"adds": None, "text": (text + ", and {:.1%} without it.").format(*shares)}
    gain = _f1(own, lead) - _f1(raw, raw_lead)
    more = lead["detected"] - raw_lead["detected"] > _FAULTS_GAIN * lead["faults"]
    ahead, raw_ahead = lead["median_lead"], raw_lead["median_lead"]
    earlier = ahead is not None and raw_ahead is not None and ahead - raw_ahead >= _ROWS_GAIN * step
    adds = gain >= _F1_GAIN or (gain > -_F1_GAIN and (more or earlier))
    both = f"{_summary(own, lead)}. Without it: {_summary(raw, raw_lead)}."
    return {"adds": adds, "text": f"{'The model helps' if adds else _NOTHING}: {both}"}
