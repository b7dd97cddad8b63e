# Table 3 of the homogenization paper: its best BERT row. Add --train_file ori_pqal.json (or --dataset_name
# qiaojin/PubMedQA --dataset_config_name pqa_labeled), --test_ids test_ground_truth.json and --knowledge.
# The settings are those of its table 4. Its one record a question is the abstract's first window.
task: text-classification
model_name_or_path: google-bert/bert-base-uncased
fusion: bertram
vectors: homogenized+definition
no_numbers: true
unique_acronyms: true
no_derivations: true
require_definition: true
require_vector: true
num_folds: 10
select_epoch: true
max_seq_length: 512
pooling: backbone
learning_rate: 1e-5
head_learning_rate: 1e-5
num_train_epochs: 10
per_device_train_batch_size: 32
freeze_word_embeddings: false
calibrate: false
output_dir: runs/pubmedqa
