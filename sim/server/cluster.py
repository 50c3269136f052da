"""A throw-away PostgreSQL cluster: a temporary directory, a Unix socket, and nothing left."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO, TypedDict

from sim.base.errors import InputError, NoVerdict
from sim.server.build import Build, environment
from sim.server.interrupts import exit_on_termination, uninterrupted

if TYPE_CHECKING:
    import psycopg

SUPERUSER = "postgres"
CLIENT = "client"  # the role of a scenario's sessions: it can run no program and open no file
PORT = 5432  # only the socket's name
PATIENCE = 120  # seconds for initdb, a start or a stop
_LONGEST_SOCKET_DIR = 100 - len(f"/.s.PGSQL.{PORT}")  # sun_path has 104 bytes on macOS
_DEFAULTS = {
    "autovacuum": "off", "jit": "off", "restart_after_crash": "off", "log_line_prefix": "%p ",
    "max_logical_replication_workers": 0,  # or pg_stat_activity has a launcher that none may end
}  # fmt: skip
_CRASH = re.compile(r"TRAP: .*|PANIC: .*|terminated by signal .*")

# Outlives us if we are killed outright: its standard input then ends. $1 is the directory.
_CLEANUP = """
read -r _
read -r pid < "$1/data/postmaster.pid" && kill -QUIT "${pid#-}"
sleep 1
rm -rf "$1"
"""


class _User(TypedDict, total=False):
    user: int
    group: int
    extra_groups: list[int]


class Cluster:
    """`with Cluster(bin_dir) as cluster:` runs initdb; `cluster.start()` then runs the server.

    Each start has an empty notify queue, so one cluster can serve many runs. Settings given
    here are trusted; a scenario's go through `sim.scenario.harmless` first.
    """

    _parents: tuple[str | Path | None, ...] = (None, "/tmp")  # of its directory; None is TMPDIR
    _initdb_options: tuple[str, ...] = ()

    def __init__(self, bin_dir: str | Path) -> None:
        if os.name != "posix":
            raise NoVerdict("a real server needs Unix sockets and signals; on Windows use WSL")
        self.build = Build.at(bin_dir)
        try:
            import psycopg  # noqa: F401
        except ImportError:
            raise NoVerdict(
                "a real server needs psycopg: in a clone, pip install '.[postgres]'"
            ) from None
        #: Added to the environment of the server's programs.
        self.variables: dict[str, str] = {}
        self._user = _unprivileged_user()
        self._postmaster: subprocess.Popen[bytes] | None = None
        self._connections: set[psycopg.Connection[Any]] = set()
        self._databases: dict[str, str] = {}
        self._renewed: dict[str, str] = {}  # the databases of a run with a schema
        self._owner = CLIENT  # of what is in those
        self._serial = count(1)
        self._lent: set[str] = set()
        self._cleanup = ExitStack()
        self._signals = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._signals.enter_context(exit_on_termination())
            with uninterrupted():
                self._make_directory()
            self._initdb()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._signals, uninterrupted(), self._cleanup:
            self.stop(signal.SIGQUIT)

    def start(self, settings: Mapping[str, object] | None = None) -> None:
        """Start the server, or start it again, and wait until it takes connections."""
        self.stop()
        fixed = {
            "listen_addresses": "",
            "unix_socket_directories": f'"{self.directory}"',
            "port": PORT,
        }
        options = [f"--{k}={v}" for k, v in {**_DEFAULTS, **(settings or {}), **fixed}.items()]
        with open(self._log, "wb") as log, uninterrupted():
            self._postmaster = self._spawn("postgres", "-D", self._data, *options, output=log)
        deadline = time.monotonic() + PATIENCE
        while not self._ready():
            if self._postmaster.poll() is not None:
                raise self._refusal(settings or {})
            if time.monotonic() > deadline:
                raise NoVerdict(f"the server did not start within {PATIENCE} s{self._last_words()}")
            time.sleep(0.002)

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """Close every connection and shut down: fast by default, immediate with SIGQUIT."""
        while self._connections:
            self._connections.pop().close()
        if self._postmaster:
            self._postmaster.send_signal(how)
            try:
                self._postmaster.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                _kill(self._postmaster)
            self._postmaster = None

    def prepare(self, databases: Iterable[str] = ()) -> None:
        """Create the client role and the databases, with the table that writes go to."""
        self.renew(())
        for name in ("postgres", *databases):
            if name in self._databases:
                continue
            # Numbered, so that a scenario may call its databases anything, even template0.
            actual = f"db{len(self._databases)}" if self._databases else name
            with self.connect(superuser=True) as admin:
                create = f"DATABASE {actual}" if self._databases else f"ROLE {CLIENT} LOGIN"
                admin.execute(f"CREATE {create}")
            self._databases[name] = actual
            with self.connect(name, superuser=True) as admin:
                admin.execute("CREATE TABLE stand_in (at timestamptz DEFAULT now())")
                admin.execute(f"GRANT SELECT, INSERT ON stand_in TO {CLIENT}")

    def renew(self, databases: Iterable[str]) -> None:
        """Until the next `prepare`, these names are empty databases that a new role may fill.

        No superuser enters them again, so nothing put there can ever run with its rights.
        """
        old, self._renewed = self._renewed, {name: f"own{next(self._serial)}" for name in databases}
        if not (old or self._renewed):
            return
        self._owner = f"notifysim_owner{next(self._serial)}"
        with self.administer("postgres") as admin:
            admin.execute(f"CREATE ROLE {self._owner} LOGIN")
            for actual in old.values():
                admin.execute(f"DROP DATABASE {actual} WITH (FORCE)")
            for actual in self._renewed.values():
                admin.execute(f"CREATE DATABASE {actual}")
                admin.execute(f"GRANT ALL ON DATABASE {actual} TO {self._owner}")
                with self.administer(actual) as inside:
                    inside.execute(f"ALTER SCHEMA public OWNER TO {self._owner}")

    def lend_role(self, name: str) -> bool:
        """Make a role with no rights, which that new role may become. False if it exists."""
        from psycopg import Error, sql

        if name == CLIENT or name.startswith("notifysim"):  # ours, now or later
            return False
        with self.administer("postgres") as admin:
            try:
                if name not in self._lent:
                    admin.execute(sql.SQL("CREATE ROLE {}").format(sql.Identifier(name)))
            except Error:
                return False
            self._lent.add(name)
            roles = sql.Identifier(name), sql.Identifier(self._owner)
            admin.execute(sql.SQL("GRANT {} TO {}").format(*roles))
        return True

    def conninfo(self, database: str = "postgres", *, superuser: bool = False) -> str:
        """For libpq, psql or pgbench. Without `superuser`, call `prepare` first."""
        if database in self._renewed and not superuser:
            return self._conninfo(self._renewed[database], self._owner)
        actual = self._databases.get(database, "postgres")
        return self._conninfo(actual, SUPERUSER if superuser else CLIENT)

    def _conninfo(self, actual: str, role: str) -> str:
        from psycopg.conninfo import make_conninfo

        return make_conninfo(
            host=str(self.directory),
            port=PORT,
            dbname=actual,
            user=role,
            client_encoding="UTF8",
            passfile=str(self.directory / "no-passwords"),
        )

    def connect(
        self,
        database: str = "postgres",
        *,
        superuser: bool = False,
        settings: Mapping[str, str] | None = None,
    ) -> psycopg.Connection[Any]:
        """A connection in autocommit mode, closed at the next stop."""
        known = database in self._databases or database in self._renewed
        if not known and not (superuser and database == "postgres"):
            self.prepare([database])
        options = (f"-c{name}={''.join(value.split())}" for name, value in (settings or {}).items())
        return self.connect_to(self.conninfo(database, superuser=superuser), " ".join(options))

    @property
    def databases(self) -> list[str]:
        """As the server names them, the templates included."""
        return ["template0", "template1", *self._databases.values(), *self._renewed.values()]

    def administer(self, actual: str) -> psycopg.Connection[Any]:
        """As the superuser, to a database under the server's name for it."""
        return self.connect_to(self._conninfo(actual, SUPERUSER))

    def connect_to(self, conninfo: str, options: str = "") -> psycopg.Connection[Any]:
        import psycopg

        try:
            with without_libpq_variables():
                connection = psycopg.connect(conninfo, autocommit=True, options=options)
        except psycopg.OperationalError as error:
            raise self.failure(f"cannot connect to the server: {error}") from None
        self._connections.add(connection)
        return connection

    def disconnect(self, connection: psycopg.Connection[Any]) -> None:
        self._connections.discard(connection)
        connection.close()

    def log(self) -> str:
        """What the server has logged since its last start. Each line begins with a PID."""
        return self._log.read_bytes().decode(errors="replace")

    def follow_log(self) -> TextIO:
        """Each read() gives what has been logged since the last."""
        return self._log.open(errors="replace", encoding="utf-8", newline="")

    def crash(self, patience: float = 0) -> str:
        """What the log says of a crash, if anything. The postmaster needs a moment to see one."""
        deadline = time.monotonic() + patience
        while not (found := _CRASH.search(self.log())) and time.monotonic() < deadline:
            time.sleep(0.02)
        return re.sub(r", PID: \d+", "", found[0])[:300] if found else ""

    def failure(self, what: str) -> NoVerdict:
        """The error for a lost connection, with the log's account of any crash."""
        if self._postmaster:
            with suppress(subprocess.TimeoutExpired):
                self._postmaster.wait(0.5)  # after a crash it logs the cause and exits
        return NoVerdict(" ".join(what.split()) + self._last_words())

    def _make_directory(self) -> None:
        # TMPDIR may be too long for a socket's path, or closed to the user we become.
        for parent in self._parents:
            try:
                self.directory = Path(tempfile.mkdtemp(prefix="notifysim-", dir=parent)).resolve()
            except OSError as error:
                raise NoVerdict(f"cannot make a temporary directory: {error}") from None
            self._cleanup.callback(shutil.rmtree, self.directory, ignore_errors=True)
            if self._user:
                os.chown(self.directory, self._user["user"], self._user["group"])
            path = os.fsencode(self.directory)
            plain = len(path) <= _LONGEST_SOCKET_DIR and not re.search(rb'[",]', path)
            if plain and self._user_can("-w", self.directory):
                break
        self._data, self._log = self.directory / "data", self.directory / "log"
        cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANUP, "notifysim-cleanup", self.directory],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            cwd="/", start_new_session=True, **self._user,
        )  # fmt: skip
        self._cleanup.enter_context(cleaner)
        self._cleanup.callback(_kill, cleaner)

    def _user_can(self, test: str, path: Path) -> bool:
        command = ["/bin/sh", "-c", f'test {test} "$0"', str(path)]
        return not self._user or subprocess.call(command, cwd="/", **self._user) == 0

    def _initdb(self) -> None:
        original = self.build.bin_dir
        try:
            if not self._user_can("-x", original / "postgres"):
                self.build = self.build.copied_to(self.directory / "install")
                # Its links are root's files, which the server's user could not remove.
                for folder, _, _ in os.walk(self.directory / "install"):
                    os.chown(folder, self._user["user"], self._user["group"])
        except (OSError, subprocess.SubprocessError) as error:
            raise NoVerdict(
                f"PostgreSQL will not run as root, other users cannot reach {original}, "
                f"and a copy did not help ({error}); run as an ordinary user, or install it "
                "where every user can reach it"
            ) from None
        with open(self._log, "wb") as log, uninterrupted():
            initdb = self._spawn(
                "initdb", "-D", self._data, "-U", SUPERUSER, "--auth-local=trust",
                "--auth-host=reject", "--encoding=UTF8", "--locale=C", "--no-sync",
                *self._initdb_options, output=log,
            )  # fmt: skip
            self._cleanup.callback(_kill, initdb)
        with suppress(subprocess.TimeoutExpired):
            initdb.wait(PATIENCE)
        if initdb.returncode != 0:
            raise NoVerdict(f"initdb failed{self._last_words()}")

    def _copy_data(self, source: Path) -> None:
        """In place of initdb, from the data directory of a cluster that was never started."""
        shutil.copytree(source, self._data, copy_function=shutil.copy)
        for each in (self._data, *self._data.rglob("*")) if self._user else ():
            os.chown(each, self._user["user"], self._user["group"])

    def _spawn(self, program: str, *arguments: str | Path, output: Any) -> subprocess.Popen[bytes]:
        env = environment() | self.variables
        if self.build.lib_dir:
            env["LD_LIBRARY_PATH"] = str(self.build.lib_dir)
        try:
            # In a session of its own, so that Ctrl-C reaches us alone and we stop it in order.
            return subprocess.Popen(
                [self.build.bin_dir / program, *arguments],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env,
                cwd=self.directory, start_new_session=True, **self._user,
            )  # fmt: skip
        except OSError as error:
            raise NoVerdict(f"cannot run {program}: {error}") from None

    def _ready(self) -> bool:
        """As pg_ctl decides it, from the last line of postmaster.pid."""
        assert self._postmaster
        try:
            lines = (self._data / "postmaster.pid").read_bytes().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) > 7 and lines[7].strip() == b"ready" and self._postmaster.poll() is None

    def _refusal(self, settings: Mapping[str, object]) -> Exception:
        version = f"PostgreSQL {self.build.version}"
        for name in settings:
            if f'unrecognized configuration parameter "{name}"' in self.log():
                since = "; it came with 17" if name.endswith(("_queue_pages", "_buffers")) else ""
                return InputError(f"{version} has no setting {name}{since}")
            if match := re.search(rf'FATAL: +(.*"{re.escape(name)}".*)', self.log()):
                return InputError(f"{version} refuses a setting: {match[1]}")
        return NoVerdict(f"{version} did not start{self._last_words()}")

    def _last_words(self) -> str:
        lines = [line for line in self.log().splitlines() if line.strip()]
        grave = re.compile(r"FATAL|PANIC|TRAP|error|terminated by|exited with")
        chosen = [line for line in lines if grave.search(line)] or lines
        return "".join(f"\n  {line[:200]}" for line in chosen[-4:])


def _unprivileged_user() -> _User:
    """Popen's arguments to run as nobody if we are root. Not as postgres, who owns clusters."""
    if os.geteuid() != 0:
        return {}
    import pwd

    for name in ("nobody", "daemon"):
        with suppress(KeyError):
            entry = pwd.getpwnam(name)
            return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
    raise NoVerdict("PostgreSQL will not run as root, and there is no user nobody to run it as")


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End a process of ours, with the children in its group."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def without_libpq_variables() -> Iterator[None]:
    """libpq has no switch to ignore them, and PGHOSTADDR would override our socket."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PG")}
    try:
        yield
    finally:
        os.environ.update(hidden)
