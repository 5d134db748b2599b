"""Which host is at fault, from made-up observations."""

import pytest

from installkit.cluster import blame
from installkit.cluster.blame import RankState


@pytest.mark.parametrize(
    ("values", "odd"), [("1 1 1", ""), ("2 1 1", "a"), ("1 2", "b"), (" 1", "a"), ("1 2 3 1", "bc")]
)
def test_the_odd_ones_out(values, odd):
    assert blame.odd_ones_out(dict(zip("abcd", values.split(" "))))[1] == list(odd)


@pytest.mark.parametrize(
    ("pairs", "suspects", "blamed"),
    [("ab bc ba", "", "b"), ("ab", "", "ab"), ("ab", "b", "b"), ("ab ac ad eb ec ed", "", "ae")],
)
def test_the_hosts_behind_failed_pairs(pairs, suspects, blamed):
    assert blame.behind_failed_pairs(pairs.split(), suspects) == list(blamed)


def test_a_rank_whose_peer_died_is_a_victim():
    errors = ["Connection closed by peer", "it was killed by SIGSEGV", "ncclRemoteError", ""]
    states = {rank: RankState(0, error=error) for rank, error in enumerate(errors)}
    assert list(blame.failed_ranks(states)) == [1]


@pytest.mark.parametrize(
    ("second", "hanging"),
    [
        (RankState(100, 3, place="wait"), []),
        (RankState(50, 3, place="wait"), [1]),
        (RankState(100, 2, place="wait"), [1]),
        (RankState(100, 3, place="sleep"), [1]),
    ],
)
def test_the_rank_that_the_others_wait_for(second, hanging):
    waiting = RankState(100, 3, place="wait")
    assert list(blame.hanging_ranks({0: waiting, 1: second, 2: waiting}, 100)) == hanging
