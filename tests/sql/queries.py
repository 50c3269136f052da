"""Random queries around the edge of what the evaluator knows, errors and NULLs among them."""

import re

TEXTS = (
    "'a'", "'b'", "''", "'it''s'", "'é x '", "NULL", "NULL::text", "E'\\t\"\\\\'", "'7'", "' 1_0 '",
    "'0x1F'", "'1.50'", "'tr'", "'time'", "'{\"k\": [1e2, -0.0]}'", "'[1, \"a\", null]'", "'a%'",
)  # fmt: skip
NUMBERS = (
    "0", "1", "1", "2", "3", "-7", "32767::smallint", "2147483647", "4294967296", "2.50", "1e2",
    "0.5", "NULL::int", "0b11", "1_000",
)  # fmt: skip
FORMS = {
    "t": (
        "(<t> || <t>)", "(<t> || <n>)", "(<b> || <t>)", "(<n>)::text", "(<b>)::text", "upper(<t>)",
        "lower(<t>)", "left(<t>, <s>)", "right(<t>, <s>)", "lpad(<t>, <s>, <t>)", "rpad(<t>, <s>)",
        "repeat(<t>, <s>)", "md5(<t>)", "chr(65 + <s>)", "quote_ident(<t>)", "coalesce(<t>, <t>)",
        "concat(<t>, <n>, <b>)", "concat_ws(<t>, <t>, <n>)", "format('%s:%L:%I', <n>, <t>, <t>)",
        "json_build_object('k', <t>, <n>, <b>)::text", "jsonb_build_array(<t>, <n>)::text",
        "to_jsonb(ARRAY[<n>, <n>])::text", "to_json(<t>)::text", "(<t>)::jsonb::text",
        "(<t>)::json::text", "CASE WHEN <b> THEN <t> END", "CASE <n> WHEN 1 THEN <t> ELSE <t> END",
        "(<t>)::varchar(2)", "((<t>)::char(4) || '.')", "concat((<t>)::char(4))", "(<t>)::name",
    ),
    "n": (
        *(f"(<n> {each} <n>)" for each in "++--*/%"), "(- <n>)", "length(<t>)", "(<t>)::int",
        "(<t>)::numeric", "(<n>)::smallint", "(<n>)::bigint", "coalesce(<n>, <n>)",
        "CASE WHEN <b> THEN <n> ELSE <n> END",
    ),
    "b": (
        "(<n> > <n>)", "(<n> = <n>)", "(<t> <> <t>)", "(<t> < <t>)", "(<t> LIKE <t>)", "(NOT <b>)",
        "(<t> NOT ILIKE 'A%')", "(<n> IN (<n>, <n>))", "(<t> NOT IN (<t>, <t>))", "(<b> OR <b>)",
        "(<b> AND <b>)", "(<t> IS NULL)", "(<n> IS NOT NULL)", "(<t>)::boolean",
    ),
}  # fmt: skip
#: Each has the columns p and i.
SOURCES = (
    "(VALUES (<t>, <n>), (<t>, <n>)) v(p, i)",
    "(VALUES (<t>, <n>)) v(p, i)",
    "(SELECT unnest(ARRAY[<t>, <t>, 'a']) AS p, <n> AS i) v",
    '(SELECT p, 1 i FROM unnest(\'{a, "b c" ,NULL,"\\""}\'::text[]) p) v',
    "(SELECT value p, 2 i FROM json_array_elements_text((<t>)::json)) v",
    '(SELECT j::text p, 3 i FROM jsonb_array_elements(\'[{"bb":1,"c":"é"}, "a"]\') j) v',
    "unnest(ARRAY[<t>, 'z'], ARRAY[<n>, 0, 6]) v(p, i)",
    *["(SELECT <t> p, i FROM generate_series(0, 3) i) v"] * 3,
    "(SELECT 'g' p, i FROM generate_series(0, <s>, <s>) i) v",
    "(SELECT <T> p, <N> i FROM <from><tail>) v",
)
CALLS = (
    *["pg_notify('c', <T>)"] * 12, "pg_notify(CASE WHEN <B> THEN 'c' END, 'x')",
    "pg_notify('c', <T>) IS NULL OR <B>", "<B> AND pg_notify('c', <T>) IS NOT NULL",
    "CASE WHEN <B> THEN pg_notify('c', <T>) END", "pg_notify('c', <T>)::text || <T>",
    "pg_notify('c', <T>), generate_series(1, <s>)",
    "pg_notify('c', <T>), 1 + generate_series(1, <s>)",
    "pg_notify('c', <T> || generate_series(1, <s>))",
    "pg_notify('c', <T>), <N>, pg_notify('c', <T>)",
    "count(pg_notify('c', <T>))", "pg_notify('c', <N>)",
)  # fmt: skip
TAILS = ("", "", "", " WHERE <B>", " WHERE i > 1", " LIMIT <s>", " WHERE <B> LIMIT 1")
WITH_ROWS = (
    *["SELECT <call> FROM <from><tail>"] * 3,
    "WITH m AS (SELECT * FROM <from><tail>) SELECT <call> FROM m<tail>",
    "SELECT i FROM (SELECT p, i, <call> FROM <from><tail>) s<tail>",
    "WITH m AS (SELECT p, i, <call> FROM <from>) SELECT <N> FROM m<tail>",
    "SELECT count(*) FROM (SELECT <call> FROM <from><tail>) s",
)
WITHOUT = (
    *["SELECT <call>"] * 3, "SELECT <call> WHERE <B>", "SELECT FROM pg_notify('c', <T>) WHERE <B>",
    "SELECT <N> FROM pg_notify('c', <T>) LIMIT <s>", "VALUES (pg_notify('c', <T>))",
    "SELECT 1 WHERE pg_notify('c', <T>) IS NULL AND <B>", "SELECT <N>, <T>",
)  # fmt: skip
LEAVES = {"t": TEXTS, "n": NUMBERS, "b": ("true", "false", "NULL::boolean")}
PARTS = {"from": SOURCES, "call": CALLS, "tail": TAILS, "s": ("0", "1", "2", "3", "-1", "NULL")}


def query(rng):
    """A capital stands for an expression that may use the columns."""
    rows = rng.random() < 0.6

    def filled(pattern, depth, columns):
        def part(match):
            name = match[1]
            if name in PARTS:
                return filled(rng.choice(PARTS[name]), depth, rows)
            sees = rows and (name.isupper() or (columns and depth is not None))
            left = rng.choice((0, 0, 1, 1, 2)) if depth is None else depth
            if left:
                return filled(rng.choice(FORMS[name.lower()]), left - 1, sees)
            if sees and rng.random() < 0.5:
                return {"t": "p", "n": "i", "b": "(i <> 0)"}[name.lower()]
            return rng.choice(LEAVES[name.lower()])

        return re.sub(r"<(\w+)>", part, pattern)

    return filled(rng.choice(WITH_ROWS if rows else WITHOUT), None, False)
