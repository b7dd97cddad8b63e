"""What the name of a graph table's column says that it holds."""

import re
from functools import lru_cache

from ...files.records import column_key
from ...options import GraphOptions

PERHAPS_IDS = "unique_id class_id term_id uri concepturi code subcategory_id category_id".split()  # if no two are equal
# For each field, the usual names of its column, the likeliest first.
USUAL_NAMES = {
    "head": "head subject source head_id from source_id src",
    "relation": "relation predicate rel relationship edge relation_type edge_type",
    "tail": "tail object target tail_id to target_id dst",
    "id": f"id entity_id cui concept_id child_id {' '.join(PERHAPS_IDS)}",
    "name": "name label preferred_name canonical_name preferred_label preflabel preferredlabel child child_name term "
    "concept concept_name category_name category title item product",
    "aliases": "aliases alias synonyms synonym altlabels altlabel alt_labels",
    "definition": "definition description",
    "notes": "",
    "types": "types type semantic_types semantic_type type_ids",
    "obsolete": "obsolete is_obsolete deprecated",
    "parent": "parent_id parentid parent_ids parent_code parent parents parent_category_id parent_category broader "
    "is_a subclass_of parent_name",
    "children": "children child_ids narrower subcategories",
    "path": "path full_path category_path breadcrumb breadcrumbs hierarchy taxonomy",
    "levels": "",
    "codes": "",
    "depth": "level depth tier lvl hierarchy_level",
}
# Other names are told by a word in them, as "2022 NAICS Code" is. The first field that matches has the column.
_TELLING_WORDS = {
    "": r"exclu|^(seq|sequence|order|sort|row|index|line)(_|$)|^(old|former|previous|change)_|mapping|replace",
    "obsolete": r"^(is_?)?(obsolete|deprecated|retired|withdrawn)(_?(date|on|at|since|flag))?$",
    "parent": r"^(parent|broader)(_?\w*(id|code|uri|iri|key)s?)?$",
    "aliases": r"(alt(ernat\w+)?|hidden)_?(label|name|term|title)s?$|(^|_)(synonym|alias(es)?)s?$",
    "notes": r"includ|inclusion|(^|_)examples?($|_)",
    "definition": r"(definition|description|scope_?note)s?$|explanatory",
    "id": r"(^|_)(id|no|nr|number|key|identifier|notation)$|(code|uri|iri)$",
    "name": r"(^|_)(name|title|label|term|category|heading|text|caption)$",
}
_LANGUAGES = (
    "ar bg ca cs da de el en es et eu fi fr ga he hr hu is it ja ko lt lv mt nb nl nn pl pt ro ru se sk sl sv tr uk zh"
)
_LANGUAGE = re.compile(rf"(?:^|_)({_LANGUAGES.replace(' ', '|')})(_[a-z]{{2}})?$")
_MOST_WORDS = 6
LEVEL = re.compile(
    r"(?:(?:category|cat)_?)?(?:level|lvl|l|tier|category|cat)_?(\d+)(?:_\w*?(name|term|label|title|code|id|uri|description))?"
)
SUBCATEGORY = re.compile(r"((?:sub_?)+)(category|class|group|topic)")


def named_columns(options: GraphOptions) -> dict[str, list[str]]:
    """What --graph_columns says, as the columns of each field. `path=` says that there is none."""
    named = {}
    for each in options.graph_columns:
        field, _, columns = each.partition("=")
        if field not in USUAL_NAMES or "=" not in each:
            raise ValueError(
                f"--graph_columns takes FIELD=COLUMN, not {each!r}. The fields are: {', '.join(USUAL_NAMES)}."
            )
        listed = columns.split(",") if field in ("levels", "notes") else [columns]
        named[field] = list(map(column_key, filter(None, listed)))
    return named


def _words(column: str) -> str:
    return re.sub(r"[\W_]+", "_", column).strip("_")


def language_of(column: str) -> str | None:
    """Of "Title EN", "label_fi" or "Name (en-GB)"."""
    return found[1] if (found := _LANGUAGE.search(_words(column))) else None


def is_notation(column: str) -> bool:
    """Of the columns that are called like an id: whether people would cite its values."""
    return bool(re.search("code|notation|uri|iri", column))


def stem_of(column: str) -> str:
    """Without its language, and without a remark in brackets."""
    return _LANGUAGE.sub("", _words(re.sub(r"\(.*\)", "", column)))


@lru_cache(maxsize=4096)
def field_of(column: str) -> str | None:
    stem = stem_of(column) if len(column) < 100 else ""
    if not stem and language_of(column):  # a column called EN
        return "name"
    if usual := next((field for field, names in USUAL_NAMES.items() if stem in names.split()), None):
        return usual
    if stem.count("_") >= _MOST_WORDS or re.search(r"[,;|>]", re.sub(r"\(.*\)", "", column)):
        return None
    if LEVEL.fullmatch(stem) or SUBCATEGORY.fullmatch(stem):
        return "levels"
    field = next((field for field, pattern in _TELLING_WORDS.items() if re.search(pattern, stem)), "")
    return None if stem.startswith(("parent", "broader")) and field != "parent" else field or None
