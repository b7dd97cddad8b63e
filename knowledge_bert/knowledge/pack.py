"""A graph made ready for one backbone: a lexicon for the tokenizer, and vectors for the model."""

import json
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from transformers import AutoConfig

from ..checking import checked, refuse_unknown
from ..files.hashing import digest
from ..files.results import write_json
from ..files.text import read_lines
from ..options import DictionaryRules, VectorOptions
from ..runtime.dictionary import find_links
from ..runtime.dictionary_languages import WordRules
from ..runtime.dictionary_lexicon import Lexicon
from ..runtime.dictionary_mentions import Mention, describe_links
from ..runtime.dictionary_words import RULES_VERSION
from ..runtime.storage_arrays import FORMAT_VERSION, write_arrays
from ..runtime.storage_folders import saving
from ..runtime.storage_ownership import MANIFEST
from ..runtime.storage_pack import PACK_FILE, describe_backbone, open_pack, pack_file
from .aliases import AliasIndex, DictionaryOptions
from .cards import pack_card
from .graph import KnowledgeGraph
from .indexing import build_lexicon, fact_arrays, graph_of, index_graph, linkable_entities, seal, string_arrays
from .summary import warn_of_unstated_language
from .uploading import PACK_FILES, Destination, upload
from .vectors import CONTROLS, VECTORS, Ingredients, compute_vectors, derangement, parse_vectors

logger = logging.getLogger(__name__)

PACK_PART = re.compile(r"(lexicon|vectors|entities)-[0-9a-f]{16}\.(safetensors|parquet)")


class KnowledgePack:
    """Make one with `build`, or open one with `from_pretrained`.

    Attributes:
        vectors: `[entities + 1, width]`. Row `i` is what a `knowledge_ids` of `i` looks up, and row 0 is zeros.
        info: What the pack records of itself: its graph, backbone and vectors, and how well they were aligned.
    """

    def __init__(
        self,
        info: dict[str, Any],
        lexicon: Lexicon,
        vectors: np.ndarray,
        graph: KnowledgeGraph | Callable[[], KnowledgeGraph],
    ) -> None:
        self.info = {**info, "fingerprint": lexicon.fingerprint, "entities": len(lexicon), "dim": vectors.shape[1]}
        self.info |= {"format_version": FORMAT_VERSION, "rules_version": lexicon.version}
        self.info.pop("files", None)
        self.lexicon, self.vectors = lexicon, vectors
        self._graph = graph  # the graph, or a function that reads it: training seldom needs it

    @classmethod
    def build(
        cls,
        graph: KnowledgeGraph,
        backbone: str | os.PathLike,
        vectors: str = "auto",
        corpus: Iterable[str] | None = None,
        semantic_types: Sequence[str] = (),
        *,
        exclude: Sequence[str] = (),
        exclude_file: str | os.PathLike | None = None,
        seed: int = 0,
        **options: Any,
    ) -> "KnowledgePack":
        """Index the graph's names, and compute its vectors.

        Args:
            graph: The graph.
            backbone: The Hub id or folder of the model that the pack is for.
            vectors: The source of the vectors, or a control such as "shuffled" or "random:homogenized".
            corpus: Keep only the entities that these texts mention.
            semantic_types: Keep only the entities of these types.
            exclude: Words and ids that are never linked.
            exclude_file: More of those, one a line.
            seed: For the vectors.
            options: The dictionary's (see docs/dictionary.md) and the vectors' (see docs/fusions.md).
        """
        control, source = parse_vectors(vectors)
        refuse_unknown(options, DictionaryRules, VectorOptions)
        ingredients = Ingredients(graph, backbone, checked(VectorOptions, options), seed)
        excluded = [*exclude, *(read_exclusions(exclude_file, ingredients.options.encoding) if exclude_file else ())]
        dictionary = checked(DictionaryOptions, {**options, "exclude": excluded})
        described = describe_backbone(backbone, AutoConfig.from_pretrained(backbone, trust_remote_code=False))

        warn_of_unstated_language(graph)
        linkable = linkable_entities(graph, dictionary)
        if dictionary.require_vector and VECTORS[source].needs_definitions:
            linkable &= pc.not_equal(graph.entities["definition"], "").to_numpy()
        if dictionary.require_vector and VECTORS[source].needs_embeddings:
            linkable &= ingredients.embeddings.known
        index = index_graph(graph, linkable, dictionary)
        if not len(index.alias_keys):
            raise ValueError(
                "No entity of this graph could ever be linked. Check its names and the dictionary's options."
            )

        wanted = np.arange(len(graph))
        if corpus is not None or semantic_types:
            wanted = _choose(graph, build_lexicon(graph, index), corpus, semantic_types)
        kept, graph, index = _cut(graph, index, wanted, dictionary)
        computed = compute_vectors(source, ingredients, wanted)
        table = np.zeros((len(graph) + 1, computed.shape[1]), dtype=np.float16)
        table[np.searchsorted(kept, wanted) + 1] = computed
        info = {
            "graph": graph.info,
            "backbone": described,
            "vectors": source,
            "vectors_in_word_space": VECTORS[source].in_word_space and table.shape[1] == described["embedding_size"],
            "linker": {**asdict(dictionary), "exclude": list(dictionary.exclude)},
            **ingredients.report,
        }
        pack = cls(info, build_lexicon(graph, index), table, graph)
        return pack if control is None else pack.as_control(control, seed)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike, **hub_options: Any) -> "KnowledgePack":
        """Open a pack from its folder or its Hub id. Its arrays are mapped, not read.

        Args:
            name: The folder or the Hub id.
            hub_options: `revision`, `token`, `cache_dir` and the like, as for transformers' `from_pretrained`.
        """
        info, lexicon, vectors = open_pack(name, **hub_options)
        entities = pack_file(name, info["files"]["entities"], **hub_options)

        def read_graph() -> KnowledgeGraph:
            graph = graph_of(lexicon)
            try:
                extra = pq.read_table(entities)
            except pa.ArrowInvalid as error:
                raise ValueError(f"{entities} is damaged ({error}). Download or build the pack again.") from error
            columns = {
                name: (extra if name in extra.column_names else graph.entities)[name]
                for name in graph.entities.column_names
            }
            graph.entities = pa.table(columns)
            return graph

        return cls(info, lexicon, vectors, read_graph)

    def __len__(self) -> int:
        return len(self.lexicon)

    def __repr__(self) -> str:
        vectors = f"{self.info['vectors']} vectors of width {self.info['dim']}"
        return f"KnowledgePack({len(self):,} entities, {vectors}, for {self.info['backbone']['name']})"

    @property
    def graph(self) -> KnowledgeGraph:
        if callable(self._graph):
            self._graph = self._graph()
        return self._graph

    def link(self, text: str) -> list[Mention]:
        """The entities that a text mentions, as a tokenizer with this pack finds them."""
        return describe_links(self.lexicon, text, find_links(self.lexicon, [text])[0])

    def subset(self, corpus: Iterable[str] | None = None, semantic_types: Sequence[str] = ()) -> "KnowledgePack":
        """A smaller pack, of the entities that `corpus` mentions and that have one of `semantic_types`.

        They keep their vectors and facts. The tails of those facts stay as names, and are not linked.

        Args:
            corpus: Texts. None keeps the entities whether they are mentioned or not.
            semantic_types: Types. None of them keeps every type.
        """
        wanted = _choose(self.graph, self.lexicon, corpus, semantic_types)
        index = AliasIndex.of(self.lexicon)
        kept, graph, index = _cut(self.graph, index, wanted, DictionaryOptions(**self.info["linker"]))
        return KnowledgePack(self.info, build_lexicon(graph, index), self.vectors[np.append(0, kept + 1)], graph)

    def as_control(self, control: str = "shuffled", seed: int = 0) -> "KnowledgePack":
        """The same links with the wrong knowledge: "shuffled" or "random" vectors, and other entities' facts.

        Args:
            control: "shuffled" or "random".
            seed: Decides which entity gets what.
        """
        parse_vectors(control)
        random, vectors = np.random.default_rng(seed), self.vectors.copy()
        present = vectors.any(axis=1)
        vectors[present] = CONTROLS[control](vectors[present], random)

        # Some fusions read facts and definitions, not vectors. Each goes to another entity that had some.
        remembered, arrays = graph_of(self.lexicon), dict(self.lexicon.arrays)
        edges, count = remembered.edges, len(self)
        heads, head_index = np.unique(edges[:, 0], return_inverse=True)
        edges[:, 0] = heads[derangement(len(heads), random)][head_index]
        defined, source = np.flatnonzero(np.diff(arrays["definition_offsets"])), np.arange(count)
        source[defined] = defined[derangement(len(defined), random)]
        arrays.update(
            fact_arrays(edges, count), **string_arrays("definition", remembered.entities["definition"].take(source))
        )
        lexicon = seal(arrays, remembered, WordRules.of(self.lexicon))
        name = f"{control}:{self.info['vectors'].rpartition(':')[2]}"
        return KnowledgePack({**self.info, "vectors": name}, lexicon, vectors, lambda: self.graph)

    def save_pretrained(self, folder: str | os.PathLike) -> None:
        """Write the pack. If this is interrupted, a pack that the folder already held stays whole."""
        stamp = digest([self.vectors, np.frombuffer(json.dumps(self.info, sort_keys=True).encode(), np.uint8)])
        files = {
            "lexicon": f"lexicon-{stamp}.safetensors",
            "vectors": f"vectors-{stamp}.safetensors",
            "entities": f"entities-{stamp}.parquet",
        }
        with saving(folder, PACK_PART.fullmatch) as staged:
            self.lexicon.save(staged / files["lexicon"])
            description = {key: self.info[key] for key in ("fingerprint", "vectors", "format_version")}
            write_arrays(staged / files["vectors"], {"vectors": self.vectors}, description)
            pq.write_table(
                self.graph.entities.select(["aliases", "types"]), staged / files["entities"], compression="zstd"
            )
            write_json(staged / PACK_FILE, {**self.info, "files": files})

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: str | None = None,
        allow_restricted: bool = False,
        revision: str | None = None,
    ) -> str:
        """Upload the pack with a card. A restricted graph's goes only to a private repository, unless allowed.

        Args:
            repo_id: The repository, which is made if it does not exist.
            private: A new repository is private unless this is False. True also refuses one that is public.
            token: A Hub token, in place of the stored one.
            allow_restricted: Push a licensed graph's content to a public repository.
            revision: A branch, which is made if it does not exist.
        """
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)

            def files(full_id: str) -> dict[str, Path | bytes]:
                return {path.name: path for path in Path(folder).iterdir() if path.name != MANIFEST} | {
                    "README.md": pack_card(self.info, full_id).encode()
                }

            target = Destination(repo_id, private, token, allow_restricted, revision)
            return upload(target, [self.info["graph"]], files, PACK_FILES)


def read_exclusions(path: str | os.PathLike, encoding: str) -> list[str]:
    return list(filter(None, map(str.strip, read_lines(path, encoding))))


def _choose(graph: KnowledgeGraph, lexicon: Lexicon, corpus: Iterable[str] | None, types: Sequence[str]) -> np.ndarray:
    """The positions of the entities that the corpus mentions and that have one of the types."""
    chosen = np.full(len(graph), corpus is None)
    texts = iter([corpus] if isinstance(corpus, str) else corpus or ())
    while batch := list(islice(texts, 1000)):
        chosen[[row - 1 for links in find_links(lexicon, batch) for _, _, row in links]] = True
    if types:
        chosen &= graph.has_type(types)
    return np.flatnonzero(chosen)


def _cut(
    graph: KnowledgeGraph, index: AliasIndex, wanted: np.ndarray, dictionary: DictionaryOptions
) -> tuple[np.ndarray, KnowledgeGraph, AliasIndex]:
    """Keep the `wanted` entities and their facts' tails. Aliases go on meaning what they meant in the whole graph."""
    if len(wanted) == len(graph):
        return wanted, graph, index
    edges = graph.edges[np.isin(graph.edges[:, 0], wanted)]
    kept = np.union1d(wanted, edges[:, 2])
    rows = np.zeros(len(graph) + 1, dtype=np.int32)
    rows[wanted + 1] = np.searchsorted(kept, wanted) + 1
    graph, index = graph.select(kept, edges), index.renumbered(rows)
    # Older rules made other variants, and other tables may give other lemmas. A new filter would lack those.
    if index.rules.version == RULES_VERSION and not index.rules.has_lemmas:
        index = index._replace(prefix_filter=index_graph(graph, np.isin(kept, wanted), dictionary).prefix_filter)
    return kept, graph, index
