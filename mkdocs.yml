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
  - Three jobs:
      - Train a model: index.md
      - Harden the one you have: production.md
      - Harden a filter: guards.md
  - Ideas:
      - Which recipe?: choosing.md
      - How training works: training.md
      - Everyday edits: everyday.md
      - Spelling repair: spelling.md
      - Edits that keep the meaning: meaning.md
      - Results: results.md
      - Performance: performance.md
      - Glossary: glossary.md
  - How to:
      - Read your data: data.md
      - Load your model: models.md
      - Resume and track runs: runs.md
      - Attack: attacking.md
      - Evaluate: evaluation.md
      - Serve: serving.md
      - Augment data: augmentation.md
      - Use GPUs and several processes: devices.md
      - Use notebooks, pipelines and config files: integrations.md
      - Move from TextAttack: textattack.md
  - Other models:
      - Prompted: prompted.md
      - Endpoints: served.md
      - Tagging: tagging.md
      - Multi-label: multi-label.md
      - Regression: regression.md
      - Generative: generation.md
  - Extending:
      - An attack: extending.md
      - A method, adversary, task or measure: own-parts.md
      - Adapters: adapters.md
      - Vocabularies: vocabulary.md
      - Adafactor: adafactor.md
  - Reference:
      - Recipes: recipes.md
      - Lexicons: lexicon.md
      - Public names and commands: api.md
      - Classes and functions: reference.md
      - Architecture: architecture.md
      - Contributing: contributing.md
