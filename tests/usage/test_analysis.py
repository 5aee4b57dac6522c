from datetime import timedelta

import pytest

from tests.support.usage import NOW, ago, queued, running, spot, summary
from trainsleuth.model.job import Job, Resources, Role


def dumped(rows):
    return [row.model_dump() for row in rows]


def keys(notes):
    return [note.key.rpartition(".")[2] for note in notes]


def test_what_is_held_now_is_totalled_however_old():
    result = summary(
        [
            running(8, hours=24 * 90),
            running(1, type="notebook", pool="dev"),
            running(0, user="bo"),
            running(4, user=None, user_id="2001", type="service"),
            running(16, user="bo", phase="starting"),
            queued(64, user="cy"),
            spot(user="di"),
        ]
    )
    assert dumped(result.by_user) == [
        {"user": "bo", "gpus": 16, "jobs": 2},
        {"user": "ana", "gpus": 9, "jobs": 2},
        {"user": "2001", "gpus": 4, "jobs": 1},
    ]
    assert [(row.pool, row.gpus) for row in result.by_pool] == [("main", 28), ("dev", 1)]
    assert [(row.type, row.gpus) for row in result.by_type] == [("training", 24), ("service", 4), ("notebook", 1)]
    assert (dict(result.held), dict(result.queued), result.ended) == (
        {"gpus": 29, "jobs": 5},
        {"gpus": 64, "jobs": 1},
        1,
    )


def test_a_partly_placed_job_and_one_kept_after_its_end_hold_gpus():
    result = summary([queued(32, gpus_held=8), spot(submitted=400, gpus_held=8)])
    assert (result.held.gpus, result.queued.gpus, result.ended) == (16, 24, 0)


def test_a_user_known_by_id_in_one_record_is_one_user():
    result = summary([running(user_id="7"), running(user=None, user_id="7")])
    assert dumped(result.by_user) == [{"user": "ana", "gpus": 16, "jobs": 2}]


def test_what_cannot_be_counted_is_said_and_is_not_zero():
    result = summary([running(None, user="bo"), running(8), running(phase="unknown", status="Odd")])
    assert [(row.user, row.gpus) for row in result.by_user] == [("ana", 8), ("bo", None)]
    assert keys(result.notes) == ["unknown_gpus", "unknown_state"]


def test_zeros_beside_unknown_figures_are_no_total_of_zero():
    result = summary([running(None, preemptible=True), running(0), queued(8, preemptible=True)])
    assert (result.held.gpus, result.idle.gpu_hours) == (None, None)


def test_an_instance_of_no_named_type_is_described_by_its_gpus():
    (task,) = summary([running(32, pods=4, gpu_type="A100")]).tasks
    assert (task.instances, task.instance_type) == (4, "8 A100")


def test_running_time_excludes_queueing():
    again = running(hours=10, running_seconds=1800)
    thrown_back = running(hours=10, phase="queued", first_preempted_at=ago(9))
    times = [summary([each]).tasks[0].running_seconds for each in (running(), spot(), again, thrown_back, queued())]
    assert times == [5 * 3600, 2 * 3600, 1800, 3600, None]


@pytest.mark.parametrize(
    ("filters", "names", "notes"),
    [
        ({"user": "ANA"}, ["a", "c"], []),
        ({"user": "42"}, ["b"], []),
        ({"pool": "q-2"}, ["b"], []),
        ({"pool": "research"}, ["c"], []),
        ({"workload_type": "notebook"}, ["c"], []),
        ({"region": "east"}, ["a", "c"], []),
        ({"user": "ana", "pool": "second"}, [], []),
        ({"user": "an"}, [], ["no_match"]),
        ({"cluster": "hydra"}, ["a", "b", "c"], ["no_place"]),
    ],
)
def test_filters(filters, names, notes):
    items = [
        running(8, name="a", region="east"),
        running(4, name="b", region="west", user="bo", user_id="42", pool="second", pool_id="q-2"),
        running(1, name="c", type="notebook", namespace="research"),
    ]
    result = summary(items, **filters)
    assert ([task.name for task in result.tasks], keys(result.notes)) == (names, notes)


def test_a_queued_job_is_shown_who_holds_its_pool_whatever_the_filters():
    job = Job(platform="pai", id="mine", phase="queued", pool_id="q-1")
    job.roles = [Role(name="worker", pods=2, per_pod=Resources(gpu=8))]
    pool = {"pool": "main", "pool_id": "q-1"}
    items = [
        queued(16, id="mine", gpus_held=8, **pool),
        running(16, percent=2, user="bo", **pool),
        running(8, percent=90, preemptible=True, **pool),
        running(0, user="cpu-only", **pool),
        running(32, user="other-kind", in_the_way=False, **pool),
        running(4, pool="elsewhere", in_the_way=True),
        running(64, pool="elsewhere"),
        queued(8, **pool),
    ]
    waiting = summary(items, waiting=job, user="nobody").waiting
    assert [(row.user, row.gpus) for row in waiting.by_user] == [("bo", 16), ("ana", 12)]
    assert (waiting.pool, waiting.gpus, waiting.gpus_under_threshold, waiting.gpus_preemptible) == ("main", 16, 16, 8)
    assert dict(waiting.also_queued) == {"gpus": 8, "jobs": 1}


def test_the_holders_of_public_resources_are_unknown():
    waiting = summary([running(pool=None)], waiting=Job(platform="pai", id="mine", phase="queued")).waiting
    assert (waiting.holders_visible, waiting.held.gpus) == (False, None)


def test_low_tasks_rank_by_measured_waste_with_the_checks_of_their_type():
    items = [
        running(1, hours=100, percent=0, history=[0] * 101, type="notebook", name="forgotten"),
        running(16, hours=50, percent=10, history=[90] * 47 + [10] * 3, name="stalled"),
        running(4, hours=500, percent=5, type="service", name="no-history"),
        running(64, percent=85),
    ]
    low = summary(items).low_utilisation
    assert [(t.name, t.gpu_hours_wasted, t.low_seconds / 3600, t.onset_known, t.checks) for t in low.tasks] == [
        ("forgotten", 100, 100, True, ["active", "size"]),
        ("stalled", 43.2, 3, True, ["active", "input", "size", "communication"]),
        ("no-history", 3.48, 3300 / 3600, False, ["active", "size", "replicas"]),
    ]
    assert (low.jobs, low.gpus, low.gpu_hours_wasted, low.measured) == (3, 21, 146.68, 4)


def test_waste_is_not_counted_across_a_hole_in_the_samples():
    task = running(1, hours=100, percent=0, history=[0] * 100)
    task.gpu_history = task.gpu_history[:50] + task.gpu_history[-5:]
    (found,) = summary([task]).low_utilisation.tasks
    assert (found.gpu_hours_wasted, found.onset_known) == (4, False)


@pytest.mark.parametrize(
    ("task", "jobs", "counted_as"),
    [
        (running(), None, "unmeasured"),
        (running(percent=0, measured_at=ago(1)), None, "unmeasured"),
        (running(percent=0, hours=0.3), None, "too_new"),
        (running(percent=0, measured_seconds=0), None, "too_new"),
        (running(percent=8, gpu_utilisation_latest=95), 0, "measured"),
        (running(percent=20), 0, "measured"),
        (running(percent=0), 1, "measured"),
    ],
)
def test_only_enough_recent_samples_make_a_task_low(task, jobs, counted_as):
    low = summary([task, running(0, percent=0)]).low_utilisation
    assert (low.jobs, getattr(low, counted_as)) == (jobs, 1)


def test_the_threshold_can_be_chosen():
    assert [summary([running(percent=35)], threshold=each).low_utilisation.jobs for each in (20, 50)] == [0, 1]


def test_the_idle_figures():
    result = summary(
        [
            spot(100, ran=1, preempted=True),
            spot(90, ran=4, preempted=True, gpus=2),
            spot(80, ran=10, preempted=True, first_preempted_at=ago(77)),
            running(4, hours=5, preemptible=True, preempted=False),
            queued(preemptible=True),
            # Not counted: submitted earlier, not preemptible, and no task.
            spot(171, ran=3),
            spot(preemptible=False),
            running(type="service", preemptible=True),
        ]
    )
    assert result.idle.model_dump() == {
        "submitted": 5,
        "gpu_hours": 8 + 8 + 80 + 20,
        "mean_runtime_seconds": 5 * 3600,
        "first_preemption_p50_seconds": 2 * 3600,
        "preempted": 3,
        "preemption_rate": 0.6,
    }
    assert [note.values for note in result.idle_details.notes] == [{"count": 1}, {"count": 1, "hours": 8}]


def test_no_idle_tasks_have_no_mean_and_no_rate():
    assert list(summary([running()]).idle.model_dump().values()) == [0, 0, None, None, 0, None]


def test_records_that_cannot_tell_give_unknown_and_not_zero():
    result = summary([spot(preempted=None, gpus=None)])
    assert (result.idle.gpu_hours, result.idle.preempted, result.idle.preemption_rate) == (None, None, None)
    assert keys(result.idle_details.notes) == ["unknown_hours", "unknown_preempted"]
    undated = summary([queued(preemptible=True, created_at=None)])
    assert keys(undated.idle_details.notes) == ["undated"]
    untimed = summary([spot(preempted=True, first_preempted_at=None)])
    assert (untimed.idle.first_preemption_p50_seconds, keys(untimed.idle_details.notes)) == (None, ["unknown_time"])


def test_the_period_can_end_in_the_past():
    result = summary([spot(100), spot(10), running()], until=ago(48))
    assert (result.idle.submitted, result.ended, result.held.jobs) == (1, 1, 1)


def test_the_trend_places_tasks_by_submission():
    items = [spot(160, ran, True) for ran in (1, 2, 6)] + [spot(5), queued(preemptible=True, created_at=NOW)]
    details = summary(items).idle_details
    assert [point.submitted for point in details.trend] == [3, *[0] * 12, 2]
    assert [(p.first_preemption_mean_seconds, p.first_preemption_p50_seconds) for p in details.trend[:2]] == [
        (3 * 3600, 2 * 3600),
        (None, None),
    ]
    assert details.trend[1].start - details.trend[0].start == timedelta(seconds=details.trend_step_seconds)


@pytest.mark.parametrize("days", [0.1, 1, 7, 30, 365, 20_000])
def test_any_period_has_a_trend_of_few_steps(days):
    trend = summary([spot(1.5, ran=0.1)], days=days).idle_details.trend
    assert len(trend) <= 16
    assert sum(point.submitted for point in trend) == 1


def half(submitted, count, ran, preempted=0):
    return [spot(submitted, ran, number < preempted) for number in range(count)]


@pytest.mark.parametrize(
    ("items", "holds"),
    [
        (half(150, 10, 4, 3) + half(50, 10, 4, 3), [False, False, False]),
        (half(150, 10, 4) + half(50, 20, 2), [True, False, False]),
        (half(150, 10, 4) + half(50, 20, 4), [False, False, False]),
        (half(150, 10, 4, 3) + half(50, 10, 3, 6), [False, True, False]),
        (half(150, 10, 4, 3) + half(50, 10, 5, 6), [False, False, False]),
        (half(150, 10, 4, 1) + half(50, 10, 3, 6), [False, None, False]),
        (half(150, 10, 1) + half(50, 8, 1) + half(50, 2, 40), [False, False, True]),
        (half(150, 1, 4) + half(50, 3, 1), [None, None, None]),
    ],
)
def test_the_three_readings(items, holds):
    assert [reading.holds for reading in summary(items).idle_details.readings] == holds


def test_a_partial_listing_is_not_read_as_a_rise():
    result = summary(half(150, 10, 4) + half(50, 20, 2), listing={"complete": False})
    assert result.partial
    assert [reading.holds for reading in result.idle_details.readings[:2]] == [None, None]


def test_users_far_above_the_others_are_marked_and_come_first():
    items = [spot(user=user, gpus=2, pods=2) for user in ("a", "b", "c") for _ in range(2)]
    items += [spot(user="many", gpus=0) for _ in range(12)] + [spot(user="large", gpus=64, cpus=96)]
    users = summary(items).idle_details.users
    assert [(each.user, each.tasks, each.pods, each.gpus_requested, each.outlier) for each in users[:3]] == [
        ("large", 1, 1, 64, ["gpus_requested"]),
        ("many", 12, 12, 0, ["tasks"]),
        ("a", 2, 4, 4, []),
    ]
