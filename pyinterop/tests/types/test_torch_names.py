"""The table's names for torch, which is tested in an interpreter of its own."""

import pytest

import test_name_table

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("name", [name for name in test_name_table.NAMES if name.startswith("torch.")])
def test_a_name_travels_plain_in_a_column_and_lazily(name, monkeypatch):
    test_name_table.test_a_name_travels_plain_in_a_column_and_lazily(name, monkeypatch)
