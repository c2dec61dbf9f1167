import gc

from support.specs import run, says, shell, spec, stimulus
from trialrun.stages.state import TrialState


def test_a_finished_trial_is_freed_without_a_collection(project):
    """Collections are rare, so a cycle would hold many trials' evidence at once."""
    document = spec(stimulus("s", says("hello")), executor=shell("cat"))
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(one, TrialState) for one in gc.get_objects())
        assert run(project, document, runs=20, workers=2).passed
        left = sum(isinstance(one, TrialState) for one in gc.get_objects()) - before
    finally:
        gc.enable()
    assert left <= 2
