site_name: knowledge_bert
strict: true
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
nav:
  - index.md
  - tutorial.md
  - How to:
      - decisions.md
      - demo.md
      - classify.md
      - tag.md
      - link.md
      - answer.md
      - relate.md
      - graphs.md
      - encoders.md
      - ablation.md
      - publishing.md
      - gpus.md
      - python.md
  - Background:
      - how-it-works.md
      - results.md
      - papers.md
      - alternatives.md
  - Reference:
      - api.md
      - commands.md
      - training.md
      - dictionary.md
      - fusions.md
      - formats.md
      - architecture.md
