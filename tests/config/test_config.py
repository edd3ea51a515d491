import pytest

from lim.config.load import load_config, presets
from lim.errors import LimError
from lim.formats.yaml import read_yaml
from lim.plan.graph import Plan
from lim.plan.grid import cells

EXTRAS = {"patching", "random_twins", "trace", "training_curves", "tuning", "u_curve"}


@pytest.mark.parametrize("preset", sorted({*presets()} - {"gpu"}))
def test_every_preset_plans_all_fifteen_figures(preset):
    names = {node.name for node in Plan(load_config({"preset": preset})).figures}
    assert (
        len({name for name in names if not name.startswith(("dial_", "emergence_", "list_", "depth_"))} - EXTRAS) == 15
    )


def test_the_parts_of_the_study_share_out_all_its_runs():
    whole = load_config({"preset": "study"})
    trials = {key: getattr(whole, key) for key in ("sinks", "ablation", "emergence")}  # a part may test less
    parts = [load_config({"preset": "study", "part": part}).model_copy(update=trials) for part in whole.parts]

    def runs(*configs):
        return {node.folder for config in configs for node in Plan(config).nodes() if not node.suffixes}

    further = ("gpt2_anchored", "models_anchored", "trace")  # one config cannot hold a second reading
    further += ("tuned_gpt2", "tuned_smol", "demands_gpt2", "demands_smol")  # nor a task for each model
    assert runs(*(config for config in parts if config.part not in further)) == runs(whole)
    assert [config.name for config in (whole, parts[0])] == ["study", f"study-{next(iter(whole.parts))}"]


def experiment(**keys):
    return {"experiments": {"mine": {"models": ["gpt2"], "tasks": ["free_recall"], **keys}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sedes": [1]}, "unknown key 'sedes'; did you mean 'seeds'"),
        ({"data": {"list_lenght": 8}}, "^data: unknown key 'list_lenght'; did you mean 'list_length'"),
        ({"preset": "lapptop"}, "unknown preset 'lapptop'; did you mean 'laptop'"),
        ({"data": {"ordered_share": 2}}, "^data.ordered_share: .*less than or equal to 1"),
        ({"data": {"list_length": 20}}, "pool_size 16 cannot fill a list of 20"),
        ({"data": {"nouns": "absent.txt"}}, "absent.txt: No such file"),
        ({"seeds": [1, 1]}, "^seeds: a seed is listed twice"),
        ({"run": ["jiont"]}, "^run: unknown experiment 'jiont'; did you mean 'joint'"),
        ({"ablation": {"positions": [9]}}, "^ablation.positions: 9 is beyond"),
        (experiment(models=["gtp2"]), "^experiments.mine: unknown model 'gtp2'; did you mean 'gpt2'"),
        (experiment(tasks=["free"]), "^experiments.mine: unknown task 'free'"),
        (experiment(tasks=["combined"]), "^experiments.mine: gpt2 on combined .* is also in experiment joint"),
        (experiment(training={"stpes": 1}), "^experiments.mine: training: unknown key 'stpes'"),
        ({"part": "dials"}, "unknown part 'dials'"),
        (experiment(shape={"view": "bidirectional"}), "can be changed in the family variant, not in gpt2"),
        (experiment(training={"snapshots": [12]}), "training.snapshots: 12 is not before the last step, 12"),
        (experiment(sweep={"shape.width, shape.heads": [8]}), "needs lists of 2 values, not 8"),
        (experiment(sweep={"shape.width": [8, 8]}), r"\(width=8\) is listed twice"),
        (experiment(sweep={"shape.rope_theta": [1, 2]}), "has no effect on the family gpt2"),
        (experiment(sweep={"width": [8]}), "sweep key 'width' must start with"),
        (experiment(sweep={"shape.width": []}), "^experiments.mine.sweep.shape.width: .*at least 1"),
        (experiment(sweep={f"data.k{n}": list(range(100)) for n in range(4)}), "100,000,005 runs; the limit"),
    ],
)
def test_a_mistake_gets_one_line(changes, message):
    with pytest.raises(LimError, match=message) as error:
        Plan(load_config({"preset": "smoke", **changes}))
    assert "\n" not in str(error.value)


def test_an_alias_bomb_is_refused(tmp_path):
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))]
    (tmp_path / "bomb.yaml").write_text("\n".join(lines))
    with pytest.raises(LimError, match="expands to more than the limit"):
        read_yaml(tmp_path / "bomb.yaml")


def test_a_sweep_names_its_conditions_and_keeps_the_presets_other_keys():
    changes = experiment(sweep={"data.ordered_share": [0, 0.1]}) | {"run": "mine", "data": {"test_lists": 7}}
    grid = cells(load_config({"preset": "smoke", **changes}))
    assert [cell.condition for cell in grid] == ["ordered_share=0", "ordered_share=0.1"]
    assert {(cell.data.list_length, cell.data.test_lists) for cell in grid} == {(8, 7)}


def test_a_sweep_gets_its_own_figure_and_seeds_and_shares_the_runs_that_it_repeats():
    sweep = {"shape.width, shape.heads": [[16, 2], [24, 3]]}
    changes = experiment(tasks=["combined"], sweep=sweep, seeds=[1, 5]) | {"run": ["joint", "mine"]}
    plan = Plan(load_config({"preset": "smoke", **changes}))
    trained = [(node.settings["shape"]["heads"], node.settings["seed"]) for node in plan.nodes("train")]
    assert sorted(trained) == [(2, 1), (2, 5), (3, 1), (3, 5)]
    assert plan.find("figure", "dial_mine")
    assert len(plan.find("table", "recall_curves").inputs["evaluate"]) == 1
