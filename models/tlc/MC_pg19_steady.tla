\* Written by `python -m sim check --write-tla`.
---- MODULE MC_pg19_steady ----
EXTENDS MC
====
