"""The statements that look at a server. None returns a payload or the text of a query."""

from __future__ import annotations

SETTINGS = (
    "max_notify_queue_pages", "notify_buffers", "max_connections", "fsync", "synchronous_commit",
    "synchronous_standby_names", "commit_delay", "idle_in_transaction_session_timeout",
    "transaction_timeout", "lock_timeout", "trace_notify", "track_activities",
)  # fmt: skip
WRITER_LOCK = "locktype = 'object' AND classid = 'pg_database'::regclass AND objid = 0"
_XID = "pg_snapshot_xmax(pg_current_snapshot())"

VERSION = "SELECT current_setting('server_version'), current_setting('server_version_num')"

SERVER = """
SELECT current_database(), pg_is_in_recovery(), pg_has_role('pg_read_all_stats', 'USAGE'),
       pg_backend_pid(),
       (SELECT extract(epoch FROM clock_timestamp() - backend_start)
        FROM pg_stat_get_activity(pg_backend_pid())),
       current_setting('port')"""

SETTING_VALUES = f"SELECT name, setting FROM pg_settings WHERE name IN {SETTINGS}"

SOURCES = r"""
SELECT p.oid::regproc, t.tgrelid::regclass
FROM pg_proc p LEFT JOIN pg_trigger t ON t.tgfoid = p.oid AND t.tgenabled <> 'D'
WHERE p.pronamespace <> 'pg_catalog'::regnamespace
  AND (p.prosrc ~* '\mpg_notify\M|\mnotify\s' OR p.prosrc = 'triggered_change_notification'
       OR pg_get_function_sqlbody(p.oid) ~ '\mpg_notify\M')
GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 200"""

#: The names by which a worker reaches a job queue: a table with a trigger that notifies, whose rows
#: are changed a few times each, and the functions that use it and do not fill it.
JOB_QUEUES = r"""
WITH queue AS (
  SELECT DISTINCT s.relname::text AS name
  FROM pg_stat_user_tables s JOIN pg_trigger t ON t.tgrelid = s.relid
  JOIN pg_proc p ON p.oid = t.tgfoid AND p.prosrc ~* '\mpg_notify\M|\mnotify\s'
  WHERE s.relname ~ '^[[:alnum:]_]+$'
    AND s.n_tup_upd + s.n_tup_del BETWEEN 1 + s.n_tup_ins / 2 AND 8 * s.n_tup_ins LIMIT 20)
SELECT name FROM queue UNION
SELECT proname FROM pg_proc, queue
WHERE pronamespace <> 'pg_catalog'::regnamespace AND prosrc ~* ('\m' || name || '\M')
  AND prosrc !~* ('insert\s+into\s+(\w+\.)?' || name || '\M') LIMIT 200"""

#: It advances the queue's tail, which can make a first LISTEN miss a notification: call it seldom.
QUEUE_USAGE = "SELECT pg_notification_queue_usage()"

# These take {count} samples, about {gap} seconds apart: a statement for each would cost more than
# the sample does. The times are random, so that no rhythm of the server's is missed.
_REPEATED = """
SELECT sample.* FROM generate_series(1, {count}) n,
LATERAL (SELECT n, pg_stat_clear_snapshot(), pg_sleep({gap} * (0.2 + 1.6 * random())),
                clock_timestamp() AS began OFFSET 0) turn,
LATERAL"""
_SPENT = "extract(epoch FROM clock_timestamp() - began)"

# In FROM, the function would run only once.
LOCKS = f"""{_REPEATED} (
SELECT string_agg(pid::text, ' ') FILTER (WHERE locktype = 'object' AND granted),
       string_agg(pid::text, ' ') FILTER (WHERE locktype = 'object' AND NOT granted),
       string_agg(pid::text, ' ') FILTER (WHERE locktype = 'virtualxid' AND granted),
       {_SPENT}
FROM (SELECT (each).* FROM (SELECT pg_lock_status() AS each WHERE turn.n > 0 OFFSET 0) called) locks
WHERE locktype = 'virtualxid' OR {WRITER_LOCK}) sample"""

# A listener reads the queue inside a transaction, while its state stays idle.
ACTIVITY = f"""{_REPEATED} (
SELECT string_agg(pid::text, ' ') FILTER (WHERE state = 'idle' AND xact_start IS NOT NULL),
       string_agg(pid::text, ' ') FILTER (WHERE state = 'active' AND wait_event IS NULL),
       string_agg(pid::text, ' ') FILTER (WHERE wait_event = 'SyncRep'),
       {_SPENT}
FROM pg_stat_get_activity(nullif(turn.n, turn.n)) WHERE pid <> pg_backend_pid()) sample"""

SESSIONS = r"""
SELECT pid, datname, usename, application_name, host(client_addr), client_port, state, wait_event,
       state_change,
       extract(epoch FROM clock_timestamp() - coalesce(xact_start, state_change)),
       coalesce(xact_start, state_change),
       CASE WHEN query ~* '^\s*listen\s' THEN hashtext(query) END,
       query ~* 'skip\s+locked|\m({names})\M' AND query !~* 'insert\s+into\s+(\w+\.)?({names})\M'
FROM pg_stat_activity
WHERE coalesce(backend_type = 'client backend', datname IS NOT NULL AND usename IS NOT NULL)
  AND pid <> pg_backend_pid()"""

COUNTERS = f"""
SELECT {_XID}, (SELECT sum(xact_commit + xact_rollback) FROM pg_stat_database),
       blks_zeroed, blks_hit + blks_read
FROM pg_stat_slru WHERE lower(name) = 'notify'"""

#: Each wakeup of a listener is a transaction, so its virtual transaction ID counts them.
OWN_TRANSACTIONS = f"""
SELECT split_part(virtualxid, '/', 2), {_XID}
FROM pg_lock_status() WHERE locktype = 'virtualxid' AND pid = pg_backend_pid()"""
