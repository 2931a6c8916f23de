site_name: attacktrain
strict: true
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, show_bases: false, heading_level: 3,
                    docstring_options: {warn_unknown_params: false, warn_missing_types: false}}
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Tutorial: index.md
  - How to:
      - Read your data: data.md
      - Load your model: models.md
      - Train: training.md
      - Harden a model in production: production.md
      - Resume and track runs: runs.md
      - Attack: attacking.md
      - Evaluate: evaluation.md
      - Serve a model: serving.md
      - Harden a filter: guards.md
      - Use a prompted model: prompted.md
      - Attack an endpoint: served.md
      - Tagging: tagging.md
      - Multi-label models: multi-label.md
      - Regression: regression.md
      - Generative models: generation.md
      - Augment data: augmentation.md
      - Write a method, adversary, task or measure: own-parts.md
      - Write an attack: extending.md
      - Use adapters: adapters.md
      - Change a vocabulary: vocabulary.md
      - Use Adafactor: adafactor.md
      - Use a GPU or a Mac: devices.md
      - Use several processes: processes.md
      - Notebooks, pipelines and config files: integrations.md
      - Move from TextAttack: textattack.md
  - Ideas:
      - Which recipe should I use?: choosing.md
      - Everyday edits: everyday.md
      - Spelling repair: spelling.md
      - Edits that keep the meaning: meaning.md
      - Lexicons: lexicon.md
      - Results: results.md
      - Performance: performance.md
      - Architecture: architecture.md
      - Glossary: glossary.md
  - Reference:
      - Recipes: recipes.md
      - Public names and commands: api.md
      - Classes and functions: reference.md
      - Contributing: contributing.md
