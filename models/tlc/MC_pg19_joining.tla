\* Written by `python -m sim check --write-tla`.
---- MODULE MC_pg19_joining ----
EXTENDS MC
====
