"""Decide what a run's model predicts, and what teaches it."""

import logging
from typing import NamedTuple

from scipy import sparse

from ..arguments.flags import flags_that
from ..arguments.run import RunArguments
from ..configuration import KnowledgeBertConfig
from ..fusion import FUSIONS, LayoutOptions
from ..knowledge.finding import Finder
from ..knowledge.hierarchy import all_below, marking, require_hierarchy
from ..knowledge.pack import KnowledgePack
from ..tasks.base import Head, Labels
from ..tasks.labels import codes_among
from ..teaching.meanings import Meanings, declared_roots, meanings_of
from ..teaching.teacher import Teacher
from .inputs import Inputs

logger = logging.getLogger(__name__)

# These hold only for the labels that a checkpoint was trained with.
_OF_THE_LABELS = ("threshold", "labels_are_entities", "labels_from_graph", "negative_label", "prior")


class Plan(NamedTuple):
    head: Head
    pack: KnowledgePack | None
    teacher: Teacher | None


def labels_of_head(inputs: Inputs) -> list[str]:
    start, kind = inputs.start, inputs.task.model_class.__name__.removeprefix("KnowledgeBert")
    has_head = any(kind in each for each in start.architectures or ())
    return [start.id2label[index] for index in range(start.num_labels)] if has_head else []


def _given_settings(arguments: RunArguments) -> dict[str, object]:
    flags = {**vars(arguments.model), **vars(arguments.data)}
    return {name: flags[name] for name in flags_that("is_remembered") if flags[name] is not None}


def _keeps_to_labels(inputs: Inputs, of_head: list[str]) -> bool:
    """Whether a label that the checkpoint lacks is a mistake. If the data has only such, it is for a new head."""
    if not of_head or not (inputs.start.prior or (inputs.start.task_settings or {}).get("labels_from_graph")):
        return False
    known = set(map(str.casefold, inputs.task.classes_of(of_head)))
    used = {label.casefold() for example in inputs.splits.labelled for label in inputs.task.labels_in(example)}
    return bool(used & known) or bool((inputs.start.task_settings or {}).get("labels_from_graph"))


def _going_on(arguments: RunArguments, inputs: Inputs) -> Plan:
    """A trained checkpoint says how it read its data, and keeps its prior as long as it keeps its labels."""
    task, stored, of_head = inputs.task, inputs.start.task_settings or {}, labels_of_head(inputs)
    earlier = {
        key: value
        for key, value in stored.items()
        if stored.get("task") == task.name and task.usual_settings.get(key) != value
    }
    known = Labels(of_head, task.classes_of(of_head) if _keeps_to_labels(inputs, of_head) else ())
    of_labels = {key: earlier.pop(key) for key in _OF_THE_LABELS if key in earlier}
    head = task.configure(inputs.splits.labelled, {**earlier, **_given_settings(arguments)}, known)
    if list(head.labels.get("id2label", {}).values()) == of_head:
        renamed = ("negative_label", "labels_are_entities") if arguments.model.head_labels else ()
        head = head._replace(settings={key: of_labels[key] for key in of_labels if key not in renamed} | head.settings)
    elif inputs.start.prior:
        logger.warning("The data has other labels than the checkpoint, so the checkpoint's prior is left out.")
    return Plan(head, None, None)


def _prior_for(arguments: RunArguments, inputs: Inputs, head: Head) -> str:
    flags, task = arguments.teacher, inputs.task
    is_wanted = flags.declares_labels or flags.unlabelled_file or flags.unlabelled_dataset
    if not head.classes and (is_wanted or flags.prior not in (None, "none")):
        raise ValueError(
            "The graph teaches only named labels: of texts, or of entities in them. Remove --prior, "
            "--label_entities and the like."
        )
    if flags.prior not in (None, "none", *task.priors):
        raise ValueError(f"{task.name} has no --prior {flags.prior}. Choose from: {', '.join([*task.priors, 'none'])}.")
    keeps_head = list(head.labels.get("id2label", {}).values()) == labels_of_head(inputs)
    # Adapters are expected to fit the plain backbone, which a prior would undo.
    suits = is_wanted or (head.suits_prior and arguments.learns and not keeps_head and not arguments.model.lora_rank)
    prior = flags.prior or (FUSIONS[arguments.model.fusion or LayoutOptions.fusion].default_prior if suits else "none")
    if prior == "none" and (flags.unlabelled_file or flags.unlabelled_dataset):
        logger.warning("Only a prior learns from unlabelled texts, and this run has none.")
    return prior


def _teacher(
    arguments: RunArguments, prior: str, meanings: Meanings, pack: KnowledgePack | None, finder: Finder | None
) -> Teacher:
    cache_dir, in_bf16 = arguments.pack.definition_cache, arguments.training.bf16
    return Teacher(prior, meanings, pack, finder, arguments.teacher.declares_labels, cache_dir, in_bf16)


def _among_entities(arguments: RunArguments, inputs: Inputs, pack: KnowledgePack) -> Plan:
    """The flags that name labels can only narrow the entities that such a task chooses from."""
    finder, task = Finder(pack.graph), inputs.task
    references = [("--labels_under", name) for name in arguments.teacher.labels_under]
    if references or inputs.label_entities:
        require_hierarchy(pack.graph)
    roots = marking(
        [finder.resolve(references + [(row.place, row.entity) for row in inputs.label_entities])], len(pack)
    )
    members = all_below(finder.parents, roots) if roots.nnz else marking([list(range(len(pack)))], len(pack))
    meanings = Meanings(["A mention"], roots, members, are_entities=False)
    pack = task.pack_for(pack, meanings) if roots.nnz else pack
    head = task.configure(inputs.splits.labelled, _given_settings(arguments), Labels())
    return Plan(head, pack, _teacher(arguments, arguments.teacher.prior or "graph", meanings, pack, finder))


def plan_run(arguments: RunArguments, inputs: Inputs, pack: KnowledgePack | None) -> Plan:
    if isinstance(inputs.start, KnowledgeBertConfig):
        return _going_on(arguments, inputs)
    if inputs.task.names_entities and pack:
        return _among_entities(arguments, inputs, pack)
    flags, splits = arguments.teacher, inputs.splits
    finder, given = Finder(pack.graph) if pack else None, _given_settings(arguments)
    declared, codes = {}, []
    if pack and finder and flags.declares_labels:
        declared = declared_roots(flags, inputs.label_entities, finder, set(pack.info["linker"]["exclude"]))
    elif finder and given.get("problem_type") != "regression":
        codes = codes_among(splits.labelled, finder)
    from_graph = flags.labels_from_graph or bool(flags.labels_under)
    head = inputs.task.configure(splits.labelled, given, Labels(labels_of_head(inputs), list(declared) or codes))
    prior, labels = _prior_for(arguments, inputs, head), list(head.classes)
    if prior == "none" and not declared:
        return Plan(head, pack, None)

    if pack is None:
        nothing = sparse.csr_matrix((0, len(labels)), dtype=bool)
        meanings = Meanings(labels, nothing, nothing, are_entities=False)
    else:
        assert finder is not None
        meanings = meanings_of(labels, declared, finder, pack, prior)
        pack = inputs.task.pack_for(pack, meanings) if declared and prior == "graph" else pack
    traits = {"labels_are_entities": meanings.are_entities, "labels_from_graph": from_graph}
    head = head._replace(settings=head.settings | {name: True for name, holds in traits.items() if holds})
    return Plan(head, pack, None if prior == "none" else _teacher(arguments, prior, meanings, pack, finder))
