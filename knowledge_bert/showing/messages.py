"""The library's warnings and errors, for someone who has a page and no terminal."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FLAG = r"(?<![\w-])--[a-z]"
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`-])")


def for_a_page(message: object, file: str | Path | None = None) -> str:
    """Without the server's folder, and without advice about flags."""
    text = str(message).replace(str(file), Path(file).name) if file else str(message)
    sentences = (re.sub(rf", or [^,]*{_FLAG}.*", ".", each) for each in _SENTENCE_END.split(text))
    return " ".join(each for each in sentences if not re.search(f"{_FLAG}|`knowledge-bert", each)) or text


@contextmanager
def noting_warnings(found: list[str], file: str | Path | None = None) -> Iterator[None]:
    """Only this thread's: another's are another visitor's."""
    handler, logger, thread = (
        logging.Handler(logging.WARNING),
        logging.getLogger("knowledge_bert"),
        threading.get_ident(),
    )

    def note(record: logging.LogRecord) -> None:
        if record.thread == thread and (message := for_a_page(record.getMessage(), file)) not in found:
            found.append(message)

    handler.emit = note  # type: ignore[method-assign]
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
