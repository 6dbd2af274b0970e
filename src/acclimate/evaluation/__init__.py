"""Scenarios, metrics and reports. Nothing here imports PyTorch."""

from acclimate.data.samples import Samples
from acclimate.evaluation.evaluator import evaluate
from acclimate.evaluation.gain import Gain, paired_gain
from acclimate.evaluation.metrics import Score, worst_tenth
from acclimate.evaluation.predictor import Predictor
from acclimate.evaluation.result import Evaluation
from acclimate.evaluation.scenarios import SCENARIOS
from acclimate.evaluation.scoring import score, score_folds

__all__ = [
    "SCENARIOS",
    "Evaluation",
    "Gain",
    "Predictor",
    "Samples",
    "Score",
    "evaluate",
    "paired_gain",
    "score",
    "score_folds",
    "worst_tenth",
]
