"""Change what a trained model knows, without training it again."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..files.results import refuse_if_taken
from ..files.wording import counted
from ..hub.cards import write_derived_card
from ..inference.checkpoints import open_task
from ..knowledge.editing import GraphEdit
from ..knowledge.encoder import Encoder
from ..knowledge.graph import KnowledgeGraph
from ..knowledge.hierarchy import steps_of
from ..loading import load_model, without_weight_bars
from ..modeling import MODELS
from ..priors.refitting import Refitted, refit_classifier, refit_tagger
from ..runtime.linker_index import NameIndex
from ..runtime.modeling_base import KnowledgeBertPreTrainedModel
from ..runtime.modeling_prior import ClassPrior
from ..runtime.storage_folders import saving
from ..runtime.tokenization import KnowledgeBertTokenizer
from ..tasks.token_classification import TokenClassification
from .folder import is_of_a_model

logger = logging.getLogger(__name__)


def edit_knowledge(
    model: KnowledgeBertPreTrainedModel,
    tokenizer: KnowledgeBertTokenizer,
    add: KnowledgeGraph | None = None,
    remove: Iterable[Sequence[str]] = (),
    remove_entities: Iterable[str] = (),
    remove_aliases: Iterable[str] = (),
) -> None:
    """Add or remove entities, aliases and facts. The model and its tokenizer change in place.

    The graph's part of a prior becomes what training on the edited graph would make it. An entity whose facts change
    gets the mean vector of the entities that share each of its facts, and those below it move with it.

    Args:
        model: A KnowledgeBert model.
        tokenizer: Its tokenizer.
        add: A graph of additions. Its triples may name the model's entities, by id or by name. An entity with a known
            id adds its name and aliases to that entity.
        remove: Facts to remove, as (head, relation, tail). To correct a fact, remove it and add the right one.
        remove_entities: Entities to remove with their facts, by id or by name.
        remove_aliases: Aliases to take from the entities that they link to.
    """
    for each in model, tokenizer:
        _take_installed_code(each)
    pack = model.config.pack or {}
    if tokenizer.lexicon is None or tokenizer.lexicon.fingerprint != pack.get("fingerprint"):
        raise ValueError("The tokenizer and the model do not share a pack. Load both from the same checkpoint.")
    if isinstance(getattr(model, "prior", None), NameIndex):
        raise ValueError("An entity linker's index cannot be edited. Change the graph, and `train` the linker again.")
    edit = GraphEdit(tokenizer.lexicon, pack["linker"])
    for fact in remove:
        edit.remove_fact(*fact)
    for alias in [remove_aliases] if isinstance(remove_aliases, str) else remove_aliases:
        edit.remove_alias(alias)
    for entity in [remove_entities] if isinstance(remove_entities, str) else remove_entities:
        edit.remove_entity(entity)
    if add is not None:
        edit.add(add)
    lexicon = edit.finish()

    # Nothing of the model has changed yet, and nothing after this can fail.
    if refitted := _refitted(model, tokenizer, edit):
        _relabel(model, refitted)
        of_prior = {**model.prior.record["settings"], **refitted.settings}
        model.set_prior(type(model.prior).of(refitted.buffers, len(refitted.labels), of_prior))
    settings = model.config.task_settings or {}
    if "hierarchy" in settings:
        settings["hierarchy"] = steps_of(edit.after)
    if settings.get("calibration", {}).get("cutoffs"):
        settings["calibration"] = settings["calibration"] | {"cutoffs": {}}
        logger.warning(
            "The accepted rows were checked on the model as it was, so none is accepted until you train again."
        )
    tokenizer.lexicon, tokenizer.fingerprint = lexicon, lexicon.fingerprint
    model.config.pack = pack | {"fingerprint": lexicon.fingerprint, "entities": len(lexicon), "graph": edit.after.info}
    if (table := model.base_model.entity_table) is not None:
        weight = edit.vectors(table.weight.detach().cpu()).to(table.weight.device)
        table.weight = weight if model.config.freeze_entity_table else nn.Parameter(weight)
        model.config.num_entities = len(lexicon)
        table.signature.fill_(model.config.knowledge_signature)
    logger.info("The graph now has %s entities; the facts of %s changed.", f"{len(lexicon):,}", len(edit.changed))


def _take_installed_code(loaded: Any) -> None:
    """With `trust_remote_code=True`, an object may have its checkpoint's own class, which is of any release."""
    installed = {each.__name__: each for each in (*MODELS, KnowledgeBertTokenizer)}.get(type(loaded).__name__)
    if installed is None or isinstance(loaded, installed):
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, without_weight_bars():
        loaded.save_pretrained(folder)
        again = installed.from_pretrained(folder)
    loaded.__class__, loaded.__dict__ = installed, vars(again.to(loaded.device) if hasattr(again, "to") else again)


def _refitted(
    model: KnowledgeBertPreTrainedModel, tokenizer: KnowledgeBertTokenizer, edit: GraphEdit
) -> Refitted | None:
    config, settings = model.config, model.config.task_settings or {}
    labels, from_graph = [config.id2label[each] for each in range(config.num_labels)], "labels_from_graph" in settings
    if getattr(model, "prior", None) is None:
        if settings.get("labels_are_entities") and (lost := set(labels) - set(edit.after.entities["id"].to_pylist())):
            raise ValueError(f"{min(lost)} is a label of this model's head. To remove it, train the model again.")
        return None
    stored = {name: each.cpu() for name, each in model.prior.state_dict().items()}
    buffers = {name: each.float() if each.is_floating_point() else each for name, each in stored.items()}
    if not isinstance(model.prior, ClassPrior):
        types = TokenClassification.classes_of(labels)
        return Refitted(refit_tagger(buffers, edit, types, from_graph), labels, np.arange(len(labels)))
    return refit_classifier(
        buffers,
        edit,
        labels,
        Encoder(model.base_model, tokenizer),
        labels_from_graph=from_graph,
        stored_settings=model.prior.record["settings"],
    )


@torch.no_grad()
def _relabel(model: KnowledgeBertPreTrainedModel, refitted: Refitted) -> None:
    """To the head, a new label is like the one that it has seen least."""
    if refitted.sources.tolist() == list(range(model.config.num_labels)):
        return
    layer = [each for each in model.head.modules() if isinstance(each, nn.Linear)][-1]
    sources = torch.from_numpy(refitted.sources).to(layer.bias.device)
    sources = torch.where(sources < 0, layer.bias.argmin(), sources)
    layer.weight, layer.bias = nn.Parameter(layer.weight[sources]), nn.Parameter(layer.bias[sources])
    layer.out_features = len(sources)
    for config in model.config, model.config.text_config:
        config.id2label = dict(enumerate(refitted.labels))
        config.label2id = {label: number for number, label in enumerate(refitted.labels)}


@without_weight_bars()
def edit_checkpoint(
    checkpoint: str,
    output_dir: Path,
    overwrite_output_dir: bool,
    add: Sequence[str],
    remove: Sequence[str],
    remove_entities: Sequence[str],
    remove_aliases: Sequence[str],
    encoding: str,
) -> None:
    if not (add or remove or remove_entities or remove_aliases):
        raise ValueError("There is nothing to change. Give --add, --remove, --remove_entities or --remove_aliases.")
    refuse_if_taken(output_dir, overwrite_output_dir)
    added = KnowledgeGraph.from_files(*add, encoding=encoding) if add else None
    removed = KnowledgeGraph.from_files(*remove, encoding=encoding).triples.to_pylist() if remove else []
    with saving(output_dir, is_of_a_model) as staged:  # the results were measured on another model
        task, source = open_task(checkpoint)
        model, tokenizer = load_model(task.model_class, source), task.tokenizer
        edit_knowledge(
            model, tokenizer, added, [tuple(row.values()) for row in removed], remove_entities, remove_aliases
        )
        model.save_pretrained(staged)
        tokenizer.save_pretrained(staged)
        change = (
            f"its knowledge was edited: {counted(len(added.edges) if added else 0, 'triples')} added, "
            f"{len(removed):,} removed"
        )
        if remove_entities or remove_aliases:
            change += f"; entities removed: {len(remove_entities):,}, and aliases: {len(remove_aliases):,}"
        write_derived_card(staged, output_dir.resolve().name, type(task)(tokenizer, model.config), checkpoint, change)
