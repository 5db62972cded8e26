import random
from datetime import UTC, datetime, timedelta

import pytest

from dbnd_like.errors import UsageError
from dbnd_like.schedules.intervals import GRANULARITIES, Timetable, parse_ticks, parse_zone

NOW = datetime(2026, 3, 4, 10, 25, 30, 5, tzinfo=UTC)  # a Wednesday


@pytest.mark.parametrize(
    ("text", "granularity", "start", "end"),
    [
        ("rate(1 hours)", "hour", "03-04 09:00", "03-04 10:00"),
        ("rate(1 hour)", None, "03-04 09:00", "03-04 10:00"),
        ("rate(10 minutes)", None, "03-04 10:10", "03-04 10:20"),
        ("rate(90 minutes)", None, "03-04 07:30", "03-04 09:00"),
        ("rate(2 hours)", "hour", "03-04 08:00", "03-04 10:00"),
        ("rate(1 hour)", "day", "03-03 00:00", "03-04 00:00"),
        ("rate(1 week)", None, "02-23 00:00", "03-02 00:00"),
        ("rate(1 month)", None, "02-01 00:00", "03-01 00:00"),
        ("@daily", None, "03-03 00:00", "03-04 00:00"),
        ("30 2 * * *", None, "03-03 02:30", "03-04 02:30"),
        ("30 2 * * *", "day", "03-03 00:00", "03-04 00:00"),
        ("30 12 * * *", "day", "03-02 00:00", "03-03 00:00"),
        ("cron(0 6 ? * 2 *)", None, "02-23 06:00", "03-02 06:00"),
        ("15m", None, "03-04 10:00", "03-04 10:15"),
    ],
)
def test_the_last_complete_interval(text, granularity, start, end):
    interval = Timetable(parse_ticks(text), granularity).last_complete(NOW)
    assert [f"{moment:%m-%d %H:%M}" for moment in interval] == [start, end]


def test_an_interval_is_complete_at_its_tick():
    tick = datetime(2026, 3, 4, 10, tzinfo=UTC)
    assert Timetable(parse_ticks("@hourly")).last_complete(tick)[1] == tick


def test_a_day_follows_the_local_clock():
    schedule = Timetable(parse_ticks("rate(1 day)"), None, parse_zone("Europe/Berlin"))
    start, end = schedule.last_complete(datetime(2026, 3, 30, 12, tzinfo=UTC))
    assert (start.hour, end - start) == (23, timedelta(hours=23))


def test_intervals_leave_no_gap_and_never_overlap_when_clocks_change():
    generator = random.Random(6)
    texts = ["10m", "7m", "1h", "5h", "6h", "1d", "2d", "30 2 * * *", "15,45 1,2 * * *", "@daily", "0 9 * * 1-5"]
    changes = {
        "Europe/Berlin": ["2026-03-29T01:00Z", "2026-10-25T01:00Z"],
        "America/New_York": ["2026-03-08T07:00Z", "2026-11-01T06:00Z"],
        "America/Havana": ["2026-03-08T05:00Z", "2026-11-01T05:00Z"],
        "Asia/Kolkata": ["2026-01-01T00:00Z"],
    }
    for _ in range(300):
        zone = generator.choice(list(changes))
        granularity = generator.choice([None, None, *GRANULARITIES])
        schedule = Timetable(parse_ticks(generator.choice(texts)), granularity, parse_zone(zone))
        now = datetime.fromisoformat(generator.choice(changes[zone])) + timedelta(minutes=generator.randint(-90, 90))
        start, end = schedule.last_complete(now)
        assert start < end <= now < schedule.following(end)[1], (schedule, now)
        assert schedule.following(start)[0] == end == schedule.boundary_from(end), (schedule, now)
        for _ in range(4):
            start, (end, due) = end, schedule.following(end)
            assert schedule.last_complete(due) == (start, end), (schedule, due)


@pytest.mark.parametrize("text", ["", "5", "rate(0 hours)", "rate(-1 hour)", "@often", "61 * * * *", "0 0 30 2 *"])
def test_what_is_no_schedule(text):
    with pytest.raises(UsageError, match=r"is not a schedule|cannot run every"):
        parse_ticks(text)
