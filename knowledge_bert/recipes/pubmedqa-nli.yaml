# PubMedQA as inference: does the abstract entail the question? Add --train_file ori_pqal.json,
# --test_ids test_ground_truth.json, and --knowledge or --fusion none.
task: text-classification
model_name_or_path: cross-encoder/nli-deberta-v3-xsmall
head_labels: [entailment=yes, contradiction=no, neutral=maybe]
text_column: contexts
text_pair_column: question
# The results are at the end of an abstract.
truncation_side: left
max_seq_length: 128
class_balance: 0.5
freeze_layers: 4
num_train_epochs: 3
learning_rate: 8e-5
per_device_train_batch_size: 8
per_device_eval_batch_size: 16
calibrate: false
output_dir: runs/pubmedqa-nli
