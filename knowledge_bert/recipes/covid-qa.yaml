# Table 2 of the homogenization paper: its best row. Add --train_file (or --dataset_name deepset/covid_qa_deepset)
# and --knowledge. The settings are those of its table 4; it states no lengths, so those are SQuAD's usual ones.
task: question-answering
model_name_or_path: deepset/roberta-base-squad2
fusion: dekcor
vectors: homogenized+definition
no_numbers: true
unique_acronyms: true
no_derivations: true
require_definition: true
require_vector: true
num_folds: 5
max_seq_length: 384
doc_stride: 128
max_windows: 0
max_negative_windows: 4
learning_rate: 2e-5
head_learning_rate: 2e-5
num_train_epochs: 1
per_device_train_batch_size: 40
freeze_word_embeddings: false
output_dir: runs/covid-qa
