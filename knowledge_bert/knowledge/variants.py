"""Other ways to write an English term, made by rule. They rank below everything that the graph itself lists."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_TECHNICAL_NOUN = r"\w{3,}(?:icity|idity|pathy|osis|itis|[aemrsx]ia|spasm|trophy|ification)"
# Each rule is a pattern and its replacement, in RE2's syntax.
SPELLINGS = [
    (r"^([^,()]{3,}), ([^,()]{3,})$", r"\2 \1"),  # Necrosis, Renal Papillary
    (r"^([^,()]{3,}), ([^,()]{3,}), ([^,()]{3,})$", r"\3 \2 \1"),
    (r"^([^()]{4,}) \([A-Za-z ]{4,}\)$", r"\1"),  # Asthma (disorder)
    (r"([Ss])ulf", r"\1ulph"),
    (r"([a-z]{2})-([A-Za-z]{3})", r"\1\2"),  # antiarrhythmic
]
DERIVATIONS = [
    (r"^(\w{5,})sion$", r"\1sive"),  # hypertensive
    (r"^(\w{3,}[oe])sis$", r"\1tic"),  # necrotic
    (r"^(\w{3,})psy$", r"\1ptic"),  # epileptic
    (r"^(\w{4,}(?:em|en|ur|ox|ym|hm|eg|lg|er|ax|on|om|ob))ia$", r"\1ic"),  # anemic
    (r"^(\w{3,}(?:path|troph|erg|egal|cephal))y$", r"\1ic"),  # neuropathic
    (r"^(\w{3,})itis$", r"\1itic"),  # arthritic
    (r"^(\w{4,})ism$", r"\1ic"),  # thromboembolic
    # A technical noun carries the meaning without the one word beside it: Neurotoxicity Syndromes; Rigidity, Muscle
    (rf"^({_TECHNICAL_NOUN})(?: (?i:syndrome|disorder|disease)s?|, \w+)$", r"\1"),
    (r"^(?i:acute|chronic|primary|idiopathic) (\w{4,} [\w -]{4,})$", r"\1"),  # Acute Renal Injury
]


def make_variants(aliases: pa.Array, derivations: bool) -> tuple[pa.Array, np.ndarray]:
    """The variants of `aliases`, and for each the index of the alias that it was made from."""
    variants, origins = [], []
    for pattern, replacement in SPELLINGS + DERIVATIONS if derivations else SPELLINGS:
        matches = pc.match_substring_regex(aliases, pattern)
        variants.append(pc.replace_substring_regex(aliases.filter(matches), pattern, replacement))
        origins.append(np.flatnonzero(matches.to_numpy(zero_copy_only=False)))
    return pa.concat_arrays(variants), np.concatenate(origins)
