import pytest

from detector.errors import ConfigError
from detector.model import OnlineIsolationForest
from detector.settings import load, parse_pipeline
from detector.transform import StandardScaler

PLUGINS = """
class Forgetful:
    def __init__(self, label: str = "", width=2, seed=None): self.given = (label, width, seed)
    def learn_one(self, x): pass
    def score_one(self, x): return 0.0

class Saved(Forgetful):
    def snapshot(self): return b""
    def restore(self, data): pass
"""


def with_steps(steps, rest=""):
    return parse_pipeline(f"name: p\nfeatures: [a, b]\nsteps: {steps}\n{rest}")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("[standard_scalar, auto]", 'steps[0]: unknown step "standard_scalar". Did you mean "standard_scaler"?'),
        ("[online_isolation_forest: {num_tree: 1}]", 'unknown parameter "num_tree". Did you mean "num_trees"?'),
        ("[online_isolation_forest: {num_trees: many}]", "num_trees: expected a whole number"),
        ("[online_isolation_forest: {num_trees: true}]", "num_trees: expected a whole number"),
        ("[online_isolation_forest: {num_trees: 0}]", "num_trees"),
        ("[online_isolation_forest: {window_size: 2}]", "window_size"),
        ("[{online_isolation_forest: null, num_trees: 4}]", "Indent parameters under the name"),
        ("[standard_scaler]", "the last step must be a model"),
        ("[auto, standard_scaler]", "steps[0]: auto is a model, so it must be the last step"),
        ("[standard_scaler, incremental_pca: {n_components: 3}, auto]", "steps[1]: "),
        ("[no_such_module:Model]", "put its folder on PYTHONPATH"),
        ("[pathlib:Path]", "is not a step"),
    ],
)
def test_errors(steps, expected):
    with pytest.raises(ConfigError) as caught:
        with_steps(steps)
    assert expected in str(caught.value)


def test_contamination_fraction_implies_the_models_threshold_and_keeps_the_state():
    plain, given = with_steps("one_class_svm"), with_steps("[one_class_svm: {contamination_fraction: 0.05}]")
    assert (plain.threshold.kind, given.threshold.kind) == ("false_alarm_rate", "model")
    assert plain.fingerprint() == given.fingerprint()
    assert (
        with_steps("[one_class_svm: {contamination_fraction: 0.05}]", "threshold: {value: 1}").threshold.kind == "value"
    )


def test_plug_ins(tmp_path, monkeypatch):
    (tmp_path / "settings_plugins.py").write_text(PLUGINS)
    monkeypatch.syspath_prepend(tmp_path)
    [step] = with_steps("[settings_plugins:Saved: {label: 5, width: 1e-2}]").build_steps()
    assert step.plain.given == ("5", 0.01, 0)
    with pytest.raises(ConfigError, match="cannot be saved"):
        with_steps("settings_plugins:Forgetful")


def test_start_from(tmp_path):
    trained = StandardScaler() | OnlineIsolationForest(num_trees=3, window_size=256, seed=9)
    trained.learn_one({"a": 1, "b": 2})
    (tmp_path / "start.bin").write_bytes(trained.snapshot())

    def loaded(rest):
        (tmp_path / "a.yaml").write_text(f"name: a\npipelines:\n- {{name: p, start_from: start.bin, {rest}}}")
        return load(tmp_path / "a.yaml", offline=True).pipelines[0]

    pipeline = loaded("features: [a, b]")
    assert (pipeline.warmup, pipeline.start_snapshot) == (0, trained.snapshot())
    assert [step.parameters for step in pipeline.build_steps()] == [step.parameters for step in trained]
    assert "start_snapshot" not in pipeline.model_dump_json()
    assert loaded("features: [a, b], steps: [standard_scaler, online_isolation_forest: {seed: 9}]") == pipeline
    with pytest.raises(ConfigError, match="num_trees is 4 here, but 3 in the snapshot"):
        loaded("features: [a, b], steps: [standard_scaler, online_isolation_forest: {num_trees: 4}]")
    with pytest.raises(ConfigError, match=r'start_from: .*"c"'):
        loaded("features: [a, c]")
