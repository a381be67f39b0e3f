"""The harness around the claims. `python -m experiments.claims --small` runs the claims."""

import numpy as np
import pytest

from experiments.claims import single_shot
from experiments.claims.__main__ import CLAIMS, ROOT, main


@pytest.mark.parametrize(
    ("run", "code"),
    [
        (lambda report: report.check([True, True], "true"), 0),
        (lambda report: report.check([True, False], "partly true"), 1),
        (lambda report: report.check([], "about nothing"), 1),
        (lambda report: report.check_equal([1, np.nan], 1, "not a number"), 1),
        (lambda report: report.check_equal(1 + 1e-6, 1, "nearly equal"), 1),
        (lambda report: None, 1),
    ],
)
def test_the_command_fails_unless_every_check_holds(run, code, monkeypatch, tmp_path):
    monkeypatch.setattr(single_shot, "run", run)
    assert main(["single_shot", "--figures", str(tmp_path)]) == code
    assert (tmp_path / "single_shot.png").exists()


def test_an_unknown_claim_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["singleshot"])
    assert "no claim is called singleshot" in capsys.readouterr().err


def test_every_script_is_run_and_has_its_figure_in_the_manual():
    scripts = (ROOT / "experiments" / "claims").glob("*.py")
    assert {p.stem for p in scripts if "\ndef run(" in p.read_text("utf-8")} == set(CLAIMS)
    page = (ROOT / "docs" / "experiments.md").read_text("utf-8")
    for name in CLAIMS:
        assert f"(figures/{name}.png)" in page
        assert (ROOT / "docs" / "figures" / f"{name}.png").stat().st_size < 80_000
