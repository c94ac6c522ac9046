"""Prints the evaluations per CPU-second of evosax's DE or CMA-ES by batch size.

speed.py runs this in evosax's own environment. A run is one `lax.scan`, jitted and vmapped over the
batch, in JAX's default float32. Compiling is not timed. The function is a shifted, rotated
Rastrigin in 10-D, like CEC2022's f4, in plain JAX: that beats evosax's own BBOB problems.
"""

import argparse
import functools
import json
import math
import os
import time
from typing import Any


def _run(algorithm: Any, generations: int, key: Any) -> Any:
    import jax

    params, keys = algorithm.default_params, jax.random.split(key, 5)
    shift = jax.random.uniform(keys[0], (10,), minval=-4, maxval=4)
    rotation = jax.random.orthogonal(keys[1], 10)

    def rastrigin(points: Any) -> Any:
        z = (points - shift) @ rotation
        return (z * z + 10 - 10 * jax.numpy.cos(2 * math.pi * z)).sum(axis=1)

    def generation(state: Any, key: Any) -> Any:
        points, state = algorithm.ask(key, state, params)
        return algorithm.tell(key, points, rastrigin(points), state, params)[0], None

    first = jax.random.uniform(keys[2], (algorithm.population_size, 10), minval=-5, maxval=5)
    start = (first, rastrigin(first)) if hasattr(algorithm, "get_population") else (first[0],)
    state = algorithm.init(keys[3], *start, params)
    return jax.lax.scan(generation, state, jax.random.split(keys[4], generations))[0].best_fitness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=("de", "cma-es"))
    parser.add_argument("--population", type=int, required=True)
    parser.add_argument("--evaluations", type=int, required=True, help="in each timed batch")
    parser.add_argument("--batches", type=int, nargs="+", required=True)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # before XLA counts its cores
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import jax
    from evosax.algorithms import CMA_ES, DifferentialEvolution

    kind = DifferentialEvolution if options.method == "de" else CMA_ES
    algorithm, rates = kind(options.population, jax.numpy.zeros(10)), {}
    for size in options.batches:
        generations = options.evaluations // (size * options.population)
        batch = jax.jit(jax.vmap(functools.partial(_run, algorithm, generations)))
        keys, seconds = jax.random.split(jax.random.key(0), size), []
        for _ in range(3):
            began = time.process_time()
            batch(keys).block_until_ready()
            seconds.append(time.process_time() - began)
        rates[size] = generations * size * options.population / min(seconds)
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
