\* Written by `python -m sim check --write-tla`.
---- MODULE MC_direct_steady ----
EXTENDS MC
====
