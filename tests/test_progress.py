"""Long work knows how much of it there is, so that its bar can give the time left."""

import gzip

import pytest
from tqdm.auto import tqdm

from knowledge_bert import KnowledgeGraph


@pytest.fixture
def bars(monkeypatch):
    """The (done, total) at which each bar ended."""
    ended = {}

    class Noted(tqdm):
        def close(self):
            ended[self.desc] = self.n, self.total
            super().close()

    for module in "inference.progress", "knowledge.readers.umls":
        monkeypatch.setattr(f"knowledge_bert.{module}.tqdm", Noted)
        monkeypatch.setattr(f"knowledge_bert.{module}._SECONDS_UNSHOWN", -1)
    return ended


@pytest.mark.parametrize(
    "command, flags, doing, rows",
    [("predict", {}, "Predicting", 3), ("link", {"text_column": "text"}, "Linking", 3), ("link", {}, "Linking", 4)],
)
def test_a_streamed_file_has_its_rows_counted(cli, trained, bars, tmp_path, command, flags, doing, rows):
    (file := tmp_path / "rows.txt").write_text("text\none\ntwo\nthree\n")
    assert len(cli(command, trained(), file, **flags).rows) == rows
    assert bars[doing] == (rows, rows)


@pytest.mark.parametrize("ending, packed", [("", bytes), (".gz", gzip.compress)])
def test_the_umls_is_measured_by_its_size_on_the_disk(bars, tmp_path, ending, packed):
    atoms = "".join(f"C{at}|ENG|P|L{at}|PF|S{at}|Y|A{at}||||MSH|MH|D{at}|thing {at}|0|N||\n" for at in range(50))
    size = (tmp_path / f"MRCONSO.RRF{ending}").write_bytes(packed(atoms.encode()))
    assert len(KnowledgeGraph.from_files(tmp_path)) == 50
    assert bars["Reading MRCONSO"] == (size, size)
