import pytest

from tests.execution.faults import VICTIMS, torment
from tests.execution.namespace import isolated


@pytest.mark.slow
@isolated()
def test_no_fault_loses_repeats_or_changes_a_run(tmp_path):
    struck, runs = torment(tmp_path, len(VICTIMS), seed=0)
    assert set(struck) == set(VICTIMS)
    assert runs >= 4
