"""A UMLS META folder in Rich Release Format, streamed."""

import io
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from tqdm.auto import tqdm

from ...files.text import open_file
from ...options import GraphOptions
from .fragment import ENTITY_SCHEMA, TEXT, TRIPLE_SCHEMA, Fragment
from .languages import umls_code

_COLUMNS = {
    "MRCONSO": "CUI LAT TS LUI STT SUI ISPREF AUI SAUI SCUI SDUI SAB TTY CODE STR SRL SUPPRESS CVF",
    "MRDEF": "CUI AUI ATUI SATUI SAB DEF SUPPRESS CVF",
    "MRSTY": "CUI TUI STN STY ATUI CVF",
    "MRREL": "CUI1 AUI1 STYPE1 REL CUI2 AUI2 STYPE2 RELA RUI SRUI SAB SL RG DIR SUPPRESS CVF",
}
_NOT_FACTS = ("SIB", "AQ", "QB")  # siblings and allowed qualifiers
_SECONDS_UNSHOWN = 2


def _among(column: pa.Array, values: Sequence[str]) -> pa.Array:
    return pc.is_in(pc.utf8_upper(column), pa.array([value.upper() for value in values], TEXT))


class _Joined(io.RawIOBase):
    """Several files as one stream. The parts of a split file may end in the middle of a row."""

    def __init__(self, paths: list[Path], bar: tqdm) -> None:
        self._blocks, self._left = self._read(paths, bar), memoryview(b"")

    @staticmethod
    def _read(paths: list[Path], bar: tqdm) -> Iterator[bytes]:
        for path in paths:
            with open_file(path) as file:
                done = 0
                for block in iter(partial(file.read, 1 << 22), b""):
                    position = os.lseek(file.fileno(), 0, os.SEEK_CUR)  # on the disk, where it may be gzipped
                    bar.update(position - done)
                    done = position
                    yield block

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._left or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(left))
        buffer[:count], self._left = left[:count], left[count:]
        return count


class _Release:
    def __init__(self, folder: Path, options: GraphOptions) -> None:
        self.folder, self.options = folder, options
        self.languages = list(map(umls_code, options.languages or ["ENG"]))
        self.skipped: Counter[str] = Counter()

    def files(self, name: str) -> list[Path]:
        """The whole file, or else its parts: MRREL.RRF.aa.gz, MRREL.RRF.ab.gz and so on."""
        found = (sorted(self.folder.glob(f"{name}.RRF{ending}")) for ending in ("", ".gz", ".a[a-z].gz", ".a[a-z]"))
        return next(filter(None, found), [])

    def _unfiltered(self, name: str, columns: list[str]) -> Iterator[pa.RecordBatch]:
        names, paths = _COLUMNS[name].split(), self.files(name)
        if not (size := sum(path.stat().st_size for path in paths)):
            return
        reading = csv.ReadOptions(
            column_names=[*names, "END"], encoding=self.options.encoding, block_size=1 << 24, use_threads=False
        )
        converting = csv.ConvertOptions(include_columns=columns, column_types=dict.fromkeys(columns, TEXT))
        try:
            with tqdm(desc=f"Reading {name}", total=size, unit="B", unit_scale=True, delay=_SECONDS_UNSHOWN) as bar:
                stream = io.BufferedReader(_Joined(paths, bar))
                yield from csv.open_csv(stream, reading, csv.ParseOptions(delimiter="|", quote_char=False), converting)
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"{paths[0]} is not UTF-8 (see --encoding) with {len(names)} fields a row, each ending in '|': {error}"
            ) from None

    def batches(
        self, name: str, wanted: str, watch: Callable[[pa.RecordBatch], None] = lambda batch: None
    ) -> Iterator[pa.RecordBatch]:
        """The rows of a file that pass the filters, with the `wanted` columns. `watch` sees all, with their AUI."""
        names, options = _COLUMNS[name].split(), self.options
        filters = {
            "LAT": ("in other languages", self.languages),
            "SAB": ("from other sources", options.sources),
            "SUPPRESS": ("that are suppressed", () if options.keep_suppressed else ["N", ""]),
        }
        filters = {column: rule for column, rule in filters.items() if column in names and rule[1]}
        for batch in self._unfiltered(name, sorted({*wanted.split(), *filters, *({"AUI"} & set(names))})):
            watch(batch)
            for column, (reason, allowed) in filters.items():
                batch = self.keep(batch, _among(batch[column], allowed), f"{name} rows {reason}")
            yield batch.select(wanted.split())

    def keep(self, rows: pa.RecordBatch | pa.Table, mask: pa.Array, reason: str) -> pa.RecordBatch | pa.Table:
        kept = rows.filter(mask)
        self.skipped[reason] += len(rows) - len(kept)
        return kept

    def table(self, name: str, wanted: str, **watching: Any) -> pa.Table:
        return pa.Table.from_batches(
            self.batches(name, wanted, **watching), pa.schema(dict.fromkeys(wanted.split(), TEXT))
        )


def _lists(ids: pa.Array, owners: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.Array:
    """For each id, its values in their order."""
    owner = pc.index_in(owners, ids).fill_null(len(ids)).to_numpy()
    offsets = np.append(0, np.cumsum(np.bincount(owner, minlength=len(ids) + 1)[:-1]))
    return pa.LargeListArray.from_arrays(offsets, values.take(np.argsort(owner, kind="stable")).combine_chunks())


def _in_languages(release: _Release, definitions: pa.Table, languages: dict[str, set[str]]) -> pa.Table:
    """Those in the first language come first, and those whose atom the files lack come last."""
    wanted = [*release.languages, "unknown"]
    ranks = [
        min((wanted.index(each) for each in languages.get(atom, ["unknown"]) if each in wanted), default=-1)
        for atom in definitions["AUI"].to_pylist()
    ]
    order = np.argsort(ranks, kind="stable")
    return release.keep(definitions.take(order), pa.array(np.sort(ranks) >= 0), "MRDEF rows in other languages")


def _entities(release: _Release) -> pa.Table:
    definitions, types = release.table("MRDEF", "CUI AUI DEF"), release.table("MRSTY", "CUI TUI STY")
    # A definition is in the language of the atom that it belongs to.
    languages: dict[str, set[str]] = defaultdict(set)

    def note_languages(batch: pa.RecordBatch) -> None:
        defined = batch.filter(pc.is_in(batch["AUI"], definitions["AUI"]))
        for atom, language in zip(defined["AUI"].to_pylist(), defined["LAT"].to_pylist(), strict=True):
            languages[atom].add(language)

    atoms = release.table("MRCONSO", "CUI TS STT ISPREF STR", watch=note_languages)
    if wanted := release.options.semantic_types:
        typed = types.filter(pc.or_(_among(types["TUI"], wanted), _among(types["STY"], wanted)))["CUI"]
        atoms = release.keep(atoms, pc.is_in(atoms["CUI"], typed.combine_chunks()), "MRCONSO rows of other types")
    if not len(atoms):
        raise ValueError(
            f"No row of {release.folder / 'MRCONSO.RRF'} passes the filters. Languages are codes such as ENG, sources "
            "are codes such as MSH, and semantic types are codes such as T047 or their names."
        )
    ids = pc.unique(atoms["CUI"])
    preference = sum(
        weight * pc.equal(atoms[column], value).to_numpy()
        for weight, column, value in ((4, "TS", "P"), (2, "STT", "PF"), (1, "ISPREF", "Y"))
    )
    order = np.argsort(-preference, kind="stable")
    names = atoms["STR"].take(order[pc.index_in(ids, atoms["CUI"].take(order)).to_numpy()])
    definitions = _in_languages(release, definitions, languages)
    return pa.table(
        [
            ids,
            names,
            _lists(ids, atoms["CUI"], atoms["STR"]),
            definitions["DEF"].take(pc.index_in(ids, definitions["CUI"])).fill_null(""),
            _lists(
                ids,
                pa.chunked_array(types["CUI"].chunks * 2, TEXT),
                pa.chunked_array(types["TUI"].chunks + types["STY"].chunks, TEXT),
            ),
        ],
        schema=ENTITY_SCHEMA,
    )


def _triples(release: _Release, ids: pa.Array) -> pa.Table:
    """A row of MRREL reads from right to left: CUI2 is the REL of CUI1. The hierarchy comes first, pointing up."""
    ranks: list[list[pa.Table]] = [[], [], []]
    for batch in release.batches("MRREL", "CUI1 REL CUI2 RELA"):
        is_fact = pc.and_(pc.not_equal(batch["CUI1"], batch["CUI2"]), pc.invert(_among(batch["REL"], _NOT_FACTS)))
        batch = release.keep(batch, is_fact, "MRREL rows of siblings, qualifiers or a concept with itself")
        first, kind, second, label = batch.columns
        narrower, broader = _among(kind, ["CHD", "RN"]), _among(kind, ["PAR", "RB"])
        up = pa.repeat(pa.scalar("broader", TEXT), len(batch))
        named = pc.if_else(pc.equal(label, ""), pc.if_else(narrower, up, kind), label)
        for rank, mask, columns in (
            (0, narrower, [second, named, first]),
            # A step such as part_of is one of the hierarchy too.
            (0, pc.and_(narrower, pc.invert(_among(label, ["", "isa"]))), [second, up, first]),
            (1, broader, [first, up, second]),
            (2, pc.invert(pc.or_(narrower, broader)), [second, named, first]),
        ):
            ranks[rank].append(pa.table(columns, schema=TRIPLE_SCHEMA).filter(mask))

    def pairs(table: pa.Table) -> np.ndarray:
        head, tail = (
            pc.index_in(table[end], ids).fill_null(-1).to_numpy().astype(np.int64) for end in ("head", "tail")
        )
        return np.where((head < 0) | (tail < 0), -1, head * len(ids) + tail)

    tables = [pa.concat_tables([TRIPLE_SCHEMA.empty_table(), *rank]) for rank in ranks]
    # The UMLS states each step of the hierarchy twice, once from each end.
    tables[1] = tables[1].filter(~np.isin(pairs(tables[1]), pairs(tables[0])))
    triples = pa.concat_tables(tables)
    return release.keep(triples, pairs(triples) >= 0, "MRREL rows of concepts that were left out")


def read_umls(path: Path, options: GraphOptions) -> Fragment:
    folder = path.parent if path.is_file() else path / "META" if (path / "META").is_dir() else path
    release = _Release(folder, options)
    if not release.files("MRCONSO"):
        raise FileNotFoundError(
            f"{folder} has no MRCONSO.RRF, so it is not a UMLS META folder. For other graphs, name the files."
        )
    entities = _entities(release)
    triples = _triples(release, entities["id"].combine_chunks())
    for name in _COLUMNS:
        release.skipped[f"missing file ({name}.RRF)"] = not release.files(name)
    version = re.search(r"20\d\dA[A-D]", str(folder.resolve()))
    return Fragment(
        entities,
        triples,
        source="UMLS Metathesaurus",
        version=version[0] if version else None,
        license="UMLS Metathesaurus License",
        restricted=True,
        skipped=dict(release.skipped),
    )
