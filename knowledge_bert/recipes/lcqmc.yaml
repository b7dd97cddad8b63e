# LCQMC, as in section 4.3 and table 3 of the K2E-BERT paper.
# Add --train_file, --validation_file, --test_file and --knowledge HowNet.spo.
task: text-classification
model_name_or_path: google-bert/bert-base-chinese
fusion: k2e
max_entity_length: 7
add_pad_embedding: true
hownet_filter: true
max_seq_length: 256
pooling: backbone
learning_rate: 2e-5
head_learning_rate: 2e-5
weight_decay: 0.01
warmup_steps: 0.1
num_train_epochs: 5
per_device_train_batch_size: 32
freeze_word_embeddings: false
# Early stopping with a patience of 5 never fires within 5 epochs. What remains of it is keeping the best one.
eval_strategy: epoch
save_strategy: epoch
save_total_limit: 1
load_best_model_at_end: true
calibrate: false
output_dir: runs/lcqmc
