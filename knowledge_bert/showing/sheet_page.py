"""The tab for a sheet. The browser sends an action, and gets the page that follows from it."""

import base64
import secrets
from collections.abc import Mapping
from pathlib import Path
from threading import BoundedSemaphore, Lock, Timer
from typing import Any

from gradio.utils import get_upload_folder

from ..files.pages import render
from ..files.text import printable
from .coding import STATES, Coding
from .messages import for_a_page, noting_warnings
from .uploads import Upload
from .viewer import Viewer
from .visits import MAX_WAITING

MAX_SHEETS, IDLE_SECONDS = 16, 8 * 3600
_ROWS_A_PAGE, _CANDIDATES, _FOUND = 25, 5, 9
_NOT_ARRIVED = "The upload did not arrive. Choose the file again."

Request = Mapping[str, Any]


class Uploads:
    """Each is kept under a secret that only its visitor's browser has, until it has been idle for too long."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Upload, Timer]] = {}  # the longest idle first
        self._lock = Lock()

    def add(self, upload: Upload) -> str:
        self._keep(token := secrets.token_urlsafe(), upload)
        for idle in list(self._kept)[:-MAX_SHEETS]:
            self.remove(idle)
        return token

    def _keep(self, token: str, upload: Upload) -> None:
        timer = Timer(IDLE_SECONDS, self.remove, [token])
        timer.daemon = True
        timer.start()
        self._kept[token] = upload, timer

    def get(self, token: str) -> Upload | None:
        with self._lock:
            upload, timer = self._kept.pop(token, (None, None))
            if upload and timer:
                timer.cancel()
                self._keep(token, upload)
            return upload

    def remove(self, token: str) -> None:
        with self._lock:
            upload, timer = self._kept.pop(token, (None, None))
        if upload and timer:
            timer.cancel()
            upload.close()


class SheetPage:
    """The browser holds where it is: the `row` in review, the `query`, and the table's `page` and `state`."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer, self._uploads, self._places = viewer, Uploads(), BoundedSemaphore(MAX_WAITING)

    def act(self, request: Request) -> dict[str, Any]:
        if not self._places.acquire(blocking=False):
            return {"error": "The server is busy. Try again in a moment."}
        try:
            return self._act(request)
        finally:
            self._places.release()

    def _act(self, request: Request) -> dict[str, Any]:
        token, action, error = str(request.get("token")), request.get("action"), None
        if action == "close":
            self._uploads.remove(token)
        elif action == "open":
            token, error = self._open(Path(str(request["path"])))
        if (upload := self._uploads.get(token)) is None:
            if request.get("token") and action not in ("open", "close"):
                error = "The server no longer has your sheet. Upload it again, and your choices come back."
            return {"html": self._html(None, error=error), "token": None}
        with upload.lock, noting_warnings(upload.warnings, upload.path):
            reply: dict[str, Any] = {}
            try:
                reply = self._apply(upload, request)
            except (ValueError, OSError) as problem:
                error = for_a_page(problem, upload.path)
            shown = self._shown(upload, {**request, **reply}) if upload.sheet else {}
            choices = upload.sheet.choices if isinstance(upload.sheet, Coding) else None
            return {
                **reply,
                "html": self._html(upload, error=error, **shown),
                "token": token,
                "digest": upload.digest,
                "is_reading": upload.is_reading,
                "row": shown.get("row"),
                "choices": None if choices is None else {str(row): labels for row, labels in choices.items()},
            }

    def _open(self, file: Path) -> tuple[str, str | None]:
        """A token, or else an error."""
        if not file.resolve().is_relative_to(Path(get_upload_folder()).resolve()):
            return "", _NOT_ARRIVED
        try:
            upload = Upload(self._viewer, file)
        except OSError:  # Gradio names a file by its content, so another visitor may have taken it
            return "", _NOT_ARRIVED
        try:
            with noting_warnings(upload.warnings, upload.path):
                upload.look()
        except (ValueError, OSError) as problem:
            upload.close()
            return "", for_a_page(problem, upload.path)
        return self._uploads.add(upload), None

    def _apply(self, upload: Upload, request: Request) -> dict[str, Any]:
        action, sheet = request.get("action"), upload.sheet
        if action == "start":
            upload.start(request["columns"])
        elif action == "step" and upload.is_reading:
            upload.step()
            upload.restore(request.get("saved") or {})
        elif action == "download" and sheet:
            name, content = upload.download(".xlsx" if request["format"] == "xlsx" else ".csv")
            return {"file": {"name": name, "content": base64.b64encode(content).decode()}}
        elif isinstance(sheet, Coding) and request.get("row") is not None:
            return _reviewed(sheet, request)
        return {}

    def _shown(self, upload: Upload, request: Request) -> dict[str, Any]:
        sheet, labels, state = upload.sheet, self._viewer.labels, request.get("state")
        assert sheet is not None
        numbers, shown = list(range(len(sheet.rows))), dict[str, Any]()
        if isinstance(sheet, Coding) and labels:
            numbers = [each for each in numbers if sheet.state(each) == state] if state in STATES else numbers
            waiting, row, query = sheet.waiting(), request.get("row"), str(request.get("query") or "")[:200]
            if not isinstance(row, int) or not 0 <= row < len(sheet.rows) or not sheet.rows[row].texts:
                row = next(iter(waiting), None)
            shown = {"coding": sheet, "labels": labels, "state": state, "row": row, "waiting": len(waiting)}
            if row is not None:
                scores = sheet.rows[row].prediction["scores"]
                best = sorted(scores, key=scores.__getitem__, reverse=True)[:_CANDIDATES]
                listed = labels.search(query, _FOUND) if query.strip() else [*best, *(sheet.chosen(row) or ())]
                candidates = [labels.described(each) | {"score": scores.get(each)} for each in dict.fromkeys(listed)]
                shown |= {"query": query, "candidates": candidates}
        last = max(len(numbers) - 1, 0) // _ROWS_A_PAGE
        page = min(max(int(request.get("page") or 0), 0), last)
        first = page * _ROWS_A_PAGE
        paging = {"page": page, "last": last, "first": first, "count_of_rows": len(numbers)}
        return shown | paging | {"numbers": numbers[first : first + _ROWS_A_PAGE], "order": _column_order(upload)}

    def _html(self, upload: Upload | None, **values: Any) -> str:
        return printable(render("showing/sheet.html", upload=upload, viewer=self._viewer, **values))


def _reviewed(coding: Coding, request: Request) -> dict[str, Any]:
    """Gives the row to show next, if that is another."""
    action, row = request.get("action"), int(request["row"])
    if action == "pick" and coding.is_multiple:
        chosen, label = coding.chosen(row) or [], request["label"]
        toggled = [each for each in chosen if each != label] if label in chosen else [*chosen, label]
        coding.choose(row, toggled or None)
        return {}
    if action in ("pick", "none"):
        coding.choose(row, [request["label"]] if action == "pick" else [])
    elif action != "next":
        if action == "clear":
            coding.choose(row, None)
        return {}
    place = coding.queue.index(row) + 1 if row in coding.queue else 0
    later = (each for each in coding.queue[place:] + coding.queue[:place] if each not in coding.choices)
    return {"row": next(later, None), "query": ""}


def _column_order(upload: Upload) -> list[int]:
    """The text, then what was made of it, then the sheet's other columns."""
    sheet = upload.sheet
    assert sheet is not None
    own, first = range(sheet.own_columns), next((row for row in sheet.rows if row.texts), None)
    texts = [at for at in own if first and str(first.cells[at]).strip() in map(str.strip, first.texts)]
    if isinstance(sheet, Coding):
        return [*texts, -1, *(at for at in own if at not in texts and at != sheet.label_at)]
    added = [at for at in range(len(own), len(sheet.columns)) if "entities" not in sheet.columns[at]]
    return [*texts, *added, *(at for at in own if at not in texts)]
