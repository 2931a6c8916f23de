site_name: attacktrain
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Quick start: index.md
  - Using it:
      - Your own data: data.md
      - Your own model: models.md
      - Training and hooks: training.md
      - A method, adversary or task of your own: own-parts.md
      - Runs: runs.md
      - Attacking: attacking.md
      - Recipes: recipes.md
      - Evaluating honestly: evaluation.md
      - Augmentation: augmentation.md
      - Integrations: integrations.md
      - Moving from TextAttack: textattack.md
  - Other tasks and models:
      - Regression: regression.md
      - Generation: generation.md
      - Adapters: adapters.md
      - Vocabularies: vocabulary.md
      - Adafactor: adafactor.md
      - Several processes: processes.md
  - Reference:
      - Which recipe should I use?: choosing.md
      - Edits that keep the meaning: meaning.md
      - Glossary: glossary.md
      - Results: results.md
      - Performance: performance.md
      - The lexicon: lexicon.md
      - Writing an attack: extending.md
      - API: api.md
      - Architecture: architecture.md
      - Contributing: contributing.md
