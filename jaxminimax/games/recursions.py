"""The papers' three backward recursions, one step each. Everything else plays their results.

Rounds count from 1, and the step for round `t` gives the coefficients of round `t - 1`.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxminimax.games.algebra import dot, outer
from jaxminimax.scans import Total


def alpha_step(v: Total, t: Array) -> tuple[Total, Array]:
    """alpha_t, of the simplex and ball games: `alpha_T = 1/T`, `alpha_{t-1} = alpha_t + alpha_t^2`.

    Theorem (Koolen, Malek and Bartlett, Efficient Minimax Strategies for Square Loss Games, 2014):
    the minimax regret is `sum alpha_t` times the squared radius of the domain in the loss's norm.

    As written the recursion stalls in float32, where `alpha^2` is lost beside `alpha`. But
    `1/alpha_{t-1} = 1/alpha_t - 1/(1 + alpha_t)`, so `v_t = 1/alpha_t - t` starts at `v_T = 0` and
    grows by `alpha_t / (1 + alpha_t) = 1/(t + 1 + v_t)`: a sum of positive terms.

    Returns:
        `v_{t-1}`, and alpha_t.
    """
    return v.plus(1 / (t + 1 + v.value)), 1 / (t + v.value)


def p_step(
    P: Float[Array, "d d"], x: Float[Array, " d"], weight: Float[Array, ""]
) -> tuple[Float[Array, "d d"], Float[Array, " d"]]:
    """P_t, of fixed-design regression: `P_T = inv(X'X)`, `P_{t-1} = P_t + P_t x_t x_t' P_t`.

    Theorem (Bartlett, Koolen, Malek, Takimoto and Warmuth, Minimax Fixed-Design Linear Regression,
    2015): predicting `x_t' P_t sum_{q<t} y_q x_q` has regret `sum y_t^2 x_t' P_t x_t` on any
    labels. That is minimax for labels in a box, if no prediction can leave the box.

    The step is the formula itself, with the round's `weight`. It holds in any coordinates, and
    `inv(P_t)` is also a sum over the rows. So `regression.design.gains` restarts it from that sum
    every few rounds, in coordinates where P is the identity, before its rounding can grow.

    Returns:
        `P_{t-1}`, and `g_t = P_t x_t`.
    """
    g = dot(x, P)
    return P + outer(weight * g, g), g


def r_step(
    A: Float[Array, "n n"], b: Float[Array, " n"], c: Float[Array, ""], u: Float[Array, " n"]
) -> tuple[Float[Array, "n n"], Float[Array, " n"]]:
    """R_t, of tracking: `R_T = inv(I + lam K)`, and with `R_t = [[A, b], [b', c]]`,

        R_{t-1} = A + (b - c u)(b - c u)' - c u u'    if c >= 0,
        R_{t-1} = A + b b' / (1 - c)                  otherwise.

    Theorem (Koolen, Malek, Bartlett and Abbasi-Yadkori, Minimax Time Series Prediction, 2015): if
    the domain bounds `|y_t + u's|` by 1, where `s` is the history, then predicting `g's` has regret
    at most `sum max(c_t, 0)`. That is minimax if no prediction can leave the domain.

    The sign of `c` says whether the adversary goes to the domain's edge, or plays our prediction.
    Splitting `c` into its two parts writes both cases as one, with no branch. `s` may be any linear
    summary of the history on which R_t is a form, so the structured games keep only a few numbers.

    Returns:
        `R_{t-1}`, and the weights `g`.
    """
    edge, inside = jnp.maximum(c, 0), jnp.minimum(c, 0)
    w = b - edge * u
    g = w / (1 - inside)
    return A + outer(w, g) - outer(edge * u, u), g
