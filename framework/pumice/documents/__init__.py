"""Files as people save them, as plain data that remembers its place. Every limit on a file's form is here."""

from pumice.documents.files import MAX_BYTES, decode, read_text
from pumice.documents.parsing import Document, parse

__all__ = ["MAX_BYTES", "Document", "decode", "parse", "read_text"]
