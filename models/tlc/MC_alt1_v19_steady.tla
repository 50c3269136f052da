\* Written by `python -m sim check --write-tla`.
---- MODULE MC_alt1_v19_steady ----
EXTENDS MC
====
