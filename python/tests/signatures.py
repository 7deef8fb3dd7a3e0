"""For comparing a loss's arguments with those of the one that it replaces."""

import inspect


def defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return [(own.name, own.default) for own in parameters if own.kind is not own.KEYWORD_ONLY]
