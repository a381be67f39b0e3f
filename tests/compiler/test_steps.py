"""A kernel computes what `lax.scan` computes, whatever the step is made of."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxminimax.scans import scan

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="these kernels need a CPU")

RNG = np.random.default_rng(0)
EDGES = np.array([0, -0.0, 1, -1, 0.5, -1.5, 2.5, 300, -3e9, 3e9, 1e30, np.inf, -np.inf, np.nan])
WHOLE = np.array([0, 1, -1, 7, -7, 31, 32, 200, 2**31 - 1, -(2**31)])


@pytest.fixture(params=["lanes", "alone"])
def series(request, monkeypatch):
    """A batch size. One series leaves the lanes to its arrays' entries."""
    monkeypatch.setattr("jaxminimax.compiler.cpu._SMALL_JOB", 0)
    return 1 if request.param == "alone" else 5


def compare(function, *rows, tolerance=1e-12):
    """Runs `function` on each round of each series."""

    def run(loop):
        return jax.jit(jax.vmap(lambda *rows: loop(lambda _, x: ((), function(*x)), (), rows)[1]))

    lowered = run(scan).lower(*rows)
    assert "jaxminimax_scan" in lowered.as_text()
    ours, theirs = map(jax.tree.leaves, (lowered.compile()(*rows), run(lax.scan)(*rows)))
    for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if jnp.issubdtype(a.dtype, jnp.floating):
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=f"result {i}")
        else:
            np.testing.assert_array_equal(a, b, err_msg=f"result {i}")


def pairs(values, dtype, series):
    return [np.tile(x.ravel().astype(dtype), (series, 1)) for x in np.meshgrid(values, values)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-6), ("f8", 1e-14)])
def test_floats_at_their_edges(series, dtype, tolerance):
    def function(a, b):
        binary = lax.add, lax.sub, lax.mul, lax.div, lax.max, lax.min, lax.eq, lax.ne, lax.lt
        unary = lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, jnp.round, lax.sqrt
        return (
            [f(a, b) for f in (*binary, lax.ge, jnp.power, jnp.hypot)],
            [f(a) for f in (*unary, lax.rsqrt, lax.is_finite, jnp.square, jax.nn.sigmoid)],
            [f(a) for f in (lax.exp, lax.log, lax.log1p, lax.expm1, lax.tanh)],
            [a.astype(to) for to in ("?", "i1", "u1", "i4", "u4", "i8", "f4", "f8")],
            [a * 0, a**3, a**-2, jnp.clip(a, -1, b), jnp.maximum(a, 0)],
        )

    compare(function, *pairs(EDGES, dtype, series), tolerance=tolerance)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i1"])
def test_integers_at_their_edges(series, dtype):
    def function(a, b):
        shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
        binary = lax.add, lax.mul, lax.div, lax.rem, lax.max, lax.lt, jnp.mod, jnp.bitwise_xor
        return (
            [f(a, b) for f in (*shifts, *binary)],
            [-a, ~a, jnp.abs(a), jnp.sign(a), lax.select_n(a.astype("i4") % 3, a, b, a + b)],
            [a.astype(to) for to in ("?", "u1", "i8", "f8")],
        )

    compare(function, *pairs(WHOLE, dtype, series))


def moves(m, v, i):
    n = len(v)
    return [
        m.T[::-1, 1::2],
        m.reshape(-1)[1:].sum() + m.reshape(n, -1)[1],
        jnp.concatenate([m, v[None] * 2, jnp.eye(n)[: len(m)]]),
        jnp.stack([*m], 1),
        jnp.split(m, [1], 1),
        jnp.tile(v, (2, 2)),
        lax.pad(m, v[0], [(1, -1, 1), (-2, 3, 0)]),
        jnp.roll(v, 1) + np.arange(n, dtype=float),
        lax.cond(i > 1, lambda: m * v[None], lambda: -m),
    ]


def sums(m, v, i):
    return [
        [f(m, axis) for f in (jnp.sum, jnp.max) for axis in (0, 1, None)],
        [jnp.prod(v), jnp.min(v + 1), jnp.any(m > 1, 0), jnp.all(m > -2), jnp.sum(m > 0)],
        [m @ v, m[:, 0] @ m, (m + 1) @ m.T, jnp.einsum("ij,ij->j", m, m), (m > 0) @ (v > 1)],
        [jnp.argmax(m, 1), jnp.argmin(jnp.where(v > 1.5, jnp.nan, v))],
        [jnp.cumsum(m, 1), lax.cummax(m, 0, reverse=True)],
    ]


def lookups(m, v, i):
    places = jnp.stack([i, 0, i - 2])
    return [
        [v[i], m[i], m[:, i], v[places], jnp.take(v, places * 3), jnp.linspace(0, 1, 50)[7 * i]],
        [jnp.take_along_axis(m, (m > 0).astype(int), 1), jnp.diag(m)],
        [lax.dynamic_slice(m, (i, i), (2, 2)), lax.dynamic_update_slice(m, v[None, 1:], (i, i))],
        [
            v.at[i].set(9),
            m.at[:, i].multiply(2),
            v.at[places].add(v[:3]),
            m.at[i].max(v, mode="clip"),
        ],
    ]


@pytest.mark.parametrize("shape", [(2, 3), (5, 19)], ids=["small", "large"])
@pytest.mark.parametrize("function", [moves, sums, lookups])
def test_arrays(series, function, shape):
    m, v = RNG.normal(size=(series, 6, *shape)), RNG.normal(size=(series, 6, shape[1]))
    compare(function, m, v, RNG.integers(-3, shape[1] + 3, (series, 6)))


def test_random_numbers_are_those_of_jax(series):
    def function(key, t):
        first, second = jax.random.split(jax.random.fold_in(key, t))
        draws = jax.random.normal(first, (2,)), jax.random.uniform(second, (), np.float32)
        return draws, jax.random.key_data(second)

    keys = jax.random.split(jax.random.key(1), (series, 40))
    compare(function, keys, RNG.integers(0, 99, (series, 40)))


def test_the_inverse_error_function_keeps_its_digits(series):
    x = np.tile([1e-30, 1e-4, 0.124, -0.126, 0.7, -0.999999, 1, -1], (series, 1))
    compare(lambda x: jnp.log(jnp.abs(lax.erf_inv(x))) * jnp.sign(x), x, tolerance=1e-10)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_elementary_functions_are_within_a_few_units_in_the_last_place(dtype):
    info, names = np.finfo(dtype), ("exp", "expm1", "tanh", "log", "log1p")
    sizes = np.r_[2 ** RNG.uniform(-60, info.maxexp - 1, 4000), 2 ** RNG.uniform(-9, 9, 9000)]
    x = (sizes * RNG.choice([-1, 1], len(sizes))).astype(dtype)
    results = jax.jit(lambda x: scan(lambda _, x: ((), [getattr(lax, n)(x) for n in names]), (), x))
    for name, ours in zip(names, results(x)[1], strict=True):
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(ours, exact, 4 * info.eps, info.tiny, err_msg=name)


def test_a_large_carry_is_replaced_only_once_it_has_been_read(series):
    def run(loop, a, b, y):
        def step(carry, y):
            a, b, same = carry
            return (b, a.T[::-1] * y + same, same), a[0]

        return loop(step, (a, b, a + b), y)

    args = *RNG.normal(size=(2, series, 9, 9)), RNG.normal(size=(series, 4))
    ours, theirs = (
        jax.jit(jax.vmap(lambda *xs, f=f: run(f, *xs)))(*args) for f in (scan, lax.scan)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), ours, theirs)


def test_the_slope_of_a_pad_stays_in_a_kernel(series):
    def step(c, x):
        return c * x.sum() + jnp.pad(x * x + c[1:], (1, 0)) * c + jnp.sin(jnp.pad(x, (0, 1))), c

    def slopes(loop):
        return jax.jit(jax.vmap(jax.grad(lambda x: loop(step, jnp.ones(8), x)[1].sum())))

    with jax.enable_x64(False):
        x = RNG.uniform(0, 0.2, (series, 6, 7)).astype(np.float32)
        np.testing.assert_allclose(slopes(scan)(x), slopes(lax.scan)(x), 1e-4)


def test_a_platforms_own_branch_is_taken(series):
    def function(m):
        own = lax.platform_dependent(m, cuda=jnp.sin, cpu=jnp.cos, default=jnp.sort)
        return jnp.diagonal(m), own, lax.platform_dependent(m, tpu=jnp.sort, default=jnp.exp)

    compare(function, RNG.normal(size=(series, 6, 3, 3)))
