\* Written by `python -m sim check --write-tla`.
---- MODULE MC_pg18_full ----
EXTENDS MC
====
