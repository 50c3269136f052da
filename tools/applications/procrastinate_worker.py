"""python procrastinate_worker.py CONNINFO [install]: a worker with the library's defaults."""

import logging
import sys

import procrastinate

logging.getLogger("procrastinate").setLevel(logging.ERROR)  # it warns of an App in __main__
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=sys.argv[1]))


@app.task(name="nothing")
async def nothing() -> None:
    pass


if sys.argv[2:]:
    with app.open():
        app.schema_manager.apply_schema()
else:
    print(0, flush=True)
    app.run_worker()
