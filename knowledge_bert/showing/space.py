"""Write the files of a Hugging Face Space that runs the demo."""

import logging
import shutil
from importlib.metadata import requires
from pathlib import Path

from huggingface_hub import HfApi, SpaceCardData

from ..files.results import refuse_if_taken, write_text
from ..hub.publishing import SPACE_APP, SPACE_MODEL, published_files
from ..inference.checkpoints import ONNX_FILE
from ..knowledge.extras import require_extra
from ..knowledge.pack import KnowledgePack
from ..runtime.storage_folders import saving
from ..runtime.storage_ownership import files_in
from ..runtime.storage_pack import is_stored_pack, public_name
from .viewer import open_viewer

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parent.parent
_CREDIT = "A demo made with `knowledge-bert demo`."
_NEEDS_A_TOKEN = (
    "{name} is private or gated. In the Space's settings, add a secret called HF_TOKEN, with a token that may read it."
)
_APP = """import knowledge_bert

knowledge_bert.demo({name}).launch(ssr_mode=False)
"""


def _copy_model(name: str, folder: Path) -> None:
    """Only what a push would upload."""
    if is_stored_pack(name):
        KnowledgePack.from_pretrained(name).save_pretrained(folder)
        return
    folder.mkdir()
    for file, path in published_files(Path(name), SPACE_MODEL).items():
        if isinstance(path, Path):
            shutil.copyfile(path, folder / file)


def _is_open(repo_id: str) -> bool:
    info = HfApi().model_info(repo_id)
    return not info.private and not info.gated


def write_space(name: str, folder: Path, overwrite: bool = False, allow_restricted: bool = False) -> None:
    """A model on the Hub is named, and a folder is copied. So is this package."""
    gradio, is_local = require_extra("gradio", "demo", "The demo"), Path(name).exists()
    refuse_if_taken(folder, overwrite)
    holds_source = any(
        each.exists() and each.resolve().is_relative_to(folder.resolve()) for each in (_PACKAGE, Path(name))
    )
    if holds_source:
        raise ValueError(f"{folder} holds files that the Space would replace. Give it an --output_dir of its own.")
    lexicon = open_viewer(name).lexicon
    if lexicon and lexicon.description["graph"]["restricted"] and not allow_restricted:
        raise PermissionError(
            f"The knowledge comes from {lexicon.description['graph']['source']}, whose licence restricts sharing, and "
            "a Space shows it. If the Space is private or your licence permits this, add --allow_restricted."
        )
    notes = [] if is_local or _is_open(name) else [_NEEDS_A_TOKEN.format(name=name)]
    for note in notes:
        logger.warning("%s", note)
    with saving(folder, lambda file: file.startswith((f"{SPACE_MODEL}/", f"{_PACKAGE.name}/"))) as staged:
        for file in (each for each in files_in(_PACKAGE) if "__pycache__" not in each):
            (staged / _PACKAGE.name / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(_PACKAGE / file, staged / _PACKAGE.name / file)
        if is_local:
            _copy_model(name, staged / SPACE_MODEL)
        needs = [each for each in requires(_PACKAGE.name) or () if "extra ==" not in each]
        if not is_local or (staged / SPACE_MODEL / ONNX_FILE).exists():
            needs.append("onnxruntime")
        write_text(staged / "requirements.txt", "".join(f"{each}\n" for each in needs))
        write_text(staged / SPACE_APP, _APP.format(name=repr(SPACE_MODEL if is_local else name)))
        card = SpaceCardData(
            title=public_name(name),
            sdk="gradio",
            sdk_version=gradio.__version__,
            python_version="3.12",
            app_file=SPACE_APP,
        )
        write_text(staged / "README.md", "\n\n".join([f"---\n{card.to_yaml()}\n---", _CREDIT, *notes]) + "\n")
