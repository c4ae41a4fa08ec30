from dataclasses import replace

import numpy as np
import pytest

from appliance.cohort.agreement import agreements, icc
from appliance.domain.errors import InputError
from appliance.domain.measurements import Absent, Measurement
from appliance.domain.slide import Identity
from appliance.results.summary import Summary
from testkit.command import run


@pytest.fixture
def results(tmp_path, synthetic_result):
    """Slide n has a stromal score of 5n, but the last has none."""
    for number in range(13):
        score = Measurement.of(
            name := "stromal_til_percentage", 5.0 * number if number < 12 else Absent("Held.")
        )
        slide = replace(synthetic_result.slide, identity=Identity(container_id=f"S-{number}"))
        result = replace(synthetic_result, slide=slide, measurements={name: score})
        (folder := tmp_path / "results" / str(number)).mkdir(parents=True)
        (folder / "result.json").write_text(Summary.of(result).model_dump_json())
    return tmp_path / "results"


def test_the_icc_is_that_of_a_two_way_analysis_of_variance():
    pairs = np.random.default_rng(0).normal(size=(20, 1)) + np.random.default_rng(1).normal(
        (0, 1), 0.5, (20, 2)
    )
    rows, columns = 2 * pairs.mean(1).var(ddof=1), 20 * pairs.mean(0).var(ddof=1)
    error = (((pairs - pairs.mean()) ** 2).sum() - 19 * rows - columns) / 19
    assert icc(pairs) == pytest.approx((rows - error) / (rows + error + 2 * (columns - error) / 20))


def test_the_machine_is_held_against_the_readers_and_the_readers_against_each_other(
    results, tmp_path
):
    lines = [
        f"s-{n};{reader};{5 * n + more} %"
        for n in range(13)
        for reader, more in (("A", 2), ("B", 6))
    ]
    (table := tmp_path / "scores.csv").write_text(
        "\n".join(["Slide;Reader;Stromal TIL percentage", *lines])
    )
    machine, readers = agreements(table, [results])
    assert (machine.slides, machine.unmeasured, machine.bias.value) == (12, 1, -4)
    assert (readers.between, readers.bias.value, 0.9 < machine.icc.value < 1) == (
        "a and b",
        -4,
        True,
    )
    assert "1 unmeasured" in run("validate", table, results)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("S-99,1", "no result"), ("S-1,1\ns-1,2", "twice"), ("S-1,<5", "not a number")],
)
def test_a_row_that_cannot_be_compared_is_named(results, tmp_path, rows, cause):
    (table := tmp_path / "scores.csv").write_text(f"slide,stromal_til_percentage\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        list(agreements(table, [results]))
