site_name: knowledge_bert
theme:
  font: false
  features: [content.code.copy, navigation.sections]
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
