"""A stopped `predict_file` goes on, and never from predictions that are no longer right."""

import pytest

import knowledge_bert as kb
from knowledge_bert.tasks import TASKS

BLOCK = 4


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in "knowledge_bert.predictor", "knowledge_bert.inference.sharding":
        monkeypatch.setattr(f"{module}.BLOCK", BLOCK)


@pytest.fixture
def predicted(monkeypatch):
    """Predicts to a file, and says for how many rows the model ran. It is stopped once it has run for `most`."""

    def run(model, data, output, most=None, **flags):
        seen, predict = [], type(model.task).predict

        def counted(task, forward, examples, batch_size):
            if len(seen) == most:
                raise KeyboardInterrupt
            seen.extend(examples)
            return predict(task, forward, examples, batch_size)

        with monkeypatch.context() as patch:
            patch.setattr(type(model.task), "predict", counted)
            if most is None:
                model.predict_file(data, output, **flags)
            else:
                with pytest.raises(KeyboardInterrupt):
                    model.predict_file(data, output, **flags)
        return len(seen)

    return run


@pytest.mark.parametrize("task", TASKS)
def test_a_stopped_job_goes_on_to_the_same_file(drugs, trained, predicted, tmp_path, task):
    model, file = kb.load(trained(task)), drugs[task]["validation_file"]
    count = predicted(model, file, tmp_path / "whole.jsonl")
    predicted(model, file, tmp_path / "out.jsonl", most=3 * BLOCK)
    (journal,) = tmp_path.glob(".out*")
    journal.write_bytes(journal.read_bytes()[:-9])  # a kill may cut a line, and leaves a part of the output
    (tmp_path / "out.jsonl.77.partial").touch()
    assert predicted(kb.load(trained(task)), file, tmp_path / "out.jsonl") == count - 2 * BLOCK
    assert (tmp_path / "out.jsonl").read_text() == (tmp_path / "whole.jsonl").read_text()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out.jsonl", "whole.jsonl"]


@pytest.mark.parametrize("change, again", [("nothing", 4), ("row", 12), ("weight", 16), ("flag", 16)])
def test_what_has_changed_is_predicted_again(trained, predicted, tmp_path, change, again):
    model, texts = kb.load(trained()), [f"We gave it {number} today." for number in range(16)]
    predicted(model, texts, tmp_path / "out.csv", most=3 * BLOCK)
    texts[5] += "!" * (change == "row")
    next(model.model.head.parameters()).data += change == "weight"
    flags = {"target_accuracy": 0.5} if change == "flag" else {}
    assert predicted(model, texts, tmp_path / "out.csv", **flags) == again
