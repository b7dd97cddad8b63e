"""What the tasks with named labels share. Labels that differ only in case are one label."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence

logger = logging.getLogger(__name__)

_LABELS_IN_A_CARD = 50


def as_number(label: object) -> float | None:
    try:
        return value if math.isfinite(value := float(str(label))) else None
    except ValueError:
        return None


def distinct_labels(uses: Iterable[str]) -> list[str]:
    """Each label once, spelled as it most often is."""
    counts = Counter(uses)
    spellings = {name.casefold(): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    if merged := sorted(counts.keys() - spellings.values()):
        logger.warning("Labels that differ only in case are one label: %s were respelled.", merged[:5])
    return list(spellings.values())


def with_declared(used: Sequence[str], declared: Sequence[str]) -> list[str]:
    """The declared labels, and then the other ones that examples use."""
    known = set(map(str.casefold, declared))
    others = [label for label in used if label.casefold() not in known]
    if declared and others:
        logger.warning(
            "--label_entities does not have %s of the examples' labels, such as %s.", len(others), others[:5]
        )
    return [*declared, *others]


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
