"""python pgqueuer_worker.py CONNINFO [install]: a worker with the library's defaults."""

import asyncio
import sys

import asyncpg
from pgqueuer import AsyncpgDriver, Job, PgQueuer, Queries
from psycopg.conninfo import conninfo_to_dict


async def main() -> None:
    to = conninfo_to_dict(sys.argv[1])
    connection = await asyncpg.connect(
        host=to["host"], port=to["port"], user=to["user"], database=to["dbname"]
    )
    driver = AsyncpgDriver(connection)
    if sys.argv[2:]:
        return await Queries(driver).install()
    queuer = PgQueuer(driver)

    @queuer.entrypoint("nothing")
    async def nothing(job: Job) -> None:
        pass

    print(0, flush=True)
    await queuer.run()


asyncio.run(main())
