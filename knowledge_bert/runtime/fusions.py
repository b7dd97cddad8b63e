"""The ways that knowledge enters a model. A fusion is one class in `FUSIONS`, with a half for each side.

The tokenizer's half, `rewrite`, says what stands in place of a mention's tokens and what is appended to the text.
The model's half, `forward`, turns word embeddings and knowledge into the backbone's input.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, get_args

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from .dictionary_lexicon import Lexicon
from .tokenization_encoding import Token

Side = Literal["first", "second", "both"]
TextSource = Literal["facts", "definition"]


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in tuple(choices):
        raise ValueError(f"{name}={value!r} is not known. Choose from: {', '.join(choices)}.")


@dataclass(frozen=True)
class LayoutOptions:
    """The tokenizer's settings for a fusion. docs/fusions.md says which fusion reads which."""

    fusion: str = "residual"
    knowledge_on: Side | None = None
    max_entity_length: int | None = None
    max_facts: int = 2
    ntpk: bool = True
    text_source: TextSource = "facts"
    max_knowledge_length: int = 32

    def __post_init__(self) -> None:
        check_choice("fusion", self.fusion, FUSIONS)
        check_choice("knowledge_on", self.knowledge_on or "both", get_args(Side))
        check_choice("text_source", self.text_source, get_args(TextSource))
        for name in "max_entity_length", "max_facts", "max_knowledge_length":
            if (value := getattr(self, name)) is not None and value < 1:
                raise ValueError(f"{name}={value} leaves no knowledge. Give 1 or more, or use fusion='none'.")

    @property
    def uses_knowledge(self) -> bool:
        return FUSIONS[self.fusion].uses_knowledge

    def applies_to(self, sequence: int) -> bool:
        side = self.knowledge_on or FUSIONS[self.fusion].default_side
        return self.uses_knowledge and side in ("both", ("first", "second")[sequence])


class Materials(NamedTuple):
    """What a fusion can make tokens from."""

    lexicon: Lexicon
    options: LayoutOptions
    encode: Callable[[str], list[int]]
    placeholder_id: int
    pad_id: int


class Rewrite(NamedTuple):
    inline: list[Token]
    appended: tuple[Token, ...] = ()


def knowledge_signature(fusion: str, fingerprint: str | None) -> int:
    """A positive number that a tokenizer sends with its output, so that a model can tell that the two agree."""
    signature = 0  # in plain arithmetic, which torch.compile can fold
    for character in f"{fusion} {fingerprint}" if FUSIONS[fusion].uses_knowledge else fusion:
        signature = (signature * 131 + ord(character)) % 999_983
    return signature + 1


class Fusion(nn.Module):
    """The base of the fusions. Other code asks a fusion what it needs, and never which one it is."""

    uses_knowledge: ClassVar[bool] = True
    reads_ids: ClassVar[bool] = True  # the model's half does, that is
    takes_vectors: ClassVar[bool] = False  # `knowledge_ids` are rows of the entity table
    inserts_padding: ClassVar[bool] = False  # into the text, where it counts as a position
    starts_silent: ClassVar[bool] = False  # until it is trained, the model is its backbone
    default_prior: ClassVar[str] = "none"
    default_dropouts: ClassVar[dict[str, float]] = {}
    default_side: ClassVar[Side] = "both"
    keeps_text_tokens: ClassVar[bool] = True
    appends_each_entity_once: ClassVar[bool] = False
    needs_soft_positions: ClassVar[bool] = False

    def __init__(self, config: PreTrainedConfig) -> None:
        super().__init__()
        self.config = config
        self.dropout = nn.Dropout(config.knowledge_dropout)

    @classmethod
    def rewrite(cls, mention: list[Token], row: int, materials: Materials) -> Rewrite:
        return Rewrite(mention)

    @classmethod
    def outside_mentions(cls, token: Token, options: LayoutOptions) -> Token:
        return token

    @property
    def highest_id(self) -> int:
        return self.config.num_entities

    def forward(self, words: Tensor, knowledge: Tensor, word_embeddings: nn.Module) -> Tensor:
        """`knowledge` is vectors if the fusion `takes_vectors`, and otherwise the `knowledge_ids`."""
        return words

    def finish(self, hidden_states: Tensor, knowledge: Tensor) -> Tensor:
        return hidden_states

    def structure(self, knowledge: Tensor, attended: Tensor) -> tuple[Tensor, Tensor] | None:
        """Positions, counted from 0, and which token may see which; None for the backbone's own."""
        return None


class NoFusion(Fusion):
    """The backbone alone."""

    uses_knowledge = reads_ids = False
    starts_silent = True


class SilentProjection(nn.Linear):
    """Starts at zero, so that an untrained model is its backbone."""


class Residual(Fusion):
    """Add the entity's vector to each token of its mention, before the first layer and after the last."""

    takes_vectors = starts_silent = True
    default_prior = "graph"
    default_dropouts = {"knowledge_dropout": 0.1, "mention_dropout": 0.25}

    def __init__(self, config: PreTrainedConfig) -> None:
        super().__init__(config)
        self.projection = SilentProjection(config.knowledge_dim, config.embedding_size, bias=False)
        self.output_projection = SilentProjection(config.knowledge_dim, config.text_config.hidden_size, bias=False)

    @classmethod
    def rewrite(cls, mention: list[Token], row: int, materials: Materials) -> Rewrite:
        return Rewrite([token._replace(knowledge=row) for token in mention])

    def forward(self, words: Tensor, knowledge: Tensor, word_embeddings: nn.Module) -> Tensor:
        if self.training and self.config.mention_dropout:
            # A mention is a run of tokens with one vector, and is hidden whole.
            mention = (knowledge != knowledge.roll(1, 1)).any(-1).cumsum(1) % words.shape[1]
            hidden = torch.rand(mention.shape, device=words.device).gather(1, mention) < self.config.mention_dropout
            words = words * ~(hidden & (knowledge != 0).any(-1))[..., None]
        return words + self.projection(self.dropout(knowledge))

    def finish(self, hidden_states: Tensor, knowledge: Tensor) -> Tensor:
        return hidden_states + self.output_projection(self.dropout(knowledge) * self.config.output_gain)


class _EntityTokens(Fusion):
    """Entities get positions of their own, where their vectors replace a placeholder's word embedding."""

    takes_vectors = True
    default_side = "first"
    keeps_text_tokens = False

    def __init__(self, config: PreTrainedConfig) -> None:
        super().__init__(config)
        self.projection = (
            nn.Identity()
            if config.vectors_in_word_space
            else nn.Linear(config.knowledge_dim, config.embedding_size, bias=False)
        )

    def forward(self, words: Tensor, knowledge: Tensor, word_embeddings: nn.Module) -> Tensor:
        return torch.where((knowledge != 0).any(-1, keepdim=True), self.projection(self.dropout(knowledge)), words)


class Dekcor(_EntityTokens):
    """[CLS] question [SEP] e1 e2 [SEP] context"""

    @classmethod
    def rewrite(cls, mention: list[Token], row: int, materials: Materials) -> Rewrite:
        return Rewrite(mention, (Token(materials.placeholder_id, row),))


class Bertram(_EntityTokens):
    """... e1 / mention ..."""

    @classmethod
    def rewrite(cls, mention: list[Token], row: int, materials: Materials) -> Rewrite:
        return Rewrite([Token(materials.placeholder_id, row), *map(Token, materials.encode("/")), *mention])


class K2E(Fusion):
    """Pad a mention and its first fact to one length (EaKA), and sum their word embeddings."""

    inserts_padding = True
    keeps_text_tokens = False

    @property
    def highest_id(self) -> int:
        return self.config.text_config.vocab_size - 1

    @classmethod
    def rewrite(cls, mention: list[Token], row: int, materials: Materials) -> Rewrite:
        facts = materials.lexicon.facts(row, 1)
        fact = materials.encode(materials.lexicon.name(facts[0][1])) if facts else []
        fact = fact[: materials.options.max_knowledge_length]
        if not fact:
            return Rewrite(mention)
        mention = mention + [Token(materials.pad_id)] * (len(fact) - len(mention))
        fact = fact + [0] * (len(mention) - len(fact))
        return Rewrite([token._replace(knowledge=piece) for token, piece in zip(mention, fact, strict=True)])

    @classmethod
    def outside_mentions(cls, token: Token, options: LayoutOptions) -> Token:
        return token if options.ntpk else token._replace(knowledge=token.id)

    def forward(self, words: Tensor, knowledge: Tensor, word_embeddings: nn.Module) -> Tensor:
        absent = knowledge == 0
        facts = word_embeddings(knowledge.masked_fill(absent, self.config.text_config.pad_token_id))
        return words + (facts if self.config.add_pad_embedding else facts.masked_fill(absent[..., None], 0))


class KBert(Fusion):
    """Hang facts on a mention as branches, which only the mention sees and which take up no positions of the text."""

    keeps_text_tokens = False
    needs_soft_positions = True
    MENTION_START, MENTION, BRANCH_START, BRANCH = 1, 2, 3, 4  # what `knowledge_ids` hold

    @property
    def highest_id(self) -> int:
        return self.BRANCH

    @classmethod
    def rewrite(cls, mention: list[Token], row: int, materials: Materials) -> Rewrite:
        branches = [
            Token(piece, cls.BRANCH if index else cls.BRANCH_START)
            for fact in _spell_facts(row, materials)
            for index, piece in enumerate(materials.encode(fact)[: materials.options.max_knowledge_length])
        ]
        if not branches:
            return Rewrite(mention)
        marks = [cls.MENTION_START] + [cls.MENTION] * (len(mention) - 1)
        return Rewrite([token._replace(knowledge=mark) for token, mark in zip(mention, marks, strict=True)] + branches)

    def structure(self, knowledge: Tensor, attended: Tensor) -> tuple[Tensor, Tensor]:
        def same(values: Tensor) -> Tensor:
            return values[:, :, None] == values[:, None, :]

        def both(rows: Tensor, columns: Tensor) -> Tensor:
            return rows[:, :, None] & columns[:, None, :]

        in_branch = knowledge >= self.BRANCH_START
        in_mention = (knowledge > 0) & ~in_branch
        same_branch = same((knowledge == self.BRANCH_START).long().cumsum(1)) & both(in_branch, in_branch)
        same_mention = same((knowledge == self.MENTION_START).long().cumsum(1))
        visible = both(~in_branch, ~in_branch) | same_branch
        visible = visible | same_mention & (both(in_mention, in_branch) | both(in_branch, in_mention))
        positions = (attended & ~in_branch).long().cumsum(1) - 1 + same_branch.long().tril().sum(-1)
        return positions.clamp(min=0), visible & attended[:, None, :]


class Text(Fusion):
    """[CLS] question [SEP] name: facts or definition [SEP] context"""

    default_side = "first"
    keeps_text_tokens = False
    appends_each_entity_once = True
    reads_ids = False

    @classmethod
    def rewrite(cls, mention: list[Token], row: int, materials: Materials) -> Rewrite:
        facts, definition = ", ".join(_spell_facts(row, materials)), materials.lexicon.definition(row)
        said = (facts or definition) if materials.options.text_source == "facts" else (definition or facts)
        pieces = materials.encode(f"{materials.lexicon.name(row)}: {said}") if said else []
        return Rewrite(mention, tuple(map(Token, pieces[: materials.options.max_knowledge_length])))


def _spell_facts(row: int, materials: Materials) -> list[str]:
    facts = materials.lexicon.facts(row, materials.options.max_facts)
    return [f"{relation.replace('_', ' ')} {materials.lexicon.name(tail)}" for relation, tail in facts]


FUSIONS: dict[str, type[Fusion]] = {
    "residual": Residual,
    "dekcor": Dekcor,
    "bertram": Bertram,
    "k2e": K2E,
    "kbert": KBert,
    "text": Text,
    "none": NoFusion,
}
