"""Snapshots on a hot standby: `model: csn`. See docs/reference/csn.md."""
