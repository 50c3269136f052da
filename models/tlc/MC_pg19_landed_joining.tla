\* Written by `python -m sim check --write-tla`.
---- MODULE MC_pg19_landed_joining ----
EXTENDS MC
====
