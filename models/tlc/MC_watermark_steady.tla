\* Written by `python -m sim check --write-tla`.
---- MODULE MC_watermark_steady ----
EXTENDS MC
====
