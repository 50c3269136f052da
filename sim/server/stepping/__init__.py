"""Pausing a real server's backends inside async.c. docs/reference/stepping.md explains how."""
