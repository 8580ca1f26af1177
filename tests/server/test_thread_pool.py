import asyncio
from types import SimpleNamespace

from configsvc.server.thread_pool import SingleFlight


def test_shared_work_is_repeated_until_it_is_fresh_for_each_caller():
    flights = SingleFlight()

    async def ask(arrived):
        async def work():
            await asyncio.sleep(0)
            return SimpleNamespace(until=arrived + 1)

        return (await flights.share_fresh("key", work, arrived)).until

    async def ask_all():
        return await asyncio.gather(*map(ask, (0, 1, 2, 5)))

    assert asyncio.run(ask_all()) == [1, 1, 3, 6]


def test_a_caller_who_arrives_just_as_work_ends_starts_it_again():
    """The end is noticed one turn of the event loop later. Awaiting the ended work would never give it that turn."""

    async def scenario():
        flights, results = SingleFlight(), iter(["old", "new"])

        async def work():
            return next(results)

        first = asyncio.create_task(flights.share("key", work))
        await asyncio.sleep(0)  # The first caller starts the work, which runs next.
        await asyncio.sleep(0)
        return await flights.share("key", work), await first

    assert asyncio.run(scenario()) == ("new", "old")
