"""A new kind of input is one class, with no change to the code that reads or describes data."""

import numpy as np
import pandas as pd

from acclimate import read
from acclimate.data import read_for
from acclimate.data.assembly import assemble
from acclimate.modalities import MODALITIES, Preprocessor, fit_preprocessor, prepare_all
from acclimate.modalities.base import source_column
from acclimate.modalities.summary import summary


class Cells:
    def __init__(self, name):
        self.names, self._cells = [name], []

    def add(self, block):
        self._cells += block.cells(self.names[0])

    def __getitem__(self, positions):
        return [self._cells[k] for k in positions]


class DnaPreprocessor(Preprocessor, frozen=True, tag="dna"):
    @classmethod
    def holds_cell(cls, cell):
        return isinstance(cell, str) and set(cell) <= set("ACGT")

    @classmethod
    def read(cls, table, schema, options):
        return assemble(table, schema, options, Cells(source_column(table, schema)))

    @classmethod
    def fit(cls, data, **settings):
        return cls()

    def describe(self, data):
        yield "samples", "strands"

    @property
    def shape(self):
        return (4,)

    def sample(self, raw):
        return np.array([raw.count(base) for base in "ACGT"], np.float32)


def test_a_new_kind_is_recognised_read_described_and_prepared(tmp_path, monkeypatch):
    monkeypatch.setitem(MODALITIES, "dna", DnaPreprocessor)
    frame = pd.DataFrame({"stream": [1, 2], "label": ["x", "y"], "bases": ["GATTACA", "CC"]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    data = read(frame)
    assert "2 strands in 'bases'" in summary(data)
    again = read_for(data.schema, tmp_path / "a.csv", labelled=False)
    assert prepare_all(fit_preprocessor(data), again).tolist() == [[3, 1, 1, 2], [0, 2, 0, 0]]
