"""A reader for the SQL and the pgbench commands that bear on LISTEN and NOTIFY."""

from sim.sql.connection import Connection
from sim.sql.program import Program, parse
from sim.sql.reader import Reader
from sim.sql.statement import Disconnect, Sleep, Statement

__all__ = ["Connection", "Disconnect", "Program", "Reader", "Sleep", "Statement", "parse"]
