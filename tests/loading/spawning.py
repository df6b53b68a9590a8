"""Ranks that run as processes of their own."""

import multiprocessing


def run_ranks(target, arguments):
    """Spawn `target` once for each tuple of `arguments`, wait for all, and leave none running."""
    context = multiprocessing.get_context("spawn")
    ranks = [context.Process(target=target, args=each) for each in arguments]
    try:
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join(200)
    finally:
        for rank in ranks:
            rank.kill()
