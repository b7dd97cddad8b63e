"""Decide what a run's model predicts, and what its labels stand for."""

import logging
from typing import NamedTuple

from scipy import sparse

from ..knowledge.finding import Finder
from ..knowledge.hierarchy import all_below, marking, require_hierarchy, steps_of
from ..knowledge.pack import KnowledgePack
from ..options import flags_that
from ..priors.grounding import Grounding, as_the_pack_has_it, declared_roots, ground
from ..runtime.configuration import KnowledgeBertConfig
from ..runtime.fusions import FUSIONS, LayoutOptions
from ..tasks.base import Head, Labels
from ..tasks.labels import codes_among, is_negative
from .arguments import RunArguments
from .inputs import Inputs

logger = logging.getLogger(__name__)

# These hold only for the labels that a checkpoint was trained with.
_OF_THE_LABELS = "threshold labels_are_entities labels_from_graph negative_label hierarchy scope calibration".split()


class Plan(NamedTuple):
    head: Head
    pack: KnowledgePack | None
    grounding: Grounding | None  # None where no prior is to be fitted


def labels_of_head(inputs: Inputs) -> list[str]:
    start, kind = inputs.start, inputs.task.model_class.__name__.removeprefix("KnowledgeBert")
    has_head = any(kind in each for each in start.architectures or ())
    return [start.id2label[index] for index in range(start.num_labels)] if has_head else []


def _given_settings(arguments: RunArguments) -> dict[str, object]:
    flags = {**vars(arguments.model), **vars(arguments.data)}
    return {name: flags[name] for name in flags_that("is_remembered") if flags[name] is not None}


def _used_labels(inputs: Inputs) -> set[str]:
    return {label for example in inputs.splits.labelled for label in inputs.task.labels_in(example)}


def _keeps_to_labels(inputs: Inputs, of_head: list[str]) -> bool:
    """Whether a label that the checkpoint lacks is a mistake. If the data has only such, it is for a new head."""
    if not of_head or not (inputs.start.prior or (inputs.start.task_settings or {}).get("labels_from_graph")):
        return False
    known = set(map(str.casefold, inputs.task.classes_of(of_head)))
    return bool(known & set(map(str.casefold, _used_labels(inputs)))) or bool(
        (inputs.start.task_settings or {}).get("labels_from_graph")
    )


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
    used, had_rows = _used_labels(inputs), earlier.pop("labels_with_rows", None)
    negative = of_labels.get("negative_label")
    if negative is not None and not arguments.model.head_labels and (negative in used or used <= set(of_head)):
        earlier["negative_label"] = negative  # or else one would be guessed
    head = task.configure(inputs.splits.labelled, {**earlier, **_given_settings(arguments)}, known)
    if list(head.labels.get("id2label", {}).values()) == of_head:
        renamed = ("negative_label", "labels_are_entities") if arguments.model.head_labels else ()
        head = head._replace(settings={key: of_labels[key] for key in of_labels if key not in renamed} | head.settings)
        if "labels_with_rows" in head.settings:
            head.settings["labels_with_rows"] = had_rows  # None where the checkpoint does not say
    elif inputs.start.prior:
        logger.warning("The data has other labels than the checkpoint, so the checkpoint's prior is left out.")
    return Plan(head, None, None)


def _prior_for(arguments: RunArguments, inputs: Inputs, head: Head) -> str:
    flags, task = arguments.prior, inputs.task
    is_wanted = flags.declares_labels or flags.unlabelled_file or flags.unlabelled_dataset
    if not head.classes and (is_wanted or flags.prior not in (None, "none")):
        raise ValueError(
            "The graph teaches only named labels: of texts, or of entities in them. Remove --prior, "
            "--label_entities and the like."
        )
    if flags.prior not in (None, "none", *task.priors):
        raise ValueError(f"{task.name} has no --prior {flags.prior}. Choose from: {', '.join([*task.priors, 'none'])}.")
    keeps_head = list(head.labels.get("id2label", {}).values()) == labels_of_head(inputs)
    suits = is_wanted or (head.suits_prior and arguments.schedule.do_train and not keeps_head)
    return flags.prior or (FUSIONS[arguments.model.fusion or LayoutOptions.fusion].default_prior if suits else "none")


def _among_entities(arguments: RunArguments, inputs: Inputs, pack: KnowledgePack) -> Plan:
    """The flags that name labels can only narrow the entities that such a task chooses from."""
    finder, task = Finder(pack.graph), inputs.task
    references = [("--labels_under", name) for name in arguments.prior.labels_under]
    if references or inputs.label_entities:
        require_hierarchy(pack.graph)
    roots = marking(
        [finder.resolve(references + [(row.place, row.entity) for row in inputs.label_entities])], len(pack)
    )
    members = all_below(finder.parents, roots) if roots.nnz else marking([list(range(len(pack)))], len(pack))
    grounding = Grounding(["A mention"], roots, members, arguments.prior.prior or "graph", pack, finder)
    pack = task.pack_for(pack, grounding) if roots.nnz else pack
    head = task.configure(inputs.splits.labelled, _given_settings(arguments), Labels())
    return Plan(head, pack, grounding._replace(pack=pack))


def plan_run(arguments: RunArguments, inputs: Inputs, pack: KnowledgePack | None) -> Plan:
    if isinstance(inputs.start, KnowledgeBertConfig):
        return _going_on(arguments, inputs)
    if inputs.task.names_entities and pack:
        return _among_entities(arguments, inputs, pack)
    flags, splits = arguments.prior, inputs.splits
    finder, given = Finder(pack.graph) if pack else None, _given_settings(arguments)
    declared, codes = {}, []
    if pack and finder and flags.declares_labels:
        declared = declared_roots(flags, inputs.label_entities, finder, set(pack.info["linker"]["exclude"]))
    elif finder and given.get("problem_type") != "regression":
        codes = codes_among([each for each in splits.labelled if not is_negative(each.label, given)], finder)
    from_graph = flags.labels_from_graph or bool(flags.labels_under)
    head = inputs.task.configure(splits.labelled, given, Labels(labels_of_head(inputs), list(declared) or codes))
    prior, labels = _prior_for(arguments, inputs, head), list(head.classes)
    if prior == "none" and not declared:
        return Plan(head, pack, None)
    nothing = sparse.csr_matrix((0, len(labels)), dtype=bool)
    grounding = (
        ground(pack, labels, declared, prior, finder)
        if pack
        else Grounding(labels, nothing, nothing, prior, is_declared=False)
    )
    if (negative := head.settings.get("negative_label")) in labels:
        grounding = grounding._replace(negative=labels.index(negative))
    traits = {"labels_are_entities": grounding.are_entities, "labels_from_graph": from_graph}
    head = head._replace(settings=head.settings | {name: True for name, holds in traits.items() if holds})
    if pack and traits["labels_are_entities"]:
        head.settings["hierarchy"] = steps_of(pack.graph)
    grounding = as_the_pack_has_it(grounding)
    if pack and declared and prior == "graph":
        pack = inputs.task.pack_for(pack, grounding)
    return Plan(head, pack, None if prior == "none" else grounding._replace(pack=pack))
