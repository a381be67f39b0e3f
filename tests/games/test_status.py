"""Statuses keep their names and numbers, and a game may add its own."""

import pickle

import pytest

import jaxminimax as jm
from jaxminimax.games import status

RELEASED = {
    0: "OK PAST_HORIZON NON_FINITE_OUTCOME BAD_BOUND",
    10: "BAD_LAM BAD_PENALTY BAD_DOMAIN BAD_MODEL BAD_TIMES ILL_CONDITIONED BAD_SCALE",
    17: "RUNAWAY_DOMAIN OVERFLOW HIGH_ORDER BAD_WEIGHT BAD_ELLIPSOID BAD_LABEL BAD_RADIUS",
    30: "BAD_DESIGN BAD_RIDGE BAD_ROW_WEIGHTS BAD_OFFSET BAD_BUDGET ILL_CONDITIONED_DESIGN",
    40: "BAD_PREDICTION BAD_RATE BAD_STEP",
    60: "BAD_OBJECTIVE",
}


def test_the_released_members_read_as_an_enumeration():
    for first, names in RELEASED.items():
        for code, name in enumerate(names.split(), first):
            member = jm.Status(code)
            assert member is getattr(jm.Status, name) is jm.Status[name]
            assert member is pickle.loads(pickle.dumps(member))
            assert (member.name, member.value, f"{member}") == (name, code, str(code))
            assert member in jm.Status
    with pytest.raises(ValueError, match="999 is not a valid Status"):
        jm.Status(999)


def test_a_game_can_define_its_own(monkeypatch):
    monkeypatch.setattr(status, "_DEFINED", dict(status._DEFINED))
    monkeypatch.setattr(jm.Status, "BAD_WIDTH", 1000, raising=False)
    jm.Status.define("BAD_WIDTH", 1000, "width must be positive")
    with pytest.raises(ValueError, match="width must be positive"):
        status.raise_if_known(status.first_fault((False, jm.Status.BAD_WIDTH)))
    with pytest.raises(ValueError, match="BAD_LAM already"):
        jm.Status.define("BAD_DEPTH", 10, "")
    with pytest.raises(ValueError, match="BAD_LAM is taken"):
        jm.Status.define("BAD_LAM", 1001, "")
