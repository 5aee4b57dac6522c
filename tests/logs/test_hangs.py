from tests.support.logs import BANNER, PEER_LOST, crash, steps, torchrun_end, watchdog


def node(offset, silent=()):
    """Two ranks that time out, unless they are silent."""
    ranks = (offset, offset + 1)
    codes = [-15 if rank in silent else -6 for rank in ranks]
    waiting = [watchdog(rank) for rank in ranks if rank not in silent]
    return [BANNER, *waiting, *(torchrun_end(codes, first=codes.index(-6), offset=offset) if waiting else [])]


def counts(rank, enqueued, completed):
    return (
        f"[rank{rank}]:[E302 10:00:00.2 ProcessGroupNCCL.cpp:1785] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] "
        "Received a dump signal due to a collective timeout from rank 0. "
        f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
    )


def test_the_rank_that_did_not_time_out_is_the_one_waited_for(diagnose):
    verdict = diagnose(a=node(0), b=node(2, silent=[3]), c=node(4))

    assert (verdict["cause"], verdict["basis"]) == ("runtime.collective_mismatch", "inferred")
    assert (verdict["rank"], verdict["culprit"]["pod"]) == (3, "b")


def test_several_silent_ranks_are_listed_and_none_is_blamed(diagnose):
    verdict = diagnose(a=node(0, silent=[1]), b=node(2, silent=[3]))

    assert (verdict["cause"], verdict["culprit"]) == ("network.collective_timeout", None)
    assert "Ranks 1, 3 reported nothing." in verdict["report"]


def test_a_wholly_silent_pod_is_named_without_a_rank(diagnose):
    verdict = diagnose(a=node(0), b=node(2, silent=[2, 3]), c=node(4))

    assert (verdict["cause"], verdict["rank"], verdict["culprit"]["pod"]) == ("network.collective_timeout", None, "b")


def test_a_rank_missing_from_an_excerpt_is_not_silent(diagnose):
    assert diagnose([watchdog(rank) for rank in (0, 1, 3)])["culprit"] is None


def test_a_silent_rank_is_not_blamed_while_another_node_s_log_is_absent(diagnose):
    verdict = diagnose(a=node(0), c=node(4, silent=[5]))

    assert (verdict["cause"], verdict["culprit"]) == ("network.collective_timeout", None)


def test_the_rank_whose_count_lags_is_named(diagnose):
    log = [watchdog(0), watchdog(1), counts(0, 78, 76), counts(1, 77, 76), counts(2, 76, 76)]

    verdict = diagnose(log)

    assert (verdict["cause"], verdict["rank"]) == ("runtime.collective_mismatch", 2)
    assert "Rank 2 had enqueued 76 collectives" in verdict["report"]


def test_the_rank_in_another_collective_is_named(diagnose):
    verdict = diagnose([watchdog(0), watchdog(1, operation="BROADCAST", size=1), watchdog(2), watchdog(3)])

    assert verdict["rank"] == 1
    assert "Rank 1 was in `BROADCAST #77 1`, while 3 other ranks were in `ALLREDUCE #77 1024`." in verdict["report"]


def test_two_ranks_that_disagree_show_no_culprit(diagnose):
    verdict = diagnose([watchdog(0), watchdog(1, operation="BROADCAST")])

    assert (verdict["cause"], verdict["culprit"]) == ("runtime.collective_mismatch", None)


def test_a_line_that_was_cut_short_is_no_disagreement(diagnose):
    cut = watchdog(2).partition("24, NumelOut")[0]

    assert diagnose([watchdog(0), watchdog(1), cut])["cause"] == "network.collective_timeout"


def test_what_only_one_pod_printed_is_shown_when_nothing_else_explains_the_failure(diagnose):
    logs = {f"pod-{n}": [f"listening on 10.0.0.{n}", *crash(n, PEER_LOST)] for n in range(6)}
    logs["pod-0"] = [*steps(1, 3), *logs["pod-0"]]
    logs["pod-4"].insert(1, "shard cache went cold")

    verdict = diagnose(**logs)

    assert verdict["distinctive_lines"] == [{"source": "pod-4.log", "line": 2, "text": "shard cache went cold"}]


def test_collectives_of_different_process_groups_are_not_compared(diagnose):
    def in_group(rank, group, size):
        status = f"[rank{rank}]:[E302 10:00:00.2 ProcessGroupNCCL.cpp:2168] [PG ID 2 PG GUID {group} Rank 0] "
        return [watchdog(rank, size=size), status + "last enqueued work: 77, last completed work: 76"]

    verdict = diagnose([*in_group(0, 5, 64), *in_group(1, 5, 64), *in_group(2, 9, 32)])

    assert (verdict["cause"], verdict["culprit"]) == ("network.collective_timeout", None)


def test_a_vanished_pod_with_one_rank_gives_that_rank(diagnose):
    def survivor(rank):
        return [*crash(rank, PEER_LOST), *torchrun_end([1], first=0, offset=rank)]

    verdict = diagnose(a=survivor(0), b=survivor(1), c=[BANNER], d=survivor(3))

    assert (verdict["cause"], verdict["rank"], verdict["culprit"]["pod"]) == ("network.peer_lost", 2, "c")
