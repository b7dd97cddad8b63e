# A made-up sample: tell what a drug is for, where the validation drugs never occur in training.
task: text-classification
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
knowledge: [sample/entities.tsv, sample/triples.tsv]
graph_source: the quick start's made-up sample of drugs and their classes
graph_license: Apache-2.0
label_entities: sample/label_entities.tsv
train_file: sample/train.csv
validation_file: sample/validation.csv
num_train_epochs: 6
output_dir: runs/quickstart
show_predictions: 3
