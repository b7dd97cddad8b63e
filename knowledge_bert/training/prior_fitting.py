"""Fit a run's prior, with the encoders that its flags ask for."""

import logging

import numpy as np
from transformers import PreTrainedConfig

from ..data.splits import Splits
from ..files.text import printable
from ..knowledge.adapting import adapted, batches_of
from ..knowledge.backbone import Backbone
from ..knowledge.encoder import Encoder
from ..knowledge.sentence_encoders import is_only_language_model, read_sentence_encoder
from ..options import DEFAULT_BACKBONE, changed
from ..priors.base import Prior
from ..priors.grounding import Grounding
from ..runtime.modeling import ModelWithHead
from ..runtime.storage_pack import public_name
from ..tasks.base import Task
from ..tasks.text_classification import TextClassification
from .arguments import RunArguments
from .checks import check_going_on

logger = logging.getLogger(__name__)

_TEXTS_FOR_AN_OPINION = 20
_SENTENCE_ENCODERS = (
    f"{DEFAULT_BACKBONE} or, beyond English, sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
)


def compares_texts(task: type[Task], grounding: Grounding | None) -> bool:
    """Whether the prior uses the backbone as a sentence encoder."""
    return grounding is not None and (task.learns_from_unlabelled or task.names_entities)


def check_encoders(
    arguments: RunArguments, task: type[Task], start: PreTrainedConfig, grounding: Grounding | None, splits: Splits
) -> None:
    flags, name, classifies = arguments.prior, arguments.backbone, grounding and task.learns_from_unlabelled
    if flags.prompt is not None and not compares_texts(task, grounding):
        raise ValueError("--prompt is for a classifier's prior or a linker, and this run has neither. Remove it.")
    if not classifies and (given := {"adapt_encoder", "second_opinion"} & set(changed(flags))):
        raise ValueError(f"--{min(given)} is for a classifier's prior, which this run has not. Remove the flag.")
    if flags.adapt_encoder and grounding and (grounding.pack is None or grounding.names_only):
        raise ValueError("--adapt_encoder learns from the graph. Give --knowledge, and no --prior names.")
    if flags.second_opinion and len({each.texts for each in splits.unlabelled}) < _TEXTS_FOR_AN_OPINION:
        raise ValueError(
            f"--second_opinion labels the unlabelled texts, and takes at least {_TEXTS_FOR_AN_OPINION} distinct ones. "
            "Give them with --unlabelled_file, or as rows of the training file with an empty label."
        )
    has_rows = splits.train and arguments.schedule.do_train
    if classifies and not has_rows and not flags.adapt_encoder and is_only_language_model(name, start):
        raise ValueError(
            f"{name} is no sentence encoder, so without labelled rows it would mostly guess. Choose "
            f"{_SENTENCE_ENCODERS}; or give labelled rows, or --adapt_encoder."
        )


def _second_encoder(name: str, arguments: RunArguments) -> Encoder:
    other, training = Backbone(name), arguments.training
    if is_only_language_model(name, other.model.config) or "Classification" in str(other.model.config.architectures):
        raise ValueError(f"--second_opinion {name} is no sentence encoder. Give one, such as {_SENTENCE_ENCODERS}.")
    pooling = read_sentence_encoder(name, other.model.config.hidden_size, other.tokenizer).to(training.device)
    model, cache = other.model.to(training.device), arguments.pack.definition_cache
    return Encoder(model, other.tokenizer, cache, training.bf16, pooling=pooling).centred()


def _classifier_prior(
    task: TextClassification, grounding: Grounding, encoder: Encoder, splits: Splits, arguments: RunArguments
) -> Prior:
    """Leaves the `encoder` adapted, if that is asked for and the labelled rows do not speak against it."""
    flags, settings = arguments.prior, arguments.fit_settings
    other = _second_encoder(flags.second_opinion, arguments) if flags.second_opinion else None
    facts = [("Second opinion", public_name(flags.second_opinion))] if flags.second_opinion else []
    if not flags.adapt_encoder or grounding.pack is None:
        prior = task.fit_prior(grounding, encoder, splits, settings, other)
    else:
        members = np.flatnonzero(grounding.members.getnnz(axis=1))
        batches = batches_of(grounding.pack.graph, members, int(settings.adaptation_steps))
        has_nothing_to_keep = is_only_language_model(arguments.backbone, encoder.backbone.config)
        candidate = adapted(encoder, batches, 1 if has_nothing_to_keep else settings.adaptation_share)
        prior = task.fit_prior(grounding, candidate, splits, settings, other)
        plain = task.fit_prior(grounding, encoder, splits, settings, other) if prior.ensemble.selection else None
        if plain and plain.beats(prior):
            prior, outcome = plain, "dropped, as it did worse on the labelled rows"
        else:
            encoder.backbone.load_state_dict(candidate.backbone.state_dict())
            outcome = f"{len(batches):,} steps on the graph"
        facts.append(("Adapting the encoder", outcome))
    prior.facts += facts
    return prior


def fit_prior(
    model: ModelWithHead, task: Task, grounding: Grounding | None, splits: Splits, arguments: RunArguments
) -> Prior | None:
    training, settings = arguments.training, arguments.fit_settings
    splits = splits if arguments.schedule.do_train else splits._replace(train=[])
    if splits.unlabelled and not (grounding and task.learns_from_unlabelled):
        logger.warning("Only a classifier's prior learns from unlabelled texts, so they are not used.")
    if grounding is None:
        prior = task.extend_prior(model, splits.train, settings) if splits.train else None
        if splits.train and prior is None and model.prior is not None:
            check_going_on(arguments, task, splits.train)
        return prior
    encoder = Encoder(
        model.to(training.device).base_model, task.tokenizer, arguments.pack.definition_cache, training.bf16
    )
    with training.main_process_first(desc="encoding the graph"):
        encoder = encoder.centred() if compares_texts(type(task), grounding) else encoder
        if isinstance(task, TextClassification):
            prior = _classifier_prior(task, grounding, encoder, splits, arguments)
        else:
            prior = task.fit_prior(grounding, encoder, splits, settings)
    for name, value in prior.facts if prior else []:
        logger.info("%s", printable(f"{name}: {value}"))
    return prior
