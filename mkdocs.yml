site_name: pmdecide
site_description: Decisions with honest uncertainty from a labelled table and a table of costs, on PyMC.
use_directory_urls: false # so that the site can be read straight from disk
exclude_docs: make_images.py
watch: [pmdecide, CHANGELOG.md]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the site loads nothing from outside
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette:
    primary: blue grey

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - notebooks.md
      - Coming from elsewhere: coming-from.md
  - Fit:
      - tables.md
      - Weights, repeats and groups: weights.md
      - auto.md
      - models.md
      - mixtures.md
      - unlabelled.md
      - pymc.md
      - checking.md
      - large-data.md
  - Decide:
      - deciding.md
      - costs.md
      - prevalence.md
      - capacity.md
      - limits.md
      - other-models.md
  - Question:
      - evaluating.md
      - comparing.md
      - importance.md
      - sensitivity.md
      - measuring.md
      - explaining.md
  - Hand over:
      - report.md
      - saving.md
      - service.md
      - scikit-learn.md
  - Understand:
      - theory.md
      - gallery.md
      - mathematics.md
  - Reference:
      - api.md
      - performance.md
      - architecture.md
      - Changelog: changelog.md
