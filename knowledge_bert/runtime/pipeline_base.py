"""A checkpoint's pipeline is its decoder, behind transformers' way to call one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, ClassVar

from transformers import Pipeline

from .batching import batch_size_for
from .decoding import Decoder, Example, Prediction, TorchForward
from .storage_hub import GuardedPush

_ROWS_AT_ONCE = 1024


class DecodingPipeline(GuardedPush, Pipeline):
    """It takes a text or a dictionary, a list of such or a DataFrame. Any other iterable gives an iterator."""

    decoder_class: ClassVar[type[Decoder]]
    task_names: ClassVar[tuple[str, ...]]  # its own, and the one that the Hub files the model under
    text_keys: ClassVar[tuple[str, ...]] = ("text",)
    row_keys: ClassVar[tuple[str, ...]] = ("mentions",)  # the other parts of a row, which a call may give by name
    setting_keys: ClassVar[tuple[str, ...]] = ("max_seq_length",)
    stock_keys: ClassVar[Mapping[str, str | None]] = {}  # of transformers' pipeline: the setting that each is, if any

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False
    _decoder: tuple[Any, Decoder] | None = None

    def graph_info(self) -> dict[str, Any]:
        return self.model.graph_info()

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        known = [*self.text_keys, *self.row_keys, *self.setting_keys, *self.stock_keys]
        if unknown := sorted(set(kwargs) - set(known)):
            raise ValueError(f"This pipeline does not take {', '.join(unknown)}. It takes: {', '.join(known)}.")
        named = {self.stock_keys.get(key, key): value for key, value in kwargs.items() if value is not None}
        of_row, settings = (
            {key: named[key] for key in keys if key in named}
            for keys in (self.text_keys + self.row_keys, self.setting_keys)
        )
        return of_row, settings, {"top_k": kwargs["top_k"]} if "top_k" in kwargs else {}

    def __call__(self, inputs: Any = None, *, batch_size: int | None = None, **kwargs: Any) -> Any:
        of_row, settings, of_output = self._sanitize_parameters(**kwargs)
        is_one = inputs is None or isinstance(inputs, str | Mapping)
        of_row, of_output = self._preprocess_params | of_row, self._postprocess_params | of_output
        if hasattr(inputs, "iterrows"):  # a DataFrame would yield its column names
            inputs = inputs.to_dict("records")
        rows = [{} if inputs is None else inputs] if is_one else inputs
        examples = (self.preprocess(row, f"Input {number}", **of_row) for number, row in enumerate(rows, 1))
        batch_size = batch_size or self._batch_size or batch_size_for(self.model)
        predictions = self._forward(examples, batch_size, **self._forward_params | settings)
        outputs = (self.postprocess(each, **of_output) for each in predictions)
        return next(outputs) if is_one else list(outputs) if isinstance(inputs, list | tuple) else outputs

    def preprocess(self, row: Any, place: str = "The input", **given: Any) -> Example:
        row = {**given, **(row if isinstance(row, Mapping) else {self.text_keys[0]: row})}
        row = {key: value for key, value in row.items() if not isinstance(value, float | None)}  # NaN is an empty cell
        for key in (*self.text_keys, *row.keys() & {"text_pair"}):
            if not isinstance(row.get(key), str):
                raise ValueError(f"{place} has no {key} as a string. Give one, by name or in a dictionary.")
        return replace(self.example_of(row), place=place)

    def example_of(self, row: dict[str, Any]) -> Example:
        texts = tuple(row[key] for key in self.text_keys)
        return Example("", "", texts, mentions=(row.get("mentions"), row.get("pair_mentions")))

    def _forward(self, examples: Iterable[Example], batch_size: int = 32, **settings: Any) -> Iterator[Prediction]:
        if self._decoder is None or self._decoder[0] != (settings, self.tokenizer.fingerprint):
            self._decoder = (
                (settings, self.tokenizer.fingerprint),
                self.decoder_class(self.tokenizer, self.model.config, **settings),
            )
        decoder, unread = self._decoder[1], iter(examples)
        while part := list(islice(unread, _ROWS_AT_ONCE)):
            predictions = list(decoder.predict(TorchForward(self.model), part, batch_size))
            decoder.forget()
            yield from ({key: value for key, value in each.items() if key != "id"} for each in predictions)

    def postprocess(self, prediction: Prediction, **_: Any) -> Any:
        return prediction
