"""Saved strategies go on bit for bit, and files that cannot be trusted are refused."""

import dataclasses
import io
import json
import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxminimax as jm
from jaxminimax.storage import register, registry

RANDOM = np.random.default_rng(0)
Y, X = RANDOM.normal(size=(6, 2)) / 3, RANDOM.normal(size=(6, 2))
CASES = {
    "stream": lambda: (jm.Tracking(None, 4.0), np.where(np.eye(6, 2), np.nan, Y), None),
    "dense": lambda: (jm.Tracking(6, 4.0, np.eye(6), jm.Banded([-1, 1])), Y, None),
    "simplex": lambda: (jm.Simplex(6, 2), np.array([0, 1, 1, 0, 1, 1]), None),
    "regression": lambda: (jm.Regression(None, dim=2), Y[:, 0], X),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.jmx"


def advance(strategy, state, y, x, rounds):
    predictions = []
    for t in rounds:
        row = None if x is None else x[t]
        predictions.append(strategy.predict(state, row))
        state = strategy.update(state, y[t], row)
    return predictions, state


def assert_identical(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        assert_array_equal(a, b, strict=True)


def rewrite(path, change=lambda manifest: None, **members):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | members
    manifest = json.loads(members["manifest.json"])
    change(manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)


def half_played(name):
    game, y, x = CASES[name]()
    strategy = jm.solve(game)
    return strategy, advance(strategy, strategy.init(y[0]), y, x, range(3))[1], y, x


@pytest.mark.parametrize("name", CASES)
def test_play_resumes_bit_for_bit(name, path):
    strategy, state, y, x = half_played(name)
    jm.save(path, strategy, state)
    assert_identical(jm.load(path), (strategy, state))
    assert_identical(
        advance(*jm.load(path), y, x, range(3, 6)), advance(strategy, state, y, x, range(3, 6))
    )


def test_a_batch_is_solved_again_by_another_release(path):
    strategies = jax.vmap(lambda r: jm.solve(jm.Ball(6, 2, radius=r)))(jnp.array([1.0, 2.0]))
    streams = jm.Streams.start(strategies, Y[:2]).update(Y[:2])
    jm.save(path, {"fleet": streams})
    assert_identical(jm.load(path), {"fleet": streams})

    def forget(manifest):
        manifest["jaxminimax"] = "0.0.1"
        manifest["content"]["values"][0]["fields"]["strategy"]["arrays"] = {}

    rewrite(path, forget)
    assert_allclose(jm.load(path)["fleet"].predict(), streams.predict(), rtol=1e-12)


def test_the_first_format_still_loads():
    """The file holds Tracking(None, 4, Smooth(2)) in float32, after the first five outcomes."""
    y = np.array([20, 21, np.nan, 22.5, 24, 23.5, 25], "float32")
    with jax.enable_x64(False):
        strategy, state = jm.load(Path(__file__).with_name("stream-format-1.jmx"))
        assert (strategy.game.lam, strategy.game.penalty.order, state.t) == (4, 2, 5)
        fresh = jm.solve(strategy.game)
        whole, end = advance(fresh, fresh.init(y[0]), y, None, range(7))
        rest, state = advance(strategy, state, y, None, range(5, 7))
        assert_allclose(rest, whole[5:], rtol=1e-5)
        assert_allclose(strategy.result(state).regret, fresh.result(end).regret, rtol=1e-4)


def test_plain_data_keeps_its_types(path):
    arrays = [
        np.array(["a", "bé"]),
        np.datetime64("2020-01-02"),
        np.arange(6.0).reshape(2, 3).T,
        np.zeros((0, 2), bool),
        np.float32(0.1),
        jnp.ones(2, jnp.bfloat16),
    ]
    plain = {"type": (None, True, 2**70, 0.1, float("inf"), "é"), 3: [], (1, 2): {}}
    jm.save(path, (arrays, plain))
    loaded, again = jm.load(path)
    assert repr(again) == repr(plain)
    assert [type(a) for a in loaded] == [type(a) for a in arrays]
    assert_identical(loaded, arrays)


def test_every_exported_game_and_part_is_registered():
    exported = {getattr(jm, name) for name in jm.__all__} - {jm.Game}
    games = {cls for cls in exported if isinstance(cls, type) and issubclass(cls, jm.Game)}
    assert games | {jm.Fit, jm.Streams, jm.Smooth} <= set(registry.CLASSES.values())


def test_classes_must_be_registered_and_may_gain_fields(path, monkeypatch):
    monkeypatch.setitem(registry.CLASSES, "Probe", None)
    del registry.CLASSES["Probe"]
    old = dataclasses.make_dataclass("Probe", ["name"])
    with pytest.raises(TypeError, match="cannot save a Probe"):
        jm.save(path, old("north"))
    jm.save(path, register(old)("north"))
    new = register(dataclasses.make_dataclass("Probe", ["name", ("depth", int, 3)]))
    assert jm.load(path) == new("north", 3)
    rewrite(path, lambda manifest: manifest["content"].update({"class": "os.system"}))
    with pytest.raises(ValueError, match="not a known class"):
        jm.load(path)
    with pytest.raises(ValueError, match="is taken"):
        register(dataclasses.make_dataclass("Tracking", []))


def test_no_truncation_or_flipped_byte_gives_a_wrong_value(path):
    jm.save(path, {"levels": np.arange(4.0)})
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated, damaged or not written by"):
            jm.load(path)
        path.write_bytes(whole[:size] + bytes([whole[size] ^ 0x81]) + whole[size + 1 :])
        try:
            loaded = jm.load(path)
        except ValueError as error:
            assert "cannot load" in str(error)
        else:  # The zip format has bytes that mean nothing, such as dates.
            assert_identical(loaded, {"levels": np.arange(4.0)})


def test_a_newer_format_is_named(path):
    jm.save(path, 1)
    rewrite(path, lambda manifest: manifest.update(format=99, jaxminimax="7.0"))
    with pytest.raises(ValueError, match=r"format 99, from jaxminimax 7\.0.*Upgrade"):
        jm.load(path)


def test_a_pickled_array_is_not_unpickled(path):
    jm.save(path, np.zeros(1))
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    rewrite(path, **{"0.npy": pickled.getvalue()})
    with pytest.raises(ValueError, match="allow_pickle"):
        jm.load(path)


def test_float64_is_never_rounded(path):
    jm.save(path, jnp.zeros(1, "float64"))
    with jax.enable_x64(False), pytest.raises(ValueError, match="jax_enable_x64"):
        jm.load(path)


def test_a_refused_save_leaves_the_old_file(path):
    strategy, state, *_ = half_played("stream")
    jm.save(path, "old")
    with pytest.raises(TypeError, match="beside its strategy"):
        jm.save(path, state)
    with pytest.raises(ValueError, match="not started by the strategy"):
        jm.save(path, half_played("regression")[0], state)
    with pytest.raises(TypeError, match="Python objects"):
        jm.save(path, np.array([{}]))
    with pytest.raises(TypeError, match="traced"):
        jax.jit(lambda state: jm.save(path, strategy, state))(state)
    assert jm.load(path) == "old" and list(path.parent.iterdir()) == [path]
