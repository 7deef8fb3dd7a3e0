"""The error for a part of k2 that rnntlab lacks."""

from typing import NoReturn


def _message(name: str) -> str:
    return f"rnntlab.k2 has no {name}. It has only what trains a transducer, so this code needs k2 itself."


def refuse(name: str) -> NoReturn:
    """An AttributeError, so that `hasattr` still works."""
    raise AttributeError(_message(name))


class _Placeholder(type):
    def __call__(cls, *_arguments: object, **_keywords: object) -> NoReturn:
        raise NotImplementedError(_message(f"k2.{cls.__name__}"))

    def __getattr__(cls, name: str) -> NoReturn:
        refuse(f"k2.{cls.__name__}.{name}")


def placeholder(name: str) -> type:
    """A class that can be named, and cannot be used."""
    return _Placeholder(name, (), {})
