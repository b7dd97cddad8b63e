"""Tiny backbones built from configs, a tiny graph, and task data that only the graph can solve."""

import json
import random
from collections import defaultdict

import torch
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, TokenizersBackend

MARKUP = "<img src=x onerror=alert(1)> {{7*7}} ${7*7} **bold**"
ENTITIES = [
    {
        "id": "D1",
        "name": "aspirin",
        "aliases": "acetylsalicylic acid|ASA",
        "definition": "A drug for pain.",
        "types": "drug",
    },
    {
        "id": "D2",
        "name": "stroke",
        "aliases": "brain attack",
        "definition": "A loss of blood flow.",
        "types": "disease",
    },
    {"id": "D3", "name": "myocardial infarction", "aliases": "heart attack", "types": "disease"},
    {"id": "D4", "name": "pain reliever", "definition": "A drug that eases pain.", "types": "class"},
    {"id": "D5", "name": "disease", "definition": "What a drug is for.", "types": "class"},
    {"id": "D6", "name": "北京", "types": "place"},
    {"id": "D7", "name": "中国首都", "types": "place"},
    {"id": "D8", "name": "fever", "definition": "A high heat.", "types": "disease"},
]
TRIPLES = [
    ("D1", "is_a", "D4"),
    ("D1", "prevents", "D2"),
    ("D2", "is_a", "D5"),
    ("D3", "is_a", "D5"),
    ("D6", "是", "D7"),
    ("D8", "is_a", "D5"),
]
TEXT = "Does aspirin prevent a heart attack?"
PAIR = "Stroke and fever are rare after acetylsalicylic acid is given."
CORPUS = [
    TEXT,
    PAIR,
    "What is the main cause of HIV-1 infection in children? We gave it today. Take this now.",
    "A drug for pain that eases a loss of blood flow, high heat; is a / prevents: disease reliever myocardial infarction",
    "我爱北京是中国首都的天安门广场城市",
    "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ 0123456789 ().,!?-",
]

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
FAMILY_SETTINGS = {
    "bert": ("wordpiece", SIZES),
    "roberta": ("bpe", {**SIZES, "type_vocab_size": 1}),
    "xlm-roberta": ("sentencepiece", {**SIZES, "type_vocab_size": 1}),
    "distilbert": ("wordpiece", {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64}),
    "mpnet": ("bpe", SIZES),
    "albert": ("sentencepiece", {**SIZES, "embedding_size": 16}),
    "electra": ("wordpiece", {**SIZES, "embedding_size": 16}),
    "deberta-v2": (
        "sentencepiece",
        {
            **SIZES,
            "relative_attention": True,
            "position_biased_input": False,
            "pos_att_type": ["p2c", "c2p"],
            "pooler_hidden_size": 32,
        },
    ),
    "modernbert": (
        "bpe",
        {**SIZES, "local_attention": 8, "bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2},
    ),
}
# One family for each kind of vocabulary.
VOCABULARIES = ["bert", "roberta", "xlm-roberta"]


def make_tokenizer(kind, token_types):
    if kind == "wordpiece":
        special = {
            "pad_token": "[PAD]",
            "unk_token": "[UNK]",
            "cls_token": "[CLS]",
            "sep_token": "[SEP]",
            "mask_token": "[MASK]",
        }
        normalizer, splitter = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        words = sorted(
            {word for text in CORPUS for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))}
        )
        letters = "abcdefghijklmnopqrstuvwxyz0123456789"
        pieces = [
            *special.values(),
            *(set(words) - {"aspirin"}),
            *letters,
            *(f"##{c}" for c in letters),
            "asp",
            "##irin",
        ]
        vocabulary = [*special.values(), *sorted(set(pieces[5:]))]
        backend = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(vocabulary)}, unk_token="[UNK]"))
        backend.normalizer, backend.pre_tokenizer, backend.decoder = normalizer, splitter, decoders.WordPiece()
        backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    else:
        special = {
            "cls_token": "<s>",
            "pad_token": "<pad>",
            "sep_token": "</s>",
            "unk_token": "<unk>",
            "mask_token": "<mask>",
        }
        shared = {"special_tokens": list(special.values()), "show_progress": False}
        if kind == "bpe":
            backend = Tokenizer(models.BPE())
            backend.pre_tokenizer, backend.decoder = (
                pre_tokenizers.ByteLevel(add_prefix_space=False),
                decoders.ByteLevel(),
            )
            trainer = trainers.BpeTrainer(
                vocab_size=400, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **shared
            )
            backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
        else:
            backend = Tokenizer(models.Unigram())
            backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
            trainer = trainers.UnigramTrainer(vocab_size=200, unk_token="<unk>", **shared)
            backend.post_processor = processors.TemplateProcessing(
                "<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 0), ("</s>", 2)]
            )
        backend.train_from_iterator(CORPUS * 3, trainer)
        if kind != "bpe":
            # The trainer numbers its pieces differently in each process.
            pieces = [tuple(each) for each in json.loads(backend.to_str())["model"]["vocab"]]
            ordered = pieces[: len(special)] + sorted(pieces[len(special) :])
            backend.model = models.Unigram(ordered, backend.token_to_id("<unk>"))
    names = ["input_ids", *["token_type_ids"] * token_types, "attention_mask"]
    return TokenizersBackend(tokenizer_object=backend, model_input_names=names, model_max_length=256, **special)


def save_backbone(folder, family="bert", auto_class=AutoModel, **settings):
    kind, sizes = FAMILY_SETTINGS[family]
    tokenizer = make_tokenizer(kind, token_types=family in ("bert", "electra", "albert"))
    config = AutoConfig.for_model(
        family,
        **{
            "vocab_size": len(tokenizer),
            "pad_token_id": tokenizer.pad_token_id,
            "max_position_embeddings": 260,
            **sizes,
            **settings,
        },
    )
    torch.manual_seed(0)
    auto_class.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def as_flags(settings):
    argv = []
    for name, value in settings.items():
        if value is not None:
            argv += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return argv


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(path)


def write_drug_task(folder):
    """Made-up drugs of two classes. No validation drug is in the training data, and a name says nothing."""
    generator = random.Random(0)
    drugs = ["".join(generator.choices("bcdfgklmnprtv", k=6)) for _ in range(120)]
    kinds = ["calming", "rousing"] * 60
    (folder / "drugs.spo").write_text(
        "".join(f"{drug}\tis_a\t{kind}\n" for drug, kind in zip(drugs, kinds, strict=True))
    )
    rows = defaultdict(list)
    for index, (drug, kind) in enumerate(zip(drugs, kinds, strict=True)):
        rows["text-classification"].append({"text": f"We gave {drug} today.", "label": kind})
        rows["token-classification"].append(
            {"tokens": ["We", "gave", drug, "today"], "ner_tags": ["O", "O", f"B-{kind}", "O"]}
        )
        rows["entity-linking"].append(
            {"text": f"We gave {drug} today.", "entities": [{"start": 8, "end": 14, "ids": [drug]}]}
        )
        rows["relation-classification"].append(
            {
                "text": f"We gave {drug} and {drugs[index ^ (1 + index // 2 % 2)]} today.",
                "head": {"start": 8, "end": 14},
                "tail": {"start": 19, "end": 25},
                "label": kind,
            }
        )
        pair = generator.sample([drug, drugs[index ^ 1]], 2)
        context, answer = f"We gave {pair[0]} and {pair[1]} today.", drugs[index & ~1]
        answers = {"text": [answer], "answer_start": [context.index(answer)]}
        rows["question-answering"].append({"question": "What is it?", "context": context, "answers": answers})
    return {
        task: {
            "task": task,
            "knowledge": str(folder / "drugs.spo"),
            "train_file": write_rows(folder / f"{task}-train.jsonl", examples[:64]),
            "validation_file": write_rows(folder / f"{task}-dev.jsonl", examples[64:]),
        }
        for task, examples in rows.items()
    }


def wake(model):
    """Give the zero-initialized projections something to say."""
    torch.manual_seed(1)
    for parameter in model.base_model.fusion.parameters():
        parameter.data.normal_(std=0.1)
    return model
