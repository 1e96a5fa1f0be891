"""Reads a pseudo-terminal. The kernel passes its bytes on late and in pieces, even once the writer has ended."""

import errno
import os
import re
import select


def next_piece(terminal, shown):
    """Empty once the other side is closed and all of it has been read."""
    assert select.select([terminal], [], [], 30)[0], shown
    try:
        return os.read(terminal, 65536)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return b""


def read_until(terminal, pattern):
    """The first match. Its `string` is all that was read."""
    shown = b""
    while not (found := re.search(pattern, shown)):
        piece = next_piece(terminal, shown)
        assert piece, shown
        shown += piece
    return found


def read_to_end(terminal):
    """Every copy of the other side must be closed, ours too."""
    shown = b""
    while piece := next_piece(terminal, shown):
        shown += piece
    return shown
