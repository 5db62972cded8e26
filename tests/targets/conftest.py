import pandas as pd
import pytest

from targets import limits, target


@pytest.fixture
def load(project):
    """Load text as the file `name`, with pandas' options."""

    def load(text, hint=pd.DataFrame, name="data.csv", **options):
        project.write(name, text if isinstance(text, bytes) else text.encode())
        return target(name, load_options={name.rpartition(".")[2]: options}).load(hint)

    return load


@pytest.fixture
def cells():
    """A frame as lists by column, with None for what is missing."""
    return lambda frame: {
        name: [None if pd.isna(cell) is True else cell for cell in column.tolist()] for name, column in frame.items()
    }


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes a file of a few kilobytes a large one."""
    monkeypatch.setattr(limits, "BLOCK_BYTES", 300)
