"""A made-up shop's traffic on a real server, for logs whose truth its clients know."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from random import Random
from typing import TYPE_CHECKING, Any

from sim.server.cluster import Cluster

if TYPE_CHECKING:
    import psycopg

    Connection = psycopg.Connection[Any]

#: What a log must have to show a kind of transaction rightly. No log has `LUCK`.
TEXT, TRACE, VXID, LUCK = "text", "trace", "vxid", "luck"
#: The payloads that triggers and functions make up, and what they catch, are in no log.
TRIGGERS = "triggers"
EVERYTHING = (TEXT, TRACE, VXID, LUCK, TRIGGERS)
_EITHER = "text or vxid"
CHANNELS = ("jobs", "cache", 'Odd "one", (é)')
DATABASES = ("postgres", "other")
_SCHEMA = """
CREATE TABLE jobs (id serial, note text, code int UNIQUE DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE orders (note text);
CREATE TABLE audited (id serial);
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS
  $$BEGIN PERFORM pg_notify('jobs', TG_TABLE_NAME || NEW.id); RETURN NULL; END$$;
CREATE TRIGGER announce AFTER INSERT ON jobs FOR EACH ROW EXECUTE FUNCTION announce();
CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON audited DEFERRABLE INITIALLY DEFERRED
  FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TABLE bulk (id int);
CREATE FUNCTION ring() RETURNS trigger LANGUAGE plpgsql AS
  $$BEGIN PERFORM pg_notify('cache', TG_TABLE_NAME); RETURN NULL; END$$;
CREATE TRIGGER ring AFTER INSERT ON bulk FOR EACH ROW EXECUTE FUNCTION ring();
CREATE FUNCTION undone() RETURNS void LANGUAGE plpgsql AS
  $$BEGIN NOTIFY jobs, 'undone'; RAISE 'no'; EXCEPTION WHEN OTHERS THEN NULL; END$$;
CREATE PROCEDURE twice() LANGUAGE plpgsql AS
  $$BEGIN NOTIFY jobs, '1'; COMMIT; NOTIFY jobs, '2'; ROLLBACK; NOTIFY cache, '3'; END$$;
"""
_NOTIFY = "SELECT pg_notify(%s, %s)"
#: Each is what the log needs, and the messages. %s are bound to a channel and a payload.
_KINDS: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...] = (
    ((), ("NOTIFY jobs",)),
    ((), ("notify CACHE, 'secret-{n} it''s'",)),
    ((), (_NOTIFY,)),
    ((), ("SELECT pg_catalog.pg_notify(CAST(%s AS text), %s::text)",)),
    ((), ("/* NOTIFY x; */ NOTIFY jobs, E'secret\\n{n}';\n\t-- and\r\nNOTIFY cache, $$;\n$$",)),
    ((), ("BEGIN", "INSERT INTO orders VALUES ('NOTIFY {n}')", _NOTIFY, "COMMIT")),
    ((), ("BEGIN", _NOTIFY, "SELECT 1 FROM nowhere", "COMMIT")),
    ((), ("BEGIN", _NOTIFY, "SELEC 1", "ROLLBACK")),
    ((), ("NOTIFY jobs, 'secret-{n}'; SELECT 1 / (random() * 0)::int",)),
    ((), ("BEGIN; NOTIFY jobs, '{n}'; COMMIT; SELECT * FROM nowhere",)),
    ((), ("NOTIFY jobs, '{n}'; COMMIT; NOTIFY cache, '{n}'",)),
    ((), ("NOTIFY jobs, 'a'; COMMIT; BEGIN; NOTIFY jobs, 'b'", "COMMIT")),
    ((), ("SELECT pg_notify('jobs', repeat('x', 8000))",)),
    ((), ("BEGIN", "NOTIFY cache", "BEGIN", "COMMIT AND CHAIN", _NOTIFY, "END")),
    ((), ("PREPARE p{n}(text) AS SELECT pg_notify('jobs', $1)", "EXECUTE p{n}('secret')")),
    ((), ("SELECT count(*) FROM orders", "UNLISTEN *", "NOTIFY jobs")),
    ((), ("DO $$BEGIN RAISE LOG 'statement: SELECT 1'; END$$",)),
    ((TEXT,), ("BEGIN", _NOTIFY, _NOTIFY, "COMMIT")),
    ((TEXT,), ("BEGIN", "NOTIFY cache", "SAVEPOINT s", _NOTIFY, "ROLLBACK TO s", "COMMIT")),
    ((TEXT,), ("BEGIN", "SAVEPOINT s", _NOTIFY, "ROLLBACK TO s", "COMMIT")),
    ((_EITHER,), ("BEGIN", _NOTIFY, "SAVEPOINT s", "SELECT 1/0", "ROLLBACK TO s", "COMMIT")),
    ((_EITHER,), ("BEGIN", _NOTIFY, "ROLLBACK")),
    ((_EITHER,), ("BEGIN; NOTIFY jobs, 'a'; ROLLBACK; NOTIFY jobs, 'b'",)),
    ((TRACE, TRIGGERS), ("INSERT INTO jobs (note) SELECT 'secret' FROM generate_series(1, 3)",)),
    (
        (TRACE, TRIGGERS),
        ("BEGIN", "INSERT INTO jobs (note) VALUES (%s || %s)", "NOTIFY cache", "COMMIT"),
    ),
    ((TRACE, TRIGGERS), ("INSERT INTO jobs (code) VALUES (1), (1)",)),
    ((TRACE, TRIGGERS), ("INSERT INTO jobs (note, code) VALUES (%s, 2), (%s, 2)",)),
    ((TRACE, TRIGGERS), ("BEGIN", "INSERT INTO audited DEFAULT VALUES", "COMMIT")),
    ((TRACE, TRIGGERS), ("INSERT INTO audited SELECT {n} WHERE %s::text <> %s::text",)),
    ((TRACE, TRIGGERS), ("SELECT pg_notify('cache', id::text) FROM audited GROUP BY id LIMIT 2",)),
    ((TRACE, VXID, TRIGGERS), ("CALL twice()",)),
    ((LUCK,), ("SELECT pg_notify('jobs', p) FROM unnest(string_to_array(%s || %s, '-')) p",)),
    ((LUCK,), ("INSERT INTO bulk SELECT generate_series(1, 5)",)),
    ((LUCK,), ("BEGIN", "SELECT undone()", "NOTIFY cache", "COMMIT")),
    ((LUCK,), ("SELECT undone()",)),
)


class Shop:
    """Clients that take turns. `notifications` and `deliveries` are counted once it has closed."""

    def __init__(self, cluster: Cluster, seed: int = 1) -> None:
        self.cluster = cluster
        self.notifications = self.deliveries = self.listeners = 0
        self._random = Random(seed)
        self._listeners: list[Connection] = []

    def create(self) -> None:
        """Once for a cluster, before the start that logs."""
        for database in DATABASES:
            self.cluster.connect(database, superuser=True).execute(_SCHEMA)

    def connect(self, database: str = DATABASES[0]) -> Connection:
        return self.cluster.connect(database, superuser=True)

    def listen(
        self, *channels: str, database: str = DATABASES[0], witness: bool = False
    ) -> Connection:
        from psycopg import sql

        def count(_: object) -> None:
            self.deliveries += 1
            self.notifications += witness

        connection = self.connect(database)
        connection.add_notify_handler(count)
        for channel in channels:
            connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
        self._listeners.append(connection)
        self.listeners += 1
        return connection

    def run(self, turns: int, shown: Collection[str], pause: float = 0.004) -> None:
        """Every kind of transaction that such a log can show, as listeners come and go."""
        random = self._random
        for database in DATABASES:
            self.listen(*CHANNELS, database=database, witness=True)
        for number in range(8):
            self.listen(CHANNELS[number] if number < 3 else f"user_{number}")
        writers = [self.connect(), self.connect(), self.connect(DATABASES[1])]
        known = {*shown, *[_EITHER] * (TEXT in shown or VXID in shown)}
        turn: list[Callable[[Connection, int], None]] = [
            self._sender(messages) for needs, messages in _KINDS if known.issuperset(needs)
        ]
        turn += [self._churn] * 3 + [self._pipeline] * (VXID in shown or TRACE in shown)
        if TEXT in shown and (VXID in shown or TRACE in shown):
            turn += [self._risky_pipeline] * 3 + [self._bad_bind, self._array]
        random.shuffle(turn)
        for number in range(turns):
            turn[number % len(turn)](random.choice(writers), number)
            time.sleep(pause * 2 * random.random())

    def _sender(self, messages: tuple[str, ...]) -> Callable[[Connection, int], None]:
        import psycopg

        def send(connection: Connection, number: int) -> None:
            values = self._random.choice(CHANNELS), f"secret-{number} é'\n, $3 = NULL"
            for text in messages:
                bound = values if "%s" in text else None
                prepare = bool(bound) and self._random.random() < 0.3
                with suppress(psycopg.ProgrammingError, psycopg.DataError, psycopg.IntegrityError):
                    connection.execute(text.format(n=number).encode(), bound, prepare=prepare)

        return send

    def _pipeline(self, connection: Connection, number: int) -> None:
        """Three executes and one Sync."""
        rows = [("jobs", f"secret-{number}-{each}") for each in range(3)]
        connection.cursor().executemany(_NOTIFY, rows)

    def _risky_pipeline(self, connection: Connection, number: int) -> None:
        """Equal notifications, and half of the time an error, before one Sync."""
        import psycopg

        last = self._random.choice(("SELECT 1 / g FROM generate_series(0, 0) g", "SELECT 1"))
        with suppress(psycopg.DataError), connection.pipeline():
            for _ in range(3):
                connection.execute(_NOTIFY, ("jobs", "wake"))
            connection.execute(last)

    def _bad_bind(self, connection: Connection, number: int) -> None:
        import psycopg

        for divisor in (1, 0):
            with suppress(psycopg.DataError):
                connection.execute("SELECT pg_notify('jobs', %s), 1 / %s", (str(number), divisor))

    def _array(self, connection: Connection, number: int) -> None:
        payloads = [f"secret-{number}-{each}" for each in range(6)]
        connection.execute("SELECT pg_notify('cache', p) FROM unnest(%s::text[]) p", [payloads])

    def _churn(self, _: Connection, number: int) -> None:
        choice = self._random.randrange(4)
        others = self._listeners[len(DATABASES) :]
        if choice == 0 or not others:
            self.listen(self._random.choice(CHANNELS))
        elif choice == 1:
            self._leave(self._random.choice(others))
        else:
            text = "UNLISTEN jobs" if choice == 2 else "UNLISTEN *; LISTEN cache"
            self._random.choice(others).execute(text.encode())

    def _leave(self, listener: Connection) -> None:
        listener.execute("SELECT 1")  # its reply comes after all that it is owed
        self._listeners.remove(listener)
        self.cluster.disconnect(listener)
        time.sleep(0.05)  # for the backend to log its exit

    def close(self) -> None:
        time.sleep(0.1)
        for listener in self._listeners:
            listener.execute("SELECT 1")
        self.cluster.stop()
