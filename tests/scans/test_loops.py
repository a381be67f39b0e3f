"""Every engine and every transformation gives what `lax.scan` gives."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxminimax.games.algebra import dot, outer
from jaxminimax.scans import Merged, scan

SHIFT = np.array([[1.0, 1.0], [0.0, 1.0]])
RNG = np.random.default_rng(0)


def reference(step, init, xs=None, *, length=None, reverse=False):
    carry, outputs = lax.scan(step, init, xs, length, reverse)
    merges = {"sum": jnp.sum, "max": jnp.max, "all": jnp.all}
    return carry, jax.tree.map(
        lambda x: merges[x.merge](x.value, axis=0) if isinstance(x, Merged) else x,
        outputs,
        is_leaf=lambda x: isinstance(x, Merged),
    )


def nonlinear(loop, rate, start, weights, y, reverse=False):
    """A loop with a constant, two carries, a counter, two inputs and every kind of output."""

    def step(carry, row):
        (state, shared, t), (weight, y) = carry, row
        error = y - state[0]
        state = 0.5 * dot(SHIFT, state) + rate * jnp.tanh(error * weight)
        shared = 0.9 * shared + weight[0] ** 2
        merged = Merged(error**2, "sum"), Merged(error, "max"), Merged(error < 2, "all")
        return (state, shared, t + 1), (shared * state, shared, Merged(weight, "sum"), *merged)

    return loop(step, (start, 1.0, 0), (weights, y), reverse=reverse)


def arguments(rounds=7):
    return [RNG.normal(size=s) for s in [(), (2,), (rounds, 2), (rounds,)]]


def batch(args, axes, size):
    def spread(x, axis):
        return np.moveaxis(np.asarray(x) + 0.1 * RNG.normal(size=(size, *x.shape)), 0, axis)

    pairs = zip(args, axes, strict=True)
    return [x if axis is None else spread(x, axis) for x, axis in pairs]


def score(outputs):
    leaves = [x for x in jax.tree.leaves(outputs) if jnp.issubdtype(x.dtype, jnp.floating)]
    return jnp.sum(jnp.sin(jnp.concatenate([x.ravel() for x in leaves])))


def assert_same(actual, expected, tolerance=1e-11):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def check(transform, *args, body=nonlinear):
    ours, plain = (jax.jit(transform(functools.partial(body, loop))) for loop in (scan, reference))
    assert_same(ours(*args), plain(*args))


def with_gradient(f):
    def scored(*args):
        outputs = f(*args)
        return score(outputs), outputs

    return jax.grad(scored, (0, 1, 2, 3), has_aux=True)


@pytest.mark.parametrize(("rounds", "reverse"), [(1, True), (7, True)])
def test_one_series(rounds, reverse):
    check(lambda f: functools.partial(f, reverse=reverse), *arguments(rounds))


@pytest.mark.parametrize("axes", [(None, None, None, 0), (0, 1, 2, 1)])
def test_batches_and_their_gradients(axes):
    check(lambda f: with_gradient(jax.vmap(f, axes)), *batch(arguments(), axes, 3))


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ((None, None, None, 1), (None, None, 0, 0)),
        ((None, None, 0, None), (None, None, None, 1)),
        ((None, None, 1, 1), (None, 0, None, 2)),
    ],
)
def test_nested_batches_and_their_gradients(inner, outer):
    args = batch(batch(arguments(), inner, 3), outer, 5)
    check(lambda f: with_gradient(jax.vmap(jax.vmap(f, inner), outer)), *args)


@pytest.mark.parametrize(("rounds", "reverse"), [(9, False), (300, True)])
def test_a_wide_batch(rounds, reverse):
    axes = (0, 1, None, 1)
    args = batch(arguments(rounds), axes, 37)
    check(lambda f: jax.vmap(functools.partial(f, reverse=reverse), axes), *args)


def test_states_that_read_each_other_get_the_old_values():
    def body(loop, y):
        def step(state, y):
            a, b, c, d, fixed = state
            return (b, a + y, 0.5 * (c - d) + a, 0.5 * (c + d) * fixed, fixed), c

        return loop(step, tuple(jnp.sin(y[:5])), y)

    check(jax.vmap, RNG.normal(size=(40, 11)), body=body)


def test_an_empty_batch_and_an_empty_loop():
    rate, start, weights, y = arguments()
    check(lambda f: jax.vmap(f, (None, None, None, 0)), rate, start, weights, y[None][:0])
    assert scan(lambda c, x: (c + x, x), 1.0, y[:0])[0] == 1


def along_rate(f):
    return lambda rate, *rest: score(f(rate, *rest)[1][:4])


def slope(f):
    return lambda rate, *rest: jax.jvp(lambda r: f(r, *rest), (rate,), (jnp.ones(()),))[1]


def inside_a_scan(f):
    def repeated(rate, *rest):
        return lax.scan(lambda r, _: (0.1 * along_rate(f)(r, *rest), None), rate, length=2)[0]

    return jax.grad(repeated)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda *a: jax.jvp(lambda *a: score(f(*a)), a, a),
        lambda f: jax.hessian(along_rate(f)),
        lambda f: jax.grad(jax.grad(along_rate(f))),
        lambda f: jax.grad(slope(along_rate(f))),
        lambda f: with_gradient(jax.checkpoint(f)),
        inside_a_scan,
    ],
    ids=["jvp", "hessian", "grad_grad", "grad_jvp", "checkpoint", "in_scan"],
)
def test_derivatives(transform):
    check(transform, *arguments())


def test_a_linear_loop_transposes():
    def smooth(loop, y):
        return loop(lambda level, y: (0.5 * level + y, level), 0.0 * y[0], y)[1]

    check(lambda f: lambda y: jax.linear_transpose(f, y)(y), arguments()[3], body=smooth)


@jax.custom_jvp
def leaky(x):
    return jnp.round(x)


leaky.defjvp(lambda primals, tangents: (leaky(*primals), 0.5 * tangents[0]))


@jax.custom_vjp
def reversed_slope(x):
    return x


reversed_slope.defvjp(lambda x: (x, None), lambda _, cotangent: (-cotangent,))


def lookups(m, y):
    table = jnp.linspace(0, 1, 50)[(9 * y + jnp.arange(2.0)).astype(int)]
    return m[(y > 0).astype(int)][None] + jnp.diag(table) + jnp.argmax(m).astype(float)


def small_arrays(m, y):
    moved = jnp.pad(m[::-1, 1:].T, ((1, 0), (0, 0))) + jnp.stack([*m], 1) * y
    masked = jnp.multiply(*lax.optimization_barrier((m + y, jnp.eye(2))))
    return moved + masked + jnp.einsum("ij,kj,k->ik", m, m, m[0]) * jnp.max(m)


def control_flow(m, y):
    m = lax.cond(y > 0, lambda: m * y, jax.checkpoint(lambda: jnp.cumsum(m.T + y, 0)))
    return scan(lambda m, k: (jnp.cos(m * y + k), None), m, jnp.arange(3.0))[0]


AWKWARD = {
    "custom_jvp": lambda m, y: leaky(m + y) + lax.stop_gradient(m) * y,
    "custom_vjp": lambda m, y: reversed_slope(m * y),
    "lookups": lookups,
    "small_arrays": small_arrays,
    "control_flow": control_flow,
    "large": lambda m, y: m + y * jnp.sum(dot(*[jnp.tile(outer(m[0], m[1]), (4, 4))] * 2)),
    "runtime_calls": lambda m, y: jnp.linalg.cholesky(dot(m, m.T) + jnp.eye(2)).at[0, 1].add(y),
    "unused": lambda m, y: 0 * y * m + 1,
}


@pytest.mark.parametrize("name", AWKWARD)
def test_any_step_is_allowed(name):
    def body(loop, y):
        return loop(lambda m, y: (jnp.tanh(AWKWARD[name](m, y)), m), jnp.asarray(SHIFT), y)

    y = RNG.normal(size=(9, 5))
    check(lambda f: jax.vmap(jax.value_and_grad(lambda y: score(f(y)))), y, body=body)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_keys_can_be_carried(generator):
    def body(loop, key):
        def step(key, _):
            key, draw = jax.random.split(key)
            return key, jax.random.uniform(draw)

        return loop(step, key, length=4)[1]

    check(jax.vmap, jax.random.split(jax.random.key(0, impl=generator), 9), body=body)


def test_mistakes_get_the_errors_of_lax_scan():
    with pytest.raises(TypeError, match="carry"):
        scan(lambda carry, x: (jnp.ones(2), x), jnp.ones(3), jnp.ones(4))
    with pytest.raises(ValueError, match="leading axis"):
        scan(lambda carry, x: (carry, x), 0.0, (jnp.ones(3), jnp.ones(4)))


@pytest.mark.parametrize("shape", ["3, 7", "b, t"])
def test_export(shape):
    *shared, y = batch(arguments(), (None, None, None, 0), 3)

    def f(loop, y):
        return jax.vmap(lambda y: nonlinear(loop, *shared[:2], outer(y, shared[1]), y))(y)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), y.dtype)
    exported = jax.export.export(jax.jit(functools.partial(f, scan)), platforms=("cpu", "cuda"))
    assert_same(exported(spec).call(y), jax.jit(functools.partial(f, reference))(y))


def test_unused_outputs_are_never_written():
    args = batch(arguments(10_000), (None, None, None, 0), 500)
    losses = jax.jit(jax.vmap(lambda *a: nonlinear(scan, *a)[1][3], (None, None, None, 0)))
    compiled = losses.lower(*args).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < args[3].nbytes / 10


def test_a_float32_sum_does_not_stall():
    with jax.enable_x64(False):
        total = jax.jit(lambda: scan(lambda c, _: (c, Merged(c, "sum")), 0.1, length=10**7)[1])()
    assert total == pytest.approx(1e6, rel=1e-6)


def test_a_wide_batch_of_float32_sums_does_not_drift():
    terms = np.linspace(0.1, 7, 40, dtype=np.float32)
    sums = jax.vmap(lambda c: scan(lambda c, _: (c, Merged(c, "sum")), c, length=10**6)[1])
    np.testing.assert_allclose(jax.jit(sums)(terms), 1e6 * terms.astype(float), rtol=2e-7)


@pytest.mark.parametrize("axis", [None, 0])
def test_cutting_a_loop_in_time_changes_no_bit(axis):
    with jax.enable_x64(False):

        def run(carry, y):
            def step(state, y):
                state = dot(SHIFT, state) * 0.3 + jnp.array([0.7, 0.11]) * (y - 1.3 * state[0])
                return state, state[0] * 1.7 + state[1]

            return scan(step, carry, y)

        y = jnp.asarray(RNG.normal(size=(49, 40)))[0 if axis is None else ...]
        run = jax.jit(
            run if axis is None else jax.vmap(run),
            compiler_options={"xla_backend_optimization_level": 3},
        )
        carry, parts = jnp.zeros((*y.shape[:-1], 2)), []
        whole = run(carry, y)[1]
        for part in jnp.split(y, [1, 2, 21], -1):
            carry, outputs = run(carry, part)
            parts.append(outputs)
    np.testing.assert_array_equal(jnp.concatenate(parts, -1), whole)
