"""The encoding of a file that a person saved."""

from __future__ import annotations

import codecs


def encoding_of(raw: bytes) -> str:
    """Return the encoding that the byte order mark names, or else UTF-8."""
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"


def decoded(raw: bytes, errors: str = "strict") -> str:
    """Return the text, without its byte order mark."""
    return raw.decode(encoding_of(raw), errors).lstrip("\ufeff")
