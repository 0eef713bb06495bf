import pytest

from auricle.experiments.definition import load_experiment
from auricle.experiments.store import ExperimentStore, Repeat
from auricle.training.budget import Budget
from auricle.training.defaults import is_short_run
from auricle.training.hardware import Hardware
from auricle.training.plan import TrainingRequest, make_plan


def test_paper_schedule_builds_the_papers_mamba():
    plans = [make_plan(TrainingRequest("fa-stateformer", schedule=name)) for name in ("fast", "paper")]
    fast_count, paper_count = (plan.spec.build(plan.config).parameter_count for plan in plans)
    # Each of 2 units loses a layer norm and 2 skip vectors of twice the width.
    assert fast_count - paper_count == 2 * (2 * 112 + 2 * 224)
    assert [plan.schedule.max_gradient_norm for plan in plans] == [2, 0]


def test_paper_schedule_uses_one_talker_in_white_noise_and_raw_harmonics():
    plan = make_plan(TrainingRequest("mf-amnet", schedule="paper", overrides={"model.compression": 0.5}))
    assert (plan.config.tracks, plan.config.aligned, plan.config.compression) == (1, False, 0.5)
    recipe = plan.identity["set of clips"]
    assert (recipe["sources"]["count"], recipe["noise"]["kinds"]) == ([1, 1], ["white"])


def test_paper_schedule_keeps_the_keys_of_initial_weights():
    plan = make_plan(TrainingRequest("mf-amnet", init="mf-amnet", schedule="paper"))
    assert (plan.config.tracks, plan.config.aligned) == (2, True)


def test_short_run_takes_smaller_steps():
    hardware = Hardware(2, cpu=True)
    budgets = Budget(10), Budget(600), Budget(audio_hours=1), Budget(audio_hours=100), Budget()
    assert [is_short_run(budget, hardware) for budget in budgets] == [True, False, True, False, False]
    plans = [make_plan(TrainingRequest("pinna", init=init, is_short=True)) for init in (None, "pinna")]
    assert [(plan.schedule.batch, plan.crop_frames) for plan in plans] == [(2, 8), (2, 40)]


def test_feed_forward_ablation_has_the_published_sizes_without_the_fa_block(tmp_path):
    experiment = load_experiment("pair-ablation-ffn")
    store = ExperimentStore(tmp_path, Budget(), None, None, None, Hardware(1), print)
    for row in experiment.rows:
        plan = store.build_plan(experiment, row, Repeat(0))
        assert not (plan.config.time_attention or plan.config.frequency_attention)
        assert plan.spec.build(plan.config).parameter_count / 1e6 == pytest.approx(row.paper[0][0], abs=0.15)
