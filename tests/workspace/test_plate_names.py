import pytest

from pipeline import api
from pipeline.batch.submit import check_batch
from pipeline.errors import UsageError


@pytest.mark.slow
def test_a_pattern_finds_everyone_who_is_stored(lab):
    split = lab.plate("P1", lab.people([0, 1]), sample_plate=["left", "right"])
    lab.submit(
        "monday", split, lab.plate("uploads", lab.people([2])), lab.plate("P2", lab.people([3]))
    )
    grown = lab.plate("P2", lab.people([3, 4]))
    lab.submit("tuesday", lab.plate("uploads", lab.people([5])), grown)

    def names(*wanted):
        plan = check_batch(lab.settings("again", *({"name": name} for name in wanted)))
        return [plate.name.partition("@")[0] for plate in plan.plates]

    assert names("*") == ["P1", "uploads", "uploads", "P2"]
    assert names("P2", "P*") == ["P2", "P1"]
    with pytest.raises(UsageError, match="no stored plate's name matches"):
        names("Q*")
    with pytest.raises(UsageError, match="'left' is stored as a part of 'P1'"):
        api.stored_plate(lab.workspace, "left")
