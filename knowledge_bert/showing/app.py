"""The demo's Gradio app."""

import html
import inspect
import json
import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import gradio

from ..files import pages
from ..files.results import write_lines
from ..files.text import printable
from ..runtime.storage_pack import public_name
from .messages import for_a_page
from .sheet_page import SheetPage
from .viewer import open_viewer
from .visits import MAX_UPLOAD_BYTES, MAX_WAITING, GuardedBlocks, Visits

_ENTITIES_SHOWN = 50
_HINTS = dict.fromkeys(["head", "tail"], "Words that stand once in the text, or their offsets as [0, 7]")
_FILES = files(__package__)
_BACK_TO_THE_SHEET = """() => {
  if (JSON.parse(localStorage.getItem(%s))) setTimeout(() => document.getElementById("sheet-tab-button")?.click(), 100);
}"""


def render(**view: Any) -> str:
    return printable(pages.render("showing/view.html", **view, most=_ENTITIES_SHOWN))


def _taking(columns: tuple[str, ...], function: Callable[[dict[str, str]], Any]) -> Callable[..., Any]:
    """Gradio names the arguments of its API after the function's."""

    def call(*values: str) -> Any:
        return function(dict(zip(columns, values, strict=True)))

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in columns]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def make_app(name: str, device: str | None = None, dtype: str | None = None) -> Any:
    viewer, visits = open_viewer(name, device, dtype), Visits()
    example, title = viewer.example(), html.escape(printable(public_name(name)))

    def show(row: dict[str, str]) -> str:
        try:
            return render(**viewer.view(row))
        except ValueError as error:
            return render(error=for_a_page(error))

    def predict(row: dict[str, str]) -> dict[str, Any]:
        try:
            return viewer.view(row)
        except ValueError as error:
            raise gradio.Error(html.escape(str(error)), print_exception=False) from None

    def leave(request: gradio.Request) -> None:
        visits.end(request.session_hash)

    def predict_file(file: str | None, request: gradio.Request) -> tuple[str | None, str]:
        if file is None:
            return None, render(error="Choose a file first.")
        visits.keep(request.session_hash, file)
        try:
            rows = list(viewer.rows_of(file))
        except (ValueError, OSError) as error:
            return None, render(error=for_a_page(error, file))
        with tempfile.TemporaryDirectory() as scratch:
            write_lines(path := Path(scratch, "predictions.jsonl"), rows)
            served = str(download.move_resource_to_block_cache(path))
        visits.keep(request.session_hash, served)
        return served, render(note=f"Rows read: {len(rows):,}.")

    sheet_page, storage = SheetPage(viewer), f"knowledge_bert:{public_name(name)}"

    def act(request: dict[str, Any]) -> dict[str, Any]:
        return sheet_page.act(request)

    with GuardedBlocks("knowledge_bert") as app:
        style = (_FILES / "style.css").read_text("utf-8")
        gradio.HTML(f"<style>{style}</style><h1>{title}</h1><p>{viewer.subject}</p>")
        with gradio.Tab("Try a text"), gradio.Row():
            with gradio.Column(scale=2):
                boxes = [
                    gradio.Textbox(
                        example[column],
                        label=column.replace("_", " ").capitalize(),
                        info=_HINTS.get(column),
                        lines=1 if column in _HINTS else 4,
                    )
                    for column in viewer.columns
                ]
                button = gradio.Button("Run", variant="primary")
            with gradio.Column(scale=3):
                shown = gradio.HTML(show(example), elem_id="shown")
        with gradio.Tab("Code a sheet" if viewer.labels else "Read a sheet", elem_id="sheet-tab"):
            gradio.HTML(
                html_template='<div class="kb"></div>',
                js_on_load=(_FILES / "sheet.js").read_text("utf-8"),
                server_functions=[act],
                elem_id="sheet",
                apply_default_css=False,
                storage=storage,
                max_bytes=MAX_UPLOAD_BYTES,
            )

        app.load(None, js=_BACK_TO_THE_SHEET % json.dumps(f"{storage}:token"), api_visibility="private")
        in_turn: dict[str, Any] = {"concurrency_id": "model"}
        gradio.on(
            [button.click, *(box.submit for box in boxes)],
            _taking(viewer.columns, show),
            boxes,
            shown,
            api_visibility="private",
            **in_turn,
        )
        # An answer must not stay up beside another text.
        gradio.on([box.input for box in boxes], None, None, shown, js="() => ''", api_visibility="private")

        # The rest is the HTTP API, which the page does not show.
        of_text, of_file = gradio.Button(visible=False), gradio.Button(visible=False)
        upload, download = gradio.File(visible=False), gradio.File(visible=False)
        of_text.click(
            _taking(viewer.columns, predict), boxes, gradio.JSON(visible=False), api_name="predict", **in_turn
        )
        of_file.click(predict_file, upload, [download, gradio.HTML(visible=False)], api_name="predict_file", **in_turn)
        app.unload(leave)
    return app.queue(max_size=MAX_WAITING, api_open=False)


def serve(name: str, host: str, port: int, device: str | None, dtype: str | None) -> None:
    """Until the process is interrupted."""
    app = make_app(name, device, dtype)
    try:
        app.launch(server_name=host, server_port=port, share=False, ssr_mode=False, footer_links=["api"])
    except (OSError, OverflowError) as error:
        raise OSError(f"Nothing can listen on {host}:{port}. Give a free --port, or another --host.") from error
