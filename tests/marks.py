import pytest


def long_unless(quick, cases):
    """The cases of a test: `make test` runs those that are `quick`, `make test-long` the rest."""
    return [
        pytest.param(
            *(each if type(each) is tuple else [each]),
            marks=() if quick(each) else pytest.mark.long,
        )
        for each in cases
    ]
