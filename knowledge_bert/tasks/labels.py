"""What the tasks with named labels share. Labels that differ only in case are one label."""

from __future__ import annotations

import difflib
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.texts import as_whole_number, counts_classes, label_name
from ..runtime.decoding import Example

if TYPE_CHECKING:
    from ..knowledge.finding import Finder

logger = logging.getLogger(__name__)

NONE_FITS = "(none fits)"  # as a row's label, it is the negative label, with no flag to say so
_LABELS_IN_A_CARD = 50


def as_number(label: object) -> float | None:
    try:
        return value if math.isfinite(value := float(str(label))) else None
    except ValueError:
        return None


def is_negative(label: object, settings: Mapping[str, Any]) -> bool:
    """Whether it is the `negative_label`, however that is spelled."""
    given = settings.get("negative_label")
    return isinstance(label, str) and bool(given) and _plainly(label) == _plainly(str(given))


def _plainly(label: str) -> str:
    return as_whole_number(label_name(label)).casefold()


def distinct_labels(uses: Iterable[str]) -> list[str]:
    """Each label once, spelled as it most often is."""
    counts = Counter(uses)
    spellings = {name.casefold(): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    if merged := sorted(counts.keys() - spellings.values()):
        logger.warning("Labels that differ only in case are one label: %s were respelled.", merged[:5])
    return list(spellings.values())


def unknown_label(place: str, label: str, spellings: Mapping[str, str]) -> ValueError:
    """`spellings` gives the label for each way to write one."""
    number = as_number(label)
    if alike := [each for each in spellings.values() if number is not None and as_number(each) == number]:
        return ValueError(
            f"{place}: {label!r} is none of the labels. It may be {alike[0]}, which a spreadsheet shortened as a "
            "number. Format that column as text, and mend it."
        )
    nearest = difflib.get_close_matches(label.casefold(), spellings, cutoff=0.3)
    listed = [spellings[each] + f" ({each})" * (spellings[each].casefold() != each) for each in nearest]
    return ValueError(
        f"{place}: {label!r} is not one of the labels. The nearest are: {', '.join(listed) or 'none'}. Mend it; or, if "
        "it is a label, give it a row in --label_entities, with - if it stands for no entity. If its column holds "
        "no labels at all, name the right one with --label_column, or add an empty one called label."
    )


def codes_among(examples: Sequence[Example], finder: Finder) -> list[str]:
    """The examples' labels, if most are ids of the graph. Then any other that looks like a code is a mistake."""
    listed = ((each.place, each.label if isinstance(each.label, list) else [each.label]) for each in examples)
    places = {label: place for place, labels in reversed(list(listed)) for label in labels if isinstance(label, str)}
    whole = finder.with_ids(list(map(as_whole_number, places)))
    positions = np.where((written := finder.with_ids(list(places))) < 0, whole, written)
    ids = {label: finder.cell("id", each) for label, each in zip(places, positions.tolist(), strict=True) if each >= 0}
    strays = [label for label in reversed(places) if label not in ids and any(map(str.isdigit, label))]
    all_ids = finder.graph.entities["id"].to_pylist() if strays else []
    numbers = {as_number(each) for each in all_ids if each[0] == "0" or each[-1] == "0"} - {None}
    evidence = [*ids, *(label for label in strays if as_number(label) in numbers)]
    if 2 * sum(not counts_classes(label, len(places)) for label in evidence) <= len(places):
        return []
    if strays:
        raise unknown_label(places[strays[0]], strays[0], {each.casefold(): each for each in all_ids})
    return in_order(distinct_labels(ids.get(label, label) for label in places))


def in_order(labels: Iterable[str]) -> list[str]:
    return sorted(labels, key=lambda name: (as_number(name) is None, as_number(name) or 0, name.casefold()))


def keep_order(labels: Sequence[str], known_labels: Sequence[str]) -> dict[int, str]:
    """Number the labels. A head that already knows all of them goes on meaning what it meant."""
    known = {label.casefold() for label in known_labels}
    return dict(enumerate(known_labels if {label.casefold() for label in labels} <= known else labels))


def count_unknown(wanted: Iterable[str], labels: Iterable[str]) -> Counter[str]:
    known = set(labels)
    if unknown := [name for name in wanted if name not in known]:
        logger.warning("The data has labels that the model does not have, such as %s.", sorted(set(unknown))[:5])
    return Counter({"labels that the model does not have": len(unknown)})


def label_facts(labels: Sequence[str]) -> list[tuple[str, object]]:
    shown = list(labels[:_LABELS_IN_A_CARD])
    if len(shown) < len(labels):
        shown.append(f"and {len(labels) - len(shown):,} more")
    return [("Labels", ", ".join(shown))]
