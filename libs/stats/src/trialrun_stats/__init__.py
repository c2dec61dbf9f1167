"""Intervals, estimators and tests for pass rates. See docs/compare.md and docs/gate.md."""

from trialrun_stats.agreement import Agreement, Confusion, judge_agreement, self_disagreement
from trialrun_stats.difference import RateChange, rate_change, similar_tasks_interval
from trialrun_stats.exact import MCNEMAR_EXACT_UP_TO, mcnemar_p_value
from trialrun_stats.falls import collapsed
from trialrun_stats.gate import FALSE_ALARMS, GateRule, SecondLook
from trialrun_stats.means import MeanChange, mean_change, t_interval
from trialrun_stats.power import detectable_change, runs_needed
from trialrun_stats.rates import mean_reward, pass_at_k, pass_hat_k, wilson_interval
from trialrun_stats.strata import Interval, Side, Stratum
from trialrun_stats.tally import Tally
from trialrun_stats.verdicts import MIN_EFFECT, Decision, Verdict, confidence_for, decide

__all__ = [
    "FALSE_ALARMS",
    "MCNEMAR_EXACT_UP_TO",
    "MIN_EFFECT",
    "Agreement",
    "Confusion",
    "Decision",
    "GateRule",
    "Interval",
    "MeanChange",
    "RateChange",
    "SecondLook",
    "Side",
    "Stratum",
    "Tally",
    "Verdict",
    "collapsed",
    "confidence_for",
    "decide",
    "detectable_change",
    "judge_agreement",
    "mcnemar_p_value",
    "mean_change",
    "mean_reward",
    "pass_at_k",
    "pass_hat_k",
    "rate_change",
    "runs_needed",
    "self_disagreement",
    "similar_tasks_interval",
    "t_interval",
    "wilson_interval",
]
