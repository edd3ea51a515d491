"""Which edits reach which runs. Each test edits a copy of the code and digests it again."""

import pytest

from lim.config.load import load_config
from lim.plan.graph import Plan
from lim.registry import plugin_module, use_plugins
from lim.store import code as digests
from tests.support.workflow import copy_of_the_code

OF_TRAINED_MODELS = {"train", "evaluate", "sinks", "ablate", "emergence"}


def forget():
    for remembered in (digests._source, digests._parsed, digests._code):
        remembered.cache_clear()


@pytest.fixture(scope="module")
def before():
    """The digests of the code where it is."""
    nodes = Plan(load_config({"preset": "smoke"})).nodes()
    return {node: node.code.of("gpt2") for node in nodes if node.stage == "table" or not node.suffixes}


class Tree:
    def __init__(self, folder, before):
        self.folder, self.before = folder, before

    def digests(self, family="gpt2"):
        return {node: node.code.of(family) for node in self.before}

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new, 1))
        forget()

    def stale(self):
        return {node.stage for node, now in self.digests().items() if now != self.before[node]}


@pytest.fixture
def tree(before, tmp_path, monkeypatch):
    folder = copy_of_the_code(tmp_path / "code")
    monkeypatch.setattr(digests, "PACKAGE", folder / "lim")
    monkeypatch.setattr(digests, "WORKFLOW", folder)
    forget()
    yield Tree(folder, before)
    forget()


def test_messages_annotations_and_unused_code_reach_no_run(tree):
    tree.edit("lim/formats/text.py", "damaged gzip file", "cannot be unpacked")
    tree.edit("lim/training/train.py", "; lower it", "; halve it")
    tree.edit("lim/training/train.py", "run again to go on", "start it again")
    tree.edit("lim/training/train.py", 'what="training"', 'what="learning"')
    tree.edit("lim/training/train.py", "seed: int", "seed: 'int | bool'")
    tree.edit("lim/training/train.py", "def train(", "def unused():\n    return 1\n\n\ndef train(")
    tree.edit("lim/tasks/trials.py", "    prompt: np.ndarray", "    prompt: 'np.typing.NDArray'")
    tree.edit("lim/instruments/conductance/run.py", "slowly and with its rule", "with its rule and slowly")
    tree.edit("lim/config/training.py", "    epochs:", "    not_read_yet: int = 0\n    epochs:")
    assert tree.stale() == set()


def test_a_moved_file_and_a_moved_function_reach_no_run(tree):
    (tree.folder / "lim/training/optimisers.py").rename(tree.folder / "lim/models/descent.py")
    for file in tree.folder.rglob("*.py"):
        file.write_text(file.read_text().replace("lim.training.optimisers", "lim.models.descent"))
    function = 'def is_completion(name):\n    return name.startswith("completion")\n'
    (tree.folder / "lim/tasks/kinds.py").write_text(function)
    tree.edit("lim/tasks/trials.py", "def is_completion(", "from .kinds import is_completion\ndef former(")
    assert tree.stale() == set()


@pytest.mark.parametrize(
    ("file", "old", "new", "reached", "spared"),
    [
        ("lim/config/training.py", "math.ceil(self.epochs", "math.floor(self.epochs", {"train"}, {"dataset"}),
        ("lim/config/training.py", "4 * self.width", "3 * self.width", {"train"}, {"dataset", "conductance"}),
        ("lim/config/profiles.py", '"adaptive": 64', '"adaptive": 32', {"conductance"}, {"train"}),
        ("lim/tasks/trials.py", 'startswith("completion")', 'endswith("completion")', {"table"}, {"train"}),
        ("lim/tasks/trials.py", "< ordered_share", "<= ordered_share", {"dataset"}, {"conductance"}),
        ("lim/training/train.py", "manual_seed(seed)", "manual_seed(seed + 1)", {"train"}, {"dataset", "evaluate"}),
        ("lim/training/train.py", "def train(", "torch.set_num_threads(9)\ndef train(", {"train"}, {"dataset"}),
        ("lim/training/train.py", "import math", "import cmath as math", {"train"}, {"dataset"}),
        ("lim/training/train.py", "if not math.isfinite(loss)", "if math.isnan(loss)", {"train"}, {"dataset"}),
        ("workflow/scripts/evaluate.py", '["seed"]', '["seed"] + 1', {"evaluate"}, {"train"}),
    ],
)
def test_an_edit_that_can_change_numbers_reaches_what_it_computes(tree, file, old, new, reached, spared):
    tree.edit(file, old, new)
    stale = tree.stale()
    assert reached <= stale and not spared & stale


def test_an_entry_for_a_family_counts_for_it_alone(tree):
    before = {family: tree.digests(family) for family in ("llama", "olmo", "bloom")}
    tree.edit("lim/models/families.py", "ROTARY = (", 'ROTARY = ("olmo", ')
    assert tree.stale() == set()
    assert [family for family, old in before.items() if tree.digests(family) != old] == ["olmo"]


def test_one_architecture_does_not_reach_the_others(tree):
    with (tree.folder / "lim/models/scratch/rnn.py").open("a") as source:
        source.write("\nMODEL.edited = True\n")
    changed = [node for node, now in tree.digests().items() if now != tree.before[node]]
    assert changed and all(node.name.startswith("rnn-") and node.stage in OF_TRAINED_MODELS for node in changed)


@pytest.mark.parametrize(
    ("source", "helper"),
    [
        ("def draw(runs):\n    wanted = 'OLD'\n    return runs.query('task == @wanted')", ""),
        ("WANTED = 'OLD'\ndef draw(runs):\n    return runs.query('task == @WANTED')", ""),
        ("def draw(runs):\n    kind = 'OLD'\n    return '{kind}'.format(**locals())", ""),
        ("def draw(runs):\n    print('OLD', file=runs)", ""),
        ("from parts import deep\ndef draw(runs):\n    return deep.n()", "def n():\n    return 'OLD'"),
        ("import parts.deep\ndef draw(runs):\n    return parts.deep.n()", "def n():\n    return 'OLD'"),
        ("from .parts.deep import n\nn = cache(n)\ndef draw(runs):\n    return n()", "def n():\n    return 'OLD'"),
        (
            "from .parts.deep import ALL\ndef draw(runs):\n    return ALL[0]()",
            "ALL = []\ndef enter(f):\n    ALL.append(f)\n@enter\ndef n():\n    return 'OLD'",
        ),
    ],
)
def test_an_edit_is_seen_however_a_plugin_reaches_it(tmp_path, source, helper):
    (tmp_path / "parts").mkdir()
    found = []
    try:
        for word in ("OLD", "NEW"):
            (tmp_path / "mine.py").write_text(source.replace("OLD", word))
            (tmp_path / "parts/deep.py").write_text(helper.replace("OLD", word))
            use_plugins([tmp_path / "mine.py"])
            forget()
            found.append(digests.code(f"{plugin_module('mine')}.draw"))
        assert found[0].of() != found[1].of() and len(found[1].plugin_files) == 1 + bool(helper)
    finally:
        use_plugins([])


def test_a_plugin_beside_a_checkout_has_no_helper_called_lim(tmp_path):
    (tmp_path / "lim").mkdir()
    (tmp_path / "lim/errors.py").write_text("class LimError: ...")
    (tmp_path / "mine.py").write_text("from lim.errors import LimError\ndef draw(runs):\n    return LimError")
    use_plugins([tmp_path / "mine.py"])
    forget()
    files = digests.code(f"{plugin_module('mine')}.draw").plugin_files
    use_plugins([])
    assert files == [tmp_path / "mine.py"]
