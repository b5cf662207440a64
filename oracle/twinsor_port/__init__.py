"""PyTorch's side of `twinsor compare CASE DUMPS`.

It pairs a port's dumps with the results of a model, and works out for each what it should be, given
the port's own earlier dumps, and how far off rounding may take it. The harness does the judging.
It uses the oracle and is no part of it, so a change here makes no golden stale.

To follow a comparison, read `comparison.py`.
"""
