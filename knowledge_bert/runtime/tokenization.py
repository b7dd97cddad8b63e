"""The backbone's fast tokenizer, with a dictionary: its output has `knowledge_ids` too."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, fields
from itertools import islice
from typing import Any, overload

from transformers import AutoConfig, AutoTokenizer, BatchEncoding, TokenizersBackend
from transformers.tokenization_utils_base import PaddingStrategy, TruncationStrategy

from .dictionary import find_links
from .dictionary_lexicon import LEXICON_FILE, Lexicon, Link
from .dictionary_mentions import Mention, describe_links, resolve_mentions
from .fusions import FUSIONS, LayoutOptions, knowledge_signature
from .modeling_families import max_positions
from .storage_hub import GuardedPush
from .storage_pack import HUB_OPTIONS, resolve_pack
from .tokenization_layout import Layout, Text, joined, lock_of, offsets_in_joined, token_spans

_KNOWLEDGE_INPUTS = ["knowledge_ids", "knowledge_signature"]
_RETURN_OPTIONS = (
    "return_token_type_ids",
    "return_attention_mask",
    "return_overflowing_tokens",
    "return_special_tokens_mask",
    "return_offsets_mapping",
    "return_length",
)


class KnowledgeBertTokenizer(GuardedPush, TokenizersBackend):
    """Call it like any fast tokenizer. Make one with `from_backbone`.

    A call also takes `mentions=` and `pair_mentions=`, in place of the dictionary's: for each text a list of
    `(start, end, entity_id)`, of dicts with those keys, or of what `link` returns. With `is_split_into_words=True`
    their offsets are into the words joined by single spaces.

    Beside `knowledge_ids` it returns `knowledge_signature`, by which the model knows that the two use the same pack
    and fusion.
    """

    vocab_files_names = {"tokenizer_file": "tokenizer.json", "lexicon_file": LEXICON_FILE}
    _auto_class = "AutoTokenizer"

    def __init__(
        self,
        lexicon_file: str | None = None,
        lexicon: Lexicon | None = None,
        fingerprint: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.layout_options = LayoutOptions(
            **{f.name: kwargs[f.name] for f in fields(LayoutOptions) if f.name in kwargs}
        )
        if lexicon is None and lexicon_file is not None and fingerprint is not None:
            lexicon = Lexicon.open(lexicon_file)
        if lexicon is None and (fingerprint is not None or self.layout_options.uses_knowledge):
            raise ValueError(
                f"This tokenizer has no {LEXICON_FILE}. Download the checkpoint again, or make the tokenizer with "
                "KnowledgeBertTokenizer.from_backbone(name, knowledge=pack)."
            )
        if lexicon is not None and fingerprint not in (None, lexicon.fingerprint):
            raise ValueError(
                f"{lexicon_file} belongs to another pack than this tokenizer. Download the checkpoint again."
            )
        self.lexicon = lexicon
        self.fingerprint = None if lexicon is None else lexicon.fingerprint
        super().__init__(**{**kwargs, **asdict(self.layout_options), "fingerprint": self.fingerprint})

    @classmethod
    def convert_to_native_format(cls, trust_remote_code: bool = False, **kwargs: Any) -> dict[str, Any]:
        # The inherited method would rebuild every vocabulary as BPE. tokenizer.json is already complete.
        return kwargs

    @classmethod
    def from_backbone(
        cls, backbone: str | os.PathLike, knowledge: Any = None, fusion: str = "residual", **kwargs: Any
    ) -> "KnowledgeBertTokenizer":
        """Add a dictionary to the tokenizer of `backbone`.

        Args:
            backbone: A Hub id or a folder.
            knowledge: A `KnowledgePack`, its folder or its Hub id. Only `fusion="none"` can do without.
            fusion: The same as the model's.
            kwargs: `knowledge_on`, `max_entity_length`, `max_facts`, `ntpk`, `text_source` and `max_knowledge_length`
                (see docs/fusions.md). The rest go to `AutoTokenizer.from_pretrained`.
        """
        options = LayoutOptions(
            fusion, **{f.name: kwargs.pop(f.name) for f in fields(LayoutOptions) if f.name in kwargs}
        )
        if knowledge is None and options.uses_knowledge:
            raise ValueError(
                f"fusion={fusion!r} needs a pack. Pass knowledge= a KnowledgePack, its folder or its Hub id."
            )
        hub_options = {key: kwargs[key] for key in HUB_OPTIONS if key in kwargs}
        config = AutoConfig.from_pretrained(backbone, trust_remote_code=False, **hub_options)
        lexicon = None if knowledge is None else resolve_pack(knowledge, backbone, config, hub_options).lexicon
        source = AutoTokenizer.from_pretrained(backbone, trust_remote_code=False, **kwargs)
        if len(source) <= len(source.all_special_ids):  # what transformers makes of a folder without a vocabulary
            raise ValueError(f"{backbone} has no tokenizer files. Save the backbone's tokenizer beside it.")
        return cls(
            tokenizer_object=source.backend_tokenizer,
            lexicon=lexicon,
            model_input_names=[*source.model_input_names, *_KNOWLEDGE_INPUTS],
            model_max_length=min(source.model_max_length, max_positions(config)),
            padding_side=source.padding_side,
            truncation_side=source.truncation_side,
            split_special_tokens=source.split_special_tokens,
            clean_up_tokenization_spaces=source.clean_up_tokenization_spaces,
            add_prefix_space=getattr(source, "add_prefix_space", False),
            extra_special_tokens=list(source.extra_special_tokens),
            **source.special_tokens_map,
            **asdict(options),
        )

    @overload
    def link(self, text: str) -> list[Mention]: ...
    @overload
    def link(self, text: list[str]) -> list[list[Mention]]: ...
    def link(self, text: str | list[str]) -> list[Mention] | list[list[Mention]]:
        """The entities that a text mentions, from left to right; for a list of texts, a list for each.

        Args:
            text: A text, or a list of texts.
        """
        if isinstance(text, str):
            return self.link([text])[0]
        lexicon, links = self.lexicon, self.links_in(text)
        mentions = [describe_links(lexicon, *each) if lexicon else [] for each in zip(text, links, strict=True)]
        return mentions

    def links_in(self, texts: Sequence[str], mentions: Sequence[Any] | None = None) -> list[list[Link]]:
        """Each text's links: the caller's where they are not None, and otherwise the dictionary's."""
        if self.lexicon is None:
            return [[] for _ in texts]
        if mentions is None:
            return find_links(self.lexicon, texts)
        if len(mentions) != len(texts):
            raise ValueError(
                f"There are {len(texts)} texts and {len(mentions)} lists of mentions. Give one list a text."
            )
        found = iter(
            find_links(self.lexicon, [text for text, given in zip(texts, mentions, strict=True) if given is None])
        )
        return [
            next(found) if given is None else resolve_mentions(self.lexicon, text, given)
            for text, given in zip(texts, mentions, strict=True)
        ]

    def _encode_plus(
        self,
        text: Any,
        text_pair: Any = None,
        mentions: Any = None,
        pair_mentions: Any = None,
        return_tensors: Any = None,
        links_of: Callable[[list[str]], list[list[Link]]] | None = None,
        **kwargs: Any,
    ) -> BatchEncoding:
        presplit = bool(kwargs.get("is_split_into_words"))
        is_batch, columns = _as_columns(text, text_pair, presplit)

        def links_in(column: list[Text], given: Any) -> list[list[Link]]:
            texts = [joined(each) for each in column]
            if given is None:
                return (links_of or self.links_in)(texts)
            return self.links_in(texts, given if is_batch else [given])

        def link() -> list[list[list[Link]]]:
            return [
                links_in(column, given) if self.layout_options.applies_to(sequence) else [[] for _ in column]
                for sequence, (column, given) in enumerate(zip(columns, (mentions, pair_mentions), strict=False))
            ]

        overflows = kwargs.get("return_overflowing_tokens")
        if FUSIONS[self.layout_options.fusion].keeps_text_tokens and not overflows and not kwargs.get("stride"):
            # The backend releases the interpreter while it works, so the dictionary runs meanwhile.
            with ThreadPoolExecutor(1) as pool, lock_of(self):
                links = pool.submit(link)
                batch = super()._encode_plus(*columns, **kwargs)
            data, encodings = batch.data, batch.encodings
            data["knowledge_ids"] = self._mark_mentions(encodings, columns, links.result())
        else:
            with lock_of(self):
                data, encodings = self._lay_out(columns, link(), **kwargs)
        signature = self.knowledge_signature
        data["knowledge_signature"] = [[signature] * len(ids) for ids in data["input_ids"]]
        if not is_batch and return_tensors is None and not overflows:
            data = {key: value[0] if isinstance(value[0], list) else value for key, value in data.items()}
        return BatchEncoding(data, encodings, tensor_type=return_tensors)

    @property
    def knowledge_signature(self) -> int:
        return knowledge_signature(self.layout_options.fusion, self.fingerprint)

    def _mark_mentions(self, encodings: list[Any], columns: list[list[Text]], links: list[Any]) -> list[list[int]]:
        """`knowledge_ids` for the backbone's own encodings: the fast way, for fusions that insert nothing."""
        rows = [[0] * len(encoding) for encoding in encodings]
        for sequence, (texts, text_links) in enumerate(zip(columns, links, strict=True)):
            for ids, encoding, text, found in zip(rows, encodings, texts, text_links, strict=True):
                if not found or not (count := (sequence_ids := encoding.sequence_ids).count(sequence)):
                    continue
                begin = sequence_ids.index(sequence)
                offsets = encoding.offsets[begin : begin + count]
                if not isinstance(text, str):
                    offsets = offsets_in_joined(text, offsets, encoding.word_ids[begin : begin + count])
                for first, stop, row in token_spans(offsets, found, self.layout_options.max_entity_length):
                    ids[begin + first : begin + stop] = [row] * (stop - first)
        return rows

    def _lay_out(
        self,
        columns: list[list[Text]],
        links: list[Any],
        add_special_tokens: bool = True,
        padding_strategy: PaddingStrategy = PaddingStrategy.DO_NOT_PAD,
        truncation_strategy: TruncationStrategy = TruncationStrategy.DO_NOT_TRUNCATE,
        max_length: int | None = None,
        stride: int = 0,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        split_special_tokens: bool | None = None,
        verbose: bool = True,
        **kwargs: Any,
    ) -> tuple[dict[str, Any], list[Any]]:
        if stride < 0:
            raise ValueError(f"stride={stride} is negative. Give the number of tokens that windows share.")
        self.backend_tokenizer.encode_special_tokens = (
            self.split_special_tokens if split_special_tokens is None else split_special_tokens
        )
        layout = Layout(self, add_special_tokens)
        segments = [layout.segments(*each, sequence) for sequence, each in enumerate(zip(columns, links, strict=True))]
        overflows = kwargs.get("return_overflowing_tokens")
        encodings, samples = [], []
        for sample, parts in enumerate(zip(*segments, strict=True)):
            windows = layout.truncate(
                parts, truncation_strategy.value, max_length, stride, self.truncation_side == "left"
            )
            for encoding in islice(windows, None if overflows else 1):
                self._eventual_warn_about_too_long_sequence(encoding.ids, max_length, verbose)
                encodings.append(encoding)
                samples.append(sample)

        if padding_strategy != PaddingStrategy.DO_NOT_PAD:
            length = max_length if padding_strategy == PaddingStrategy.MAX_LENGTH else None
            length = length or max(map(len, encodings))
            length += -length % (pad_to_multiple_of or 1)
            for encoding in encodings:
                encoding.pad(length, padding_side or self.padding_side, self.pad_token_id, self.pad_token_type_id)

        data: dict[str, Any] = {}
        returns = {key: kwargs[key] for key in _RETURN_OPTIONS if key in kwargs}
        for encoding in encodings:
            for key, values in self._convert_encoding(encoding, **returns)[0].items():
                data.setdefault(key, []).extend(values)
        if overflows:
            data["overflow_to_sample_mapping"] = samples
        data["knowledge_ids"] = [encoding.knowledge_ids for encoding in encodings]
        return data, encodings

    def model_inputs(self, encoding: Any) -> dict[str, list[int]]:
        """The model's inputs for one encoding that a `Layout` made."""
        features = {key: rows[0] for key, rows in self._convert_encoding(encoding)[0].items()}
        return {
            **features,
            "knowledge_ids": encoding.knowledge_ids,
            "knowledge_signature": [self.knowledge_signature] * len(encoding),
        }

    def _pad(self, encoded_inputs: Any, *args: Any, padding_side: str | None = None, **kwargs: Any) -> dict:
        padded = super()._pad(encoded_inputs, *args, padding_side=padding_side, **kwargs)
        for key in _KNOWLEDGE_INPUTS:
            if key in padded:
                zeros = [0] * (len(padded["input_ids"]) - len(padded[key]))
                padded[key] = (
                    zeros + padded[key] if (padding_side or self.padding_side) == "left" else padded[key] + zeros
                )
        return padded

    def _save_pretrained(self, save_directory: Any, file_names: tuple[str, ...], **kwargs: Any) -> tuple[str, ...]:
        file_names = super()._save_pretrained(save_directory, file_names, **kwargs)
        if self.lexicon is None:
            return file_names
        path = os.path.join(save_directory, "-".join(filter(None, [kwargs.get("filename_prefix"), LEXICON_FILE])))
        self.lexicon.save(path)
        return (*file_names, path)

    def graph_info(self) -> dict[str, Any]:
        return {} if self.lexicon is None else self.lexicon.description["graph"]


def _as_columns(text: Any, text_pair: Any, presplit: bool) -> tuple[bool, list[list[Text]]]:
    """Whether the call was for a batch, and its first texts and any second texts."""

    def is_text(value: Any) -> bool:
        if not presplit:
            return isinstance(value, str)
        return isinstance(value, list | tuple) and all(isinstance(word, str) for word in value)

    columns: list[Any]
    if is_text(text):
        is_batch, columns = False, [[text], [text_pair]] if text_pair else [[text]]
    elif isinstance(text, list | tuple) and text_pair is None and text and not is_text(text[0]):
        is_pairs = all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in text)
        is_batch, columns = True, [list(column) for column in zip(*text, strict=True)] if is_pairs else [text]
    else:
        is_batch, columns = True, [text] if text_pair is None else [text, text_pair]
    if not all(isinstance(column, list | tuple) and column and all(map(is_text, column)) for column in columns):
        raise ValueError(
            "Give a string or a list of strings (with is_split_into_words=True, a list of words or a list of such "
            "lists), and a second text of the same kind. Empty batches and None cannot be tokenized."
        )
    if len(columns[0]) != len(columns[-1]):
        raise ValueError(f"There are {len(columns[0])} first texts and {len(columns[-1])} second texts. Give as many.")
    return is_batch, columns
