"""The demo's Gradio app."""

import html
import inspect
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio
from jinja2 import Environment, PackageLoader

from ..files.results import write_lines
from ..files.text import printable
from ..runtime.storage_pack import public_name
from .viewer import open_viewer
from .visits import MAX_WAITING, GuardedBlocks, Visits

_ENTITIES_SHOWN = 50
_HINTS = dict.fromkeys(["head", "tail"], "Words that stand once in the text, or their offsets as [0, 7]")
_PAGES = Environment(loader=PackageLoader(__package__, "."), autoescape=True)


def render(**view: Any) -> str:
    return printable(_PAGES.get_template("view.html").render(**view, most=_ENTITIES_SHOWN))


def _taking(columns: tuple[str, ...], function: Callable[[dict[str, str]], Any]) -> Callable[..., Any]:
    """Gradio names the arguments of its API after the function's."""

    def call(*values: str) -> Any:
        return function(dict(zip(columns, values, strict=True)))

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in columns]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def make_app(name: str, device: str | None = None, dtype: str | None = None) -> Any:
    viewer, visits = open_viewer(name, device, dtype), Visits()

    def show(row: dict[str, str]) -> str:
        try:
            return render(**viewer.view(row))
        except ValueError as error:
            return render(error=error)

    def predict(row: dict[str, str]) -> dict[str, Any]:
        try:
            return viewer.view(row)
        except ValueError as error:
            raise gradio.Error(html.escape(str(error)), print_exception=False) from None

    def receive(file: str, request: gradio.Request) -> None:
        visits.keep(request.session_hash, file)

    def leave(request: gradio.Request) -> None:
        visits.end(request.session_hash)

    def predict_file(file: str | None, request: gradio.Request) -> tuple[str | None, str]:
        if file is None:
            return None, render(error="Choose a file first.")
        receive(file, request)
        try:
            rows = list(viewer.rows_of(file))
        except (ValueError, OSError) as error:
            return None, render(error=str(error).replace(file, Path(file).name))
        with tempfile.TemporaryDirectory() as scratch:
            write_lines(path := Path(scratch, "predictions.jsonl"), rows)
            served = str(download.move_resource_to_block_cache(path))
        receive(served, request)
        return served, render(note=f"{len(rows):,} rows were read.")

    with GuardedBlocks("knowledge_bert") as app:
        gradio.HTML(f"<h1>{html.escape(printable(public_name(name)))}</h1><p>{viewer.subject}</p>")
        with gradio.Tab("A text"), gradio.Row():
            with gradio.Column(scale=2):
                boxes = [
                    gradio.Textbox(label=column, info=_HINTS.get(column), lines=1 if column in _HINTS else 4)
                    for column in viewer.columns
                ]
                button = gradio.Button("Run", variant="primary")
            with gradio.Column(scale=3):
                shown = gradio.HTML(elem_id="shown")
        with gradio.Tab("A file"):
            table = f"A table with the columns: {', '.join(viewer.columns)}"
            upload = gradio.File(label=table if len(viewer.columns) > 1 else f"{table}; or one text a line")
            start = gradio.Button("Run on the file", variant="primary")
            outcome, download = gradio.HTML(elem_id="outcome"), gradio.File(label="Predictions")

        in_turn: dict[str, Any] = {"concurrency_id": "model"}
        gradio.on(
            [button.click, *(box.submit for box in boxes)],
            _taking(viewer.columns, show),
            boxes,
            shown,
            api_visibility="private",
            **in_turn,
        )
        for_the_api = gradio.Button(visible=False)
        for_the_api.click(
            _taking(viewer.columns, predict), boxes, gradio.JSON(visible=False), api_name="predict", **in_turn
        )
        start.click(predict_file, upload, [download, outcome], api_name="predict_file", **in_turn)
        upload.upload(receive, upload, api_visibility="private", queue=False)
        app.unload(leave)
    return app.queue(max_size=MAX_WAITING, api_open=False)


def serve(name: str, host: str, port: int, device: str | None, dtype: str | None) -> None:
    """Until the process is interrupted."""
    app = make_app(name, device, dtype)
    try:
        app.launch(server_name=host, server_port=port, share=False, ssr_mode=False, footer_links=["api"])
    except (OSError, OverflowError) as error:
        raise OSError(f"Nothing can listen on {host}:{port}. Give a free --port, or another --host.") from error
