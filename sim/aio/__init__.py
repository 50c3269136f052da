"""The I/O worker queue of PostgreSQL 18: `model: aio`. See docs/reference/aio.md."""
